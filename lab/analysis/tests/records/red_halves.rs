//! Each rule of evidence and each prediction, with a doctored record on which it must go red.

use lab_analysis::{Expect, judge::Decision};
use lab_model::{
    Source, Span,
    event::{ApiEvent, Body, Event, NodeEvent, Outcome, PodEvent},
    fault::Tally,
};

use crate::{Record, assert_decided, shift};

fn with_tally(name: &str, doctor: fn(&mut Tally)) -> Record {
    Record::open(name).with(|event| {
        if let Body::Pod { what: PodEvent::Tallied(tally), .. } = &mut event.body {
            doctor(tally);
        }
    })
}

/// Fails one request in ten, all through the run.
fn with_stray_failures(name: &str) -> Record {
    Record::open(name).with(|event| match &mut event.body {
        Body::Request(request) if request.id % 10 == 0 => request.outcome = Outcome::Error,
        _ => {}
    })
}

#[test]
fn a_failure_outside_every_window_fails_the_cell_and_has_no_cause() {
    for name in crate::QUICK {
        let verdict = assert_decided(&with_stray_failures(name), Decision::Fails, "unexplained");
        assert_eq!(verdict.failed, 3);
    }
}

#[test]
fn none_fails_on_the_outcomes_that_it_names() {
    let mut record = Record::open("reset");
    for (outcomes, decision) in [
        (vec![], Decision::Fails),
        (vec![Outcome::Refused], Decision::Fails),
        (vec![Outcome::Status(503)], Decision::Holds),
    ] {
        record.head.cell.expect = Expect::None { outcomes };
        assert_decided(&record, decision, "");
    }
}

#[test]
fn measured_never_fails() {
    let mut record = with_stray_failures("reset");
    record.head.cell.expect = Expect::Measured {};
    assert_eq!(assert_decided(&record, Decision::Measured, "").failed, 0);
}

#[test]
fn a_failure_after_its_node_dropped_the_backend_fails_the_cell() {
    let record = Record::open("abrupt-deletion").with(|event| {
        if let Body::Node { what: NodeEvent::Commit { .. }, .. } = event.body {
            shift(event, Span::millis(-150));
        }
    });
    assert_decided(&record, Decision::Fails, "unexplained");
}

#[test]
fn without_its_events_a_failure_is_unexplained_and_not_explained_otherwise() {
    let deletion = || Record::open("abrupt-deletion");
    for record in [
        deletion().without_of_nodes(|it| matches!(it, NodeEvent::Routed(_))),
        deletion().without_of_nodes(|it| matches!(it, NodeEvent::Commit { .. })),
        deletion().without_of_pods(|it| matches!(it, PodEvent::ListenerClosed(_))),
        Record::open("blackhole").without_of_pods(|it| matches!(it, PodEvent::Hit { .. })),
    ] {
        let runs = record.verdict().runs;
        assert!(runs.iter().any(|run| run.failures > 0));
        assert!(runs.iter().all(|run| run.unexplained == run.failures));
    }
}

#[test]
fn a_drop_that_never_came_is_censored_and_not_void() {
    let record = Record::open("abrupt-deletion").without_commits();
    let verdict = assert_decided(&record, Decision::Extend, "had not dropped");
    assert_eq!(verdict.counted, 3);
    assert!(verdict.runs[0].propagation.iter().all(|it| it.latest_ns.is_none()));
    assert!(verdict.to_string().contains("not seen"));
}

#[test]
fn a_list_times_nothing() {
    let record = Record::open("abrupt-deletion").with(|event| {
        if let Body::Api(ApiEvent::Pod(_) | ApiEvent::Endpoints(_)) = event.body {
            event.stamp.source = Source::List;
        }
    });
    let steps = record.verdict().runs[0].steps[0].clone();
    assert_eq!((steps.watch_event_ns, steps.endpoint_slice_ns), (None, None));
}

#[test]
fn two_counted_runs_do_not_hold() {
    let mut record = Record::open("reset");
    while record.verdict().counted > 2 {
        record.runs.pop();
    }
    assert_decided(&record, Decision::Extend, "3 counted runs");
}

#[test]
fn clients_that_lack_requests_or_lag_void_the_run() {
    let graceful = || Record::open("graceful-deletion");
    let without = |unwanted: fn(u64) -> bool| {
        graceful().without(|event| matches!(&event.body, Body::Request(it) if unwanted(it.id)))
    };
    assert_decided(&without(|_| true), Decision::Void, "sent no request");
    assert_decided(&without(|id| id % 50 == 0), Decision::Void, "gap in its requests");

    let mut one_silent = graceful();
    let silent = one_silent.runs[0].begin.as_ref().unwrap().scene.clients[0].clone();
    one_silent = one_silent
        .without(|event| matches!(&event.body, Body::Request(it) if it.client == silent.pod));
    assert_decided(&one_silent, Decision::Void, &format!("{} sent no request", silent.node));

    let mut cut_off = graceful();
    for run in &mut cut_off.runs {
        let act =
            run.events.iter().find(|it| matches!(it.body, Body::Act(_))).map(|it| it.stamp.latest);
        run.events
            .retain(|it| !matches!(it.body, Body::Request(_)) || Some(it.stamp.earliest) < act);
    }
    assert_decided(&cut_off, Decision::Void, "reported nothing for");

    let late = graceful().with(|event| {
        if let Body::Request(request) = &mut event.body {
            request.due = request.due + Span::millis(-101);
        }
    });
    assert_decided(&late, Decision::Void, "behind its schedule");
}

#[test]
fn agents_that_go_silent_or_lose_events_void_the_run() {
    let silent = Record::open("reset").without_of_nodes(|it| matches!(it, NodeEvent::Health(_)));
    assert_decided(&silent, Decision::Void, "went silent");

    let rising = |doctor: fn(&mut lab_model::event::ProbeCount, u64)| {
        Record::open("abrupt-deletion").with(|event| {
            if let Body::Node { what: NodeEvent::Health(counts), .. } = &mut event.body {
                doctor(counts.get_mut("socket_state").unwrap(), event.stamp.latest.0);
            }
        })
    };
    assert_decided(&rising(|count, now| count.lost = now), Decision::Void, "lost events");
    let skipped = rising(|count, now| count.missed = now);
    assert_decided(&skipped, Decision::Holds, "");
    let and_missing = skipped.without_of_pods(|it| matches!(it, PodEvent::ListenerClosed(_)));
    assert_decided(&and_missing, Decision::Void, "skipped probes");
}

#[test]
fn a_trigger_that_hit_nothing_voids_the_run() {
    let unsignalled = Record::open("graceful-deletion")
        .without_of_pods(|it| matches!(it, PodEvent::Signalled { .. }));
    assert_decided(&unsignalled, Decision::Void, "never signalled");
    let empty = with_tally("blackhole", |it| (it.tables, it.gate, it.witness) = Default::default());
    assert_decided(&empty, Decision::Void, "hit nothing");
    let unfired = Record::open("reset").without(|event| matches!(event.body, Body::Act(_)));
    assert_decided(&unfired, Decision::Void, "never fired");
}

#[test]
fn a_gate_that_is_late_differs_or_stays_voids_the_run() {
    let is_gate =
        |event: &Event| matches!(event.body, Body::Pod { what: PodEvent::GateSet(_), .. });
    let late =
        Record::open("reset").with(|event| shift(event, Span::seconds(is_gate(event).into())));
    assert_decided(&late, Decision::Void, "late");

    let differing = Record::open("reset").with(|event| {
        if let Body::Pod { netns, what: PodEvent::GateSet(gate) } = &mut event.body {
            gate.end.0 += netns.0;
        }
    });
    assert_decided(&differing, Decision::Void, "differs");

    let unhealed = Record::open("reset").without_of_pods(|it| *it == PodEvent::Healed);
    assert_decided(&unhealed, Decision::Void, "heal failed");
}

#[test]
fn a_ledger_that_is_off_by_one_anywhere_disagrees() {
    type Doctor = fn(&mut Tally);
    let cases: [(&str, Doctor, &str); 8] = [
        ("reset", |it| it.tables.inbound.packets += 1, "the rules counted"),
        ("reset", |it| it.tables.inbound.bytes -= 1, "the rules counted"),
        ("reset", |it| it.witness.arrived += 1, "arrived while the gate was open"),
        ("reset", |it| it.witness.straddled_end += 1, "were seen to arrive"),
        ("reset", |it| it.witness.resets_unanswered += 1, "drew one"),
        ("blackhole", |it| it.witness.discarded += 1, "netfilter freed"),
        (
            "blackhole",
            |it| it.witness.discarded -= 1 + it.witness.discard_probe_misses,
            "netfilter freed",
        ),
        ("blackhole", |it| it.witness.departed += 1, "left while the gate was open"),
    ];
    for (name, doctor, why) in cases {
        assert_decided(&with_tally(name, doctor), Decision::Void, why);
    }
    let unreached =
        Record::open("reset").without_of_pods(|it| matches!(it, PodEvent::ResetReceived(_)));
    assert_decided(&unreached, Decision::Void, "0 reached a peer");
}
