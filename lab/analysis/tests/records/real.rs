//! What the records show as they were written.

use lab_analysis::{Timeline, judge::Decision, record::End};
use lab_model::event::{Outcome, PodEvent};
use proptest::prelude::*;

use crate::{QUICK, Record, assert_decided, seeded};

#[test]
fn the_quick_cells_hold_with_every_failure_explained() {
    for name in QUICK {
        let verdict = Record::open(name).verdict();
        assert_eq!((verdict.decision, verdict.counted), (Decision::Holds, 3), "{verdict}");
        assert!(
            verdict.runs.iter().all(|run| run.requests > 0 && run.unexplained == 0),
            "{verdict}"
        );
        assert_eq!(verdict.median > Some(0.0), name != "graceful-deletion", "{verdict}");
    }
}

#[test]
fn the_kernel_names_the_backend_that_signed_each_answer() {
    let mut compared = 0;
    for run in QUICK.into_iter().flat_map(|name| Record::open(name).runs) {
        let End::Observed(observed) = &run.end else { continue };
        let timeline = Timeline::new(run.begin.as_ref().unwrap(), &run.events, observed);
        for call in timeline.calls.iter().filter(|call| call.request.outcome == Outcome::Ok) {
            let chosen = timeline.find_backend(call);
            assert_eq!(chosen.map(|(pod, _)| pod), call.request.answered_by.as_ref(), "{call:?}");
            compared += 1;
        }
    }
    assert!(compared > 1000);
}

#[test]
fn the_report_shows_each_step_and_node() {
    let verdict = Record::open("abrupt-deletion").verdict();
    let (text, run) = (verdict.to_string(), &verdict.runs[0]);
    let drops = run.propagation.iter().map(|it| format!("dropped by {}", it.node));
    let steps =
        ["watch event", "EndpointSlice change", "stop signal", "listener closed"].map(String::from);
    assert_eq!(run.propagation.len(), 3);
    assert!(
        drops.chain(steps).all(|row| text.contains(&row)) && !text.contains("not seen"),
        "{text}"
    );
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn the_order_of_events_never_changes_a_verdict(which in 0..QUICK.len(), seed: u64) {
        let mut record = Record::open(QUICK[which]);
        let before = record.verdict();
        record.runs.iter_mut().for_each(|run| fastrand::Rng::with_seed(seed).shuffle(&mut run.events));
        prop_assert_eq!(record.verdict(), before);
    }
}

#[test]
fn a_refused_reconnect_explains_the_backoff_after_it() {
    let verdict = assert_decided(&Record::open("grpc-deletion"), Decision::Holds, "");
    let mut causes = verdict.runs.iter().flat_map(|run| &run.causes);
    assert!(causes.any(
        |it| it.cause.contains("backoff") && it.example.summary.contains("closed its listener")
    ));
    let unproven = Record::open("grpc-deletion")
        .without_of_pods(|it| matches!(it, PodEvent::ListenerClosed(_)));
    assert_decided(&unproven, Decision::Fails, "unexplained");
}

#[test]
fn real_runs_refute_the_predictions_of_other_cells() {
    for (name, others) in [
        (
            "idle-connections",
            &["kind: ends, from: fault, band: never", "kind: ends, from: fault, band: [1s, 5s]"][..],
        ),
        (
            "redis-blackhole-restarts-short",
            &[
                "kind: restarts, band: never",
                "kind: restarts, band: [1s, 2s]",
                "kind: stays",
                "kind: removal, band: [1s, 2s]",
                "kind: none",
            ],
        ),
    ] {
        let record = Record::open(name);
        assert_decided(&record, Decision::Holds, "");
        for expect in others {
            assert_decided(&record.clone().expecting(expect), Decision::Fails, "");
        }
    }
}
