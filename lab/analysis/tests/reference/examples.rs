//! The worked examples of the reference lab's judge, by their numbers, and its later kind `ends`.
//! Examples 23 to 25 need no record, and are with the predictions.

use lab_analysis::{
    Band,
    judge::Decision::{self, Calibration, Extend, Fails, Holds, Void},
};
use lab_model::Span;
use serde_json::{Value, json};

use crate::*;

/// For one run, `Holds` is "ok" and `Extend` is "ok with a tail".
#[track_caller]
fn assert_run(prediction: &Value, run: Value, decision: Decision, value: impl Into<Option<f64>>) {
    let verdict = judge(&record(prediction, &[run]));
    assert_eq!((verdict.decision, verdict.median), (decision, value.into()), "{verdict}");
}

fn window(changes: Value) -> Value {
    let window = json!({
        "kind": "window", "nodes": "all", "certain": false,
        "start": { "from": "intake", "band": band(0.0, 0.4) },
        "end": { "from": "deletion", "band": band(0.1, 0.4) },
    });
    with(window, changes)
}

fn deleting(lines: &[Value]) -> Value {
    run(
        json!({ "fault": 9990 }),
        &[&[deletion(10_000, "r1"), intake(10_020, "r1")], lines].concat(),
    )
}

fn faulting(lines: &[Value]) -> Value {
    run(json!({ "fault": 1000 }), lines)
}

fn healing(lines: &[Value]) -> Value {
    run(json!({ "fault": 10_000, "heal": 20_000 }), lines)
}

#[test]
fn examples_1_and_2_none() {
    let run =
        || faulting(&[request(5000, "503"), request(6000, "503"), request(100_001, "timeout")]);
    assert_run(&json!({ "kind": "none" }), run(), Fails, 2.0);
    assert_run(&json!({ "kind": "none", "outcomes": ["refused", "timeout"] }), run(), Holds, 0.0);
}

#[test]
fn example_3_requests_are_placed_by_their_start() {
    let lasting = |t| with(refused(t), json!({ "d": 2000 }));
    assert_run(&window(json!({})), deleting(&[refused(9930), lasting(10_490)]), Holds, 2.0);
    assert_run(&window(json!({})), deleting(&[lasting(9910)]), Fails, 1.0);
}

#[test]
fn examples_4_and_5_a_tail_lasts_until_the_node_drops() {
    let run = |t| deleting(&[refused(t), rules(10_650, "A", &[2, 3])]);
    assert_run(&window(json!({})), run(10_700), Extend, 1.0);
    assert_run(&window(json!({})), run(10_760), Fails, 1.0);
}

#[test]
fn example_6_a_reused_port_is_forgiven() {
    let window = window(json!({ "afterReset": { "life": 10, "outcome": "timeout" } }));
    let run = |t, port: u16| {
        let reset = with(request(10_100, "reset"), json!({ "d": 5, "lp": 41_000 }));
        deleting(&[reset, with(request(t, "timeout"), json!({ "lp": port }))])
    };
    assert_run(&window, run(20_200, 41_000), Holds, 2.0);
    assert_run(&window, run(20_210, 41_000), Fails, 2.0);
    assert_run(&window, run(20_200, 41_001), Fails, 2.0);
}

#[test]
fn example_7_a_slow_node_is_a_tail() {
    let window = window(json!({ "propagation": band(0.0, 0.4) }));
    let run = |t| deleting(&[rules(10_300, "A", &[2, 3]), rules(t, "B", &[2, 3])]);
    assert_run(&window, run(10_520), Extend, 0.0);
    assert_run(&window, run(10_500), Holds, 0.0);
}

#[test]
fn examples_8_and_9_certain_failures_and_their_outcomes() {
    let certain = window(json!({
        "start": { "from": "fault", "band": band(0.0, 0.1) },
        "end": { "from": "heal", "band": band(1.0, 3.0) },
        "certain": true,
    }));
    let run = |t| healing(&[refused(10_010), refused(t)]);
    assert_run(&certain, run(20_600), Fails, 2.0);
    assert_run(&certain, run(20_660), Holds, 2.0);
    assert_run(&with(certain, json!({ "outcomes": ["denied"] })), run(20_660), Fails, 2.0);
}

#[test]
fn example_10_only_the_paused_node_may_fail() {
    let window = window(json!({ "nodes": "paused" }));
    let run = |lines: &[Value]| with(deleting(lines), json!({ "paused": "A" }));
    let elsewhere = with(refused(10_200), json!({ "p": "client-b", "n": "B" }));
    assert_run(&window, run(&[refused(10_100), elsewhere]), Fails, 1.0);
    assert_run(&window, run(&[refused(10_100)]), Holds, 1.0);
}

#[test]
fn example_11_a_window_for_each_replica() {
    let window = window(json!({ "each": true }));
    let both = [("r1", 10_000), ("r2", 14_000)].map(|(pod, t)| [deletion(t, pod), intake(t, pod)]);
    let run = |more: &[Value]| {
        faulting(&[both.as_flattened(), &[refused(10_200), refused(14_300)], more].concat())
    };
    assert_run(&window, run(&[]), Holds, 2.0);
    assert_run(&window, run(&[refused(12_000), rules(11_899, "A", &[2, 3])]), Fails, 3.0);
    assert_run(&window, run(&[refused(12_000), rules(11_900, "A", &[2, 3])]), Extend, 3.0);
}

#[test]
fn example_12_a_policy_lasts_until_its_listeners_are_updated() {
    let window = window(json!({
        "start": { "from": "fault", "band": band(0.1, 1.0) },
        "end": { "from": "heal", "band": band(0.1, 0.5) },
        "outcomes": ["denied"],
    }));
    let lds = |t: u32, pod, count: u8| json!({ "ev": "lds", "t": t, "prev": t - 50, "pod": pod, "mod": count });
    for (last, decision) in [(21_000, Extend), (21_051, Fails)] {
        let updates = [lds(10_200, "r1", 1), lds(20_300, "r1", 2), lds(20_700, "r2", 2)];
        let denials = [request(10_400, "denied"), request(last, "denied")];
        let mut record = record(&window, &[healing(&[&updates[..], &denials].concat())]);
        record["cell"]["trigger"]["kind"] = "authorization-policy".into();
        let verdict = judge(&record);
        assert_eq!((verdict.decision, verdict.median), (decision, Some(2.0)), "{verdict}");
    }
}

#[test]
fn example_13_removal() {
    let removal = json!({ "kind": "removal", "band": band(12.0, 20.0) });
    let run = |t| faulting(&[slice(21_080, &[]), rules(21_100, "A", &[]), rules(t, "B", &[])]);
    assert_run(&removal, run(21_140), Holds, 20.08);
    assert_run(&removal, run(21_160), Fails, 20.08);
}

#[test]
fn example_14_leaves() {
    let run = faulting(&[slice(5850, &[2, 3]), rules(5950, "A", &[2, 3])]);
    assert_run(&json!({ "kind": "leaves", "band": band(5.0, 7.0) }), run, Fails, 4.85);
}

#[test]
fn examples_15_and_16_restarts() {
    let restarts = json!({ "kind": "restarts", "band": band(10.0, 15.0) });
    let two = [sigterm(12_000, "r1"), sigterm(14_000, "r2")];
    assert_run(&restarts, faulting(&two), Fails, 12.0);
    let third = json!({ "ev": "stopping", "t": 15_000, "p": "r3" });
    assert_run(&restarts, faulting(&[&two[..], &[third]].concat()), Holds, 13.0);

    let never = json!({ "kind": "restarts", "band": null });
    let run = |t| run(json!({ "fault": 1000, "heal": 30_000 }), &[sigterm(t, "r1")]);
    assert_run(&never, run(31_000), Holds, 0.0);
    assert_run(&never, run(29_000), Fails, 1.0);
}

#[test]
fn example_17_stays() {
    let mut lines: Vec<_> = (0..40).map(|nth| request(3000 + 20 * nth, "503")).collect();
    assert_run(&json!({ "kind": "stays" }), faulting(&lines), Holds, 40.0);
    lines.push(refused(2000));
    assert_run(&json!({ "kind": "stays" }), faulting(&lines), Fails, 41.0);
}

#[test]
fn example_18_stalls() {
    let gone = pod(27_000, "r1", json!({ "type": "DELETED", "del": true }));
    let run = |t| {
        let ready = pod(t, "new", json!({ "ready": true }));
        run(json!({ "fault": 1000, "heal": 20_000 }), &[ready, gone.clone()])
    };
    assert_run(&json!({ "kind": "stalls" }), run(24_250), Holds, 4.25);
    assert_run(&json!({ "kind": "stalls" }), run(19_000), Fails, None);
}

#[test]
fn examples_19_and_20_the_median_test() {
    let leaving = |times: &[u32]| {
        let runs: Vec<_> = times.iter().map(|it| faulting(&[slice(1000 + it, &[2, 3])])).collect();
        let it = judge(&record(&json!({ "kind": "leaves", "band": band(0.5, 1.0) }), &runs));
        (it.decision, it.failed, (it.median.unwrap() * 1e3).round(), it.median_interval.unwrap())
    };
    let eleven = |tenth| leaving(&[600, 700, 700, 800, 800, 800, 900, 900, 1000, tenth, 1090]);
    assert_eq!(eleven(1040), (Holds, 0, 800.0, [0.7, 1.04]));
    assert_eq!(eleven(1060), (Extend, 0, 800.0, [0.7, 1.06]));
    assert_eq!(leaving(&[1060, 1070, 1080, 1090]), (Fails, 0, 1075.0, [1.06, 1.09]));
}

#[test]
fn example_21_warm_ups_and_void_runs() {
    let warm_up = with(faulting(&[refused(2000)]), json!({ "warmup": true, "index": -1 }));
    let void = json!({ "void": "never at rest", "end": 0, "target": null, "replicas": [] });
    let void = with(run(json!({}), &[]), void);
    let runs = [warm_up, void.clone(), void, faulting(&[])];
    for (runs, expected) in [(&runs[..], (Holds, 1, 2)), (&runs[..3], (Void, 0, 2))] {
        let verdict = judge(&record(&json!({ "kind": "none" }), runs));
        assert_eq!((verdict.decision, verdict.counted, verdict.voided), expected);
    }
}

#[test]
fn example_22_a_calibration_never_fails() {
    let run = |failed, dropped| deleting(&[refused(failed), rules(dropped, "A", &[2, 3])]);
    let runs = [run(10_100, 10_128), run(10_700, 10_650), run(30_000, 10_200)];
    let mut record = record(&window(json!({})), &runs);
    let verdict = judge(&record);
    assert_eq!((verdict.decision, verdict.failed, verdict.calibration), (Fails, 1, None));
    record["cell"]["calibrates"] = true.into();
    let verdict = judge(&record);
    assert_eq!((verdict.decision, verdict.failed), (Calibration, 1));
    assert_eq!(verdict.calibration, Some(Band::new(Span::millis(78), Span::millis(650))));
}

#[test]
fn ends_follows_the_socket_that_served_last() {
    let served = |t, port: u16| with(request(t, "ok"), json!({ "lp": port }));
    let close = |t: u32, port: u16| json!({ "ev": "sock", "t": t, "p": "client-a", "n": "A", "what": "close", "lp": port });
    let ends = json!({ "kind": "ends", "from": "fault", "band": band(2.0, 3.0), "of": "socket" });
    // The last success may be older than the run.
    let run = |line| with(healing(&[served(9000, 7), line]), json!({ "start": 9990 }));
    assert_run(&ends, run(close(12_500, 7)), Holds, 2.5);
    assert_run(&ends, run(close(12_500, 8)), Fails, 2.5);
    assert_run(&ends, run(close(13_200, 7)), Fails, 3.2);

    let never = with(ends, json!({ "band": null }));
    assert_run(&never, run(served(20_010, 7)), Holds, 0.0);
    assert_run(&never, run(served(20_010, 8)), Fails, 0.0);
    assert_run(&never, run(close(12_500, 7)), Fails, 1.0);
}

#[test]
fn a_sidecar_drops_for_its_node_and_a_crash_counts_from_the_fault() {
    let from_fault = json!({ "from": "fault", "band": band(0.0, 0.4) });
    let window = window(json!({ "start": from_fault, "end": from_fault }));
    let eds = with(rules(3000, "A", &[2, 3]), json!({ "ev": "eds" }));
    let mut record = record(&window, &[faulting(&[refused(2000), rules(1100, "A", &[2, 3]), eds])]);
    record["cell"]["mesh"] = json!({ "flavor": "sidecar", "mode": "sidecar" });
    assert_eq!(judge(&record).decision, Fails);
    record["cell"]["trigger"]["kind"] = "crash".into();
    assert_eq!(judge(&record).decision, Extend);
    record["cell"]["mesh"] = Value::Null;
    assert_eq!(judge(&record).decision, Fails);
}
