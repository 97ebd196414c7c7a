//! Records that lack part of their evidence never pass.

use lab_analysis::{
    Expect,
    advise::Experiment,
    judge::{Decision, Explanation, judge_record},
    judge_file,
    record::{End, Run},
};
use lab_model::{Instant, Span, event::Body};

use crate::{Record, assert_decided, bytes, get_observed_mut};

const EIGHT_RUNS: &str = "propagation/abrupt-deletion-mode-iptables-services-10";

fn get_trigger_time(run: &Run) -> Instant {
    run.events.iter().find(|event| matches!(event.body, Body::Act(_))).unwrap().stamp.earliest
}

#[test]
fn record_with_fewer_runs_than_planned_is_inconclusive() {
    type Configure = fn(&mut Record);
    let cases: [(Configure, Decision); 3] = [
        (|_| {}, Decision::Holds),
        (|record| record.head.cell.expect = Expect::Measured {}, Decision::Measured),
        (|record| record.head.cell.calibrates = true, Decision::Calibration),
    ];
    for (configure, complete_decision) in cases {
        let mut record = Record::open(EIGHT_RUNS);
        configure(&mut record);
        assert_eq!(assert_decided(&record, complete_decision, "").incomplete, None);

        record.runs.truncate(3);
        let verdict = assert_decided(&record, Decision::Extend, "8 counted runs, and it has 3");
        assert!(verdict.to_string().contains("(extend; 3 of 8 planned runs)"), "{verdict}");
        assert!(Explanation::of(&verdict).to_string().contains("the record is incomplete"));

        let end = End::Aborted("interrupted".into());
        record.runs.push(Run { begin: None, events: Vec::new(), end });
        assert_decided(&record, Decision::Extend, "8 counted runs, and it has 3");
    }
}

#[test]
fn contradiction_in_incomplete_record_still_fails() {
    let mut record = Record::open(EIGHT_RUNS).expecting("kind: none");
    record.runs.truncate(1);
    assert_decided(&record, Decision::Fails, "run 1");
}

#[test]
fn record_truncated_after_its_planned_runs_is_inconclusive() {
    let mut truncated = bytes("graceful-deletion");
    let further_run = zstd::encode_all(&b"{\"end\":{\"aborted\":\"\"}}\n"[..], 1).unwrap();
    truncated.extend(&further_run[..further_run.len() / 2]);
    let verdict = judge_record(&truncated[..], String::new()).unwrap();
    assert_eq!((verdict.decision, verdict.counted), (Decision::Extend, 3));
    assert!(verdict.why.contains("number 4, did not finish"), "{verdict}");
}

#[test]
fn repeated_run_counts_once() {
    let mut record = Record::open("graceful-deletion");
    record.runs = vec![record.runs[0].clone(); 3];
    let verdict = assert_decided(&record, Decision::Extend, "it has 1");
    assert!(verdict.void_runs.iter().all(|run| run.reason.contains("repeats run 1")), "{verdict}");
}

#[test]
fn observed_interval_must_contain_trigger_heal_and_awaited_exit() {
    for (name, end_after_trigger, expected_reason) in [
        ("graceful-deletion", Span::millis(-50), "before the trigger"),
        ("graceful-deletion", Span::millis(5), "before the exit of server-"),
        ("reset", Span::seconds(1), "before the heal"),
    ] {
        let mut record = Record::open(name);
        for run in &mut record.runs {
            get_observed_mut(run).end = get_trigger_time(run) + end_after_trigger;
        }
        assert_decided(&record, Decision::Void, expected_reason);
    }
    let mut record = Record::open("abrupt-deletion").expecting("kind: none");
    for run in &mut record.runs {
        get_observed_mut(run).start = get_trigger_time(run) + Span::millis(500);
    }
    assert_decided(&record, Decision::Void, "after the trigger");
}

#[test]
fn advisor_doubts_clean_experiment_with_missing_runs() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/own/records/node-exits.jsonl.zst");
    let experiment = Experiment::read(&judge_file(path.as_ref()).unwrap()).unwrap();
    assert!(experiment.doubt.is_some_and(|doubt| doubt.contains("3 counted runs, and it has 1")));
}
