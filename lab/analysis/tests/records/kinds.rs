//! Each kind of prediction on a real record, doctored where need be: it holds, and it fails.

use std::net::SocketAddr;

use lab_analysis::judge::{
    Decision::{self, Calibration, Extend, Fails, Holds, Void},
    Unit,
};
use lab_model::{
    Span,
    event::{ApiEvent, Body, Flow, NodeEvent, Outcome, PodEvent},
};

use crate::{Record, assert_decided, shift};

#[track_caller]
fn assert_each(record: &Record, cases: &[(&str, Decision, &str)]) {
    for &(expect, decision, why) in cases {
        assert_decided(&record.clone().expecting(expect), decision, why);
    }
}

fn without_commits(name: &str) -> Record {
    Record::open(name).without_of_nodes(|it| matches!(it, NodeEvent::Commit { .. }))
}

#[test]
fn events_can_demand_failures_of_some_outcomes_on_one_node() {
    let reset = Record::open("reset");
    assert_each(
        &reset,
        &[
            ("kind: events, certain: true", Holds, "every run has some"),
            ("kind: events, outcomes: [timeout]", Fails, "in a way that was not predicted"),
            ("kind: events, nodes: paused", Fails, "paused no node"),
        ],
    );
    let paused =
        reset.with_runs(|run| run.begin.plan.paused = run.begin.scene.nodes.first().cloned());
    assert_each(&paused, &[("kind: events, nodes: paused", Fails, "was not paused")]);
    let graceful = Record::open("graceful-deletion");
    assert_each(&graceful, &[("kind: events, certain: true", Fails, "no request failed")]);
}

#[test]
fn a_window_tests_both_ends_of_both_its_edges() {
    let window = |start, end| {
        format!(
            "kind: window, certain: true, start: {{ from: fault, band: {start} }}, end: {{ from: heal, band: {end} }}"
        )
    };
    assert_each(
        &Record::open("reset"),
        &[
            (&window("[0, 0]", "[0, 0]"), Holds, ""),
            (&window("[100ms, 1s]", "[0, 0]"), Fails, "outside the window"),
            (&window("[-1s, -60ms]", "[0, 0]"), Fails, "were due by"),
            (&window("[0, 0]", "[-1s, -100ms]"), Fails, "outside the window"),
            (&window("[0, 0]", "[100ms, 110ms]"), Fails, "were to last until"),
            (&window("[0, 0]", "[0, 1min]"), Extend, "before its window did"),
        ],
    );
}

#[test]
fn a_window_that_is_only_too_short_is_extended() {
    let window = |rest| format!("kind: window, start: {{ from: intake }}, {rest}");
    let deletion = Record::open("abrupt-deletion");
    assert_each(
        &deletion,
        &[
            (&window("end: { from: deletion }"), Holds, ""),
            (&window("end: { from: deletion, band: [0, 1s] }, each: true"), Holds, ""),
            (&window("end: { from: deletion, band: [0, 0] }"), Extend, "after the window"),
            (&window("propagation: [0, 1ms]"), Extend, "beyond [0s, 0.001s]"),
            (&window("end: { from: heal, band: [0, 0] }"), Fails, "the run has none"),
            (&window("propagation: calibration"), Void, "needs a calibration"),
        ],
    );
    let unrouted = deletion.without_of_nodes(|it| matches!(it, NodeEvent::Routed(_)));
    assert_each(&unrouted, &[(&window("end: { from: deletion, band: [0, 0] }"), Fails, "outside")]);
}

#[test]
fn leaves_tests_the_slice_and_every_node() {
    let graceful = Record::open("graceful-deletion");
    let verdict =
        assert_decided(&graceful.clone().expecting("kind: leaves, band: [0, 1s]"), Holds, "");
    let slice = verdict.runs[0].steps[0].endpoint_slice_ns.unwrap();
    assert_eq!((verdict.unit, verdict.runs[0].value), (Unit::Seconds, Some(slice.0 as f64 / 1e9)));
    assert_each(&graceful, &[("kind: leaves, band: [1s, 2s]", Fails, "the Service's drop")]);
    let late = graceful.with(|event| {
        if let Body::Node { what: NodeEvent::Commit { .. }, .. } = event.body {
            shift(event, Span::seconds(1));
        }
    });
    assert_each(&late, &[("kind: leaves, band: [0, 1s]", Fails, "outside [0s, 1s]")]);
    assert_each(
        &without_commits("graceful-deletion"),
        &[
            ("kind: leaves, band: [0, 1s]", Fails, "had not come after"),
            ("kind: leaves, band: [0, 1min]", Extend, "the run ended without"),
        ],
    );
}

#[test]
fn removal_needs_every_replica_gone() {
    let (graceful, removal) = (Record::open("graceful-deletion"), "kind: removal, band: [0, 1s]");
    assert_each(&graceful, &[(removal, Fails, "the Service's drop of the last replica")]);
    let unlisted = graceful.with(|event| {
        if let Body::Api(ApiEvent::Endpoints(ready)) = &mut event.body {
            ready.clear();
        }
    });
    assert_each(&unlisted, &[(removal, Fails, "had not come")]);
    let removed = unlisted.with(|event| {
        if let Body::Node { what: NodeEvent::Commit { backends, .. }, .. } = &mut event.body {
            backends.clear();
        }
    });
    assert_each(&removed, &[(removal, Holds, "")]);
}

#[test]
fn restarts_is_about_the_target_or_else_every_replica() {
    let graceful = Record::open("graceful-deletion");
    assert_each(
        &graceful,
        &[
            ("kind: restarts, band: [0, 1s]", Holds, ""),
            ("kind: restarts, band: [1s, 2s]", Fails, "SIGTERM to"),
            ("kind: restarts, band: never", Fails, "got SIGTERM after"),
        ],
    );
    let untargeted = graceful.with_runs(|run| run.begin.plan.target = None);
    assert_each(&untargeted, &[("kind: restarts, band: [0, 1s]", Fails, "had not come")]);
    assert_each(&Record::open("reset"), &[("kind: restarts, band: never", Holds, "")]);
}

#[test]
fn stays_forbids_a_drop_and_a_refusal() {
    assert_each(&Record::open("blackhole"), &[("kind: stays", Holds, "")]);
    assert_each(&Record::open("reset"), &[("kind: stays", Fails, "by refusal")]);
    assert_each(&Record::open("graceful-deletion"), &[("kind: stays", Fails, "dropped")]);
}

#[test]
fn stalls_allows_progress_only_after_the_heal() {
    let is_gone = |body: &Body| matches!(body, Body::Api(ApiEvent::PodGone(_)));
    let healed = |after| {
        let record = Record::open("graceful-deletion").expecting("kind: stalls");
        record.without(|it| is_gone(&it.body)).with_runs(|run| run.add(after, Body::Heal))
    };
    assert_decided(&healed(Span::seconds(1)), Fails, "was deleted before the heal");
    assert_decided(&healed(Span(0)), Extend, "the removal of an old replica");
    let whole = healed(Span(0))
        .with_runs(|run| run.add(Span::seconds(2), Body::Api(ApiEvent::PodGone(run.target().pod))));
    assert_decided(&whole, Holds, "");
}

/// Each client keeps one connection, on port 7, and closes the one on `closing` after a second.
fn kept(closing: Option<u16>) -> Record {
    let record = Record::open("reset").without_of_pods(|it| matches!(it, PodEvent::Closed(_)));
    let record = record.with(|event| {
        if let Body::Request(request) = &mut event.body {
            (request.port, request.outcome) = (Some(7), Outcome::Ok);
        }
    });
    record.with_runs(|run| {
        let scene = run.begin.scene.clone();
        for (client, port) in scene.clients.iter().zip(closing.into_iter().cycle()) {
            let flow = Flow { local: SocketAddr::new(client.ip, port), remote: scene.service };
            run.add(
                Span::seconds(1),
                Body::Pod { netns: client.netns, what: PodEvent::Closed(flow) },
            );
        }
    })
}

#[test]
fn ends_times_the_close_of_the_connection_that_served() {
    let (timed, never) =
        ("kind: ends, from: fault, band: [1s, 1s]", "kind: ends, from: fault, band: never");
    let later = "kind: ends, from: fault, band: [1001ms, 2s]";
    assert_each(
        &kept(Some(7)),
        &[(timed, Holds, ""), (later, Fails, "outside"), (never, Fails, "closed after")],
    );
    assert_each(&kept(Some(8)), &[(timed, Fails, "port 8")]);
    assert_each(&kept(None), &[(never, Holds, ""), (timed, Fails, "had not come")]);
    let unkept = Record::open("reset").without_of_pods(|it| matches!(it, PodEvent::Closed(_)));
    assert_each(&unkept, &[(never, Fails, "not served on the same connection")]);
}

#[test]
fn a_calibration_bounds_every_drop_or_gives_no_band() {
    let calibrating = |mut record: Record| {
        record.head.cell.calibrates = true;
        assert_decided(&record.expecting("kind: none"), Calibration, "")
    };
    let verdict = calibrating(Record::open("abrupt-deletion"));
    let delays = verdict.runs.iter().flat_map(|run| {
        let deleted = run.steps[0].watch_event_ns.unwrap();
        run.propagation.iter().map(move |it| Span(it.latest_ns.unwrap().0 - deleted.0))
    });
    assert_eq!(verdict.calibration.map(|band| band.hi), delays.max());
    assert_eq!(calibrating(without_commits("abrupt-deletion")).calibration, None);
}

#[test]
fn a_warm_up_neither_counts_nor_is_void() {
    let mut record = Record::open("reset");
    let before = record.verdict();
    let mut warm_up = record.runs[before.runs[0].run - 1].clone();
    warm_up.begin.as_mut().unwrap().warm_up = true;
    record.runs.push(warm_up.clone());
    warm_up.events.clear();
    record.runs.push(warm_up);
    assert_eq!(record.verdict(), before);
}
