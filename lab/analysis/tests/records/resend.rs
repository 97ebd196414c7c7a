//! Requests that the client sent a second time, after they had waited on a silenced connection.

use lab_analysis::{
    explain::{Kind, Story},
    record::Run,
};
use lab_model::{
    Span,
    event::{Attempt, Body, Event, Outcome, PodEvent},
};

use crate::{Record, shift};

const SECOND_PORT: u16 = 7;

/// Rewrites a timeout on the silenced connection as a request that was resent `remaining` before
/// its end, on a connection that the fault did not touch.
fn explain_resent_request(outcome: Outcome, remaining: Span) -> Story {
    let mut record = Record::open("lost-node-hangs-fixed");
    let causes = record.verdict().runs.remove(0).causes;
    let id = causes.into_iter().find(|it| it.kind == Kind::FaultSilenced).unwrap().example.id;
    let run: &mut Run = &mut record.runs[0];
    for Event { stamp, body } in &mut run.events {
        if let Body::Request(request) = body
            && (&request.client, request.id) == (&id.client, id.number)
        {
            let (port, shared) = (request.port.replace(SECOND_PORT), request.shared.take());
            let ended = stamp.latest - remaining;
            request.first_attempt = Some(Box::new(Attempt { port, shared, ended }));
            request.outcome = outcome;
        }
    }
    let timeline = run.timeline().unwrap();
    let call = timeline.calls.iter().find(|call| call.request.first_attempt.is_some()).unwrap();
    Story::new(1, &timeline, call)
}

#[test]
fn timeout_just_after_resend_has_the_cause_of_its_first_attempt() {
    let story = explain_resent_request(Outcome::Timeout, Span::millis(1));
    assert_eq!(story.kind, Some(Kind::FaultSilenced));
    assert!(story.facts.iter().any(|fact| fact.what == "its second attempt began, on port 7"));
}

#[test]
fn first_attempt_does_not_explain_failure_of_the_second() {
    for (outcome, remaining) in [(Outcome::Timeout, 1500), (Outcome::Reset, 1)] {
        let story = explain_resent_request(outcome, Span::millis(remaining));
        assert_eq!(story.kind, Some(Kind::Unexplained), "{story}");
    }
}

#[test]
fn success_after_silenced_first_attempt_is_masked() {
    let story = explain_resent_request(Outcome::Ok, Span::millis(1));
    assert!(story.masked && story.summary.contains("the client sent the request again"), "{story}");
    assert_eq!(story.kind, Some(Kind::FaultSilenced));
}

#[test]
fn syn_from_the_same_port_after_the_handshake_masks_no_request() {
    let mut record = Record::open("sidecar-exits-first");
    let expected = record.verdict().to_string();
    for run in &mut record.runs {
        let later_syns = Vec::from_iter(run.events.iter().filter_map(|event| {
            let Body::Pod { netns, what: PodEvent::Connected(flow) } = event.body else {
                return None;
            };
            let body = Body::Pod { netns, what: PodEvent::SynSent(flow) };
            let mut syn = Event { stamp: event.stamp, body };
            shift(&mut syn, Span::seconds(1));
            Some(syn)
        }));
        run.events.extend(later_syns);
    }
    let count_masked = |text: &str| text.matches("succeeded only on a retry").count();
    assert_eq!(count_masked(&record.verdict().to_string()), count_masked(&expected));
}
