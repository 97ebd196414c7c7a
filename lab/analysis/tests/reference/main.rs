//! The judge on records in the reference lab's formats. All are invented: no real one was at hand.

mod examples;
mod files;

use lab_analysis::{judge::Verdict, reference::judge_reference};
use serde_json::{Value, json};

/// The replicas are `r1`, `r2` and so on, and the first is the target.
fn replica(number: u8) -> Value {
    json!({ "pod": format!("r{number}"), "node": "A", "ip": format!("10.0.0.{number}"), "version": "v" })
}

fn band(lo: f64, hi: f64) -> Value {
    json!({ "lo": { "value": lo, "unit": "s" }, "hi": { "value": hi * 1e3, "unit": "ms" } })
}

/// `base` with the keys of `changes`.
fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

fn run(acts: Value, lines: &[Value]) -> Value {
    json!({
        "env": 0, "index": 0, "warmup": false, "start": 0, "end": 100_000,
        "acts": with(json!({ "fault": null, "heal": null, "resume": null }), acts),
        "target": replica(1), "paused": null, "replicas": [replica(1), replica(2), replica(3)],
        "void": null, "lines": lines, "dropped": {},
    })
}

fn record(prediction: &Value, runs: &[Value]) -> Value {
    json!({
        "format": "systems.kind-cell-record/2",
        "cell": {
            "id": "T07", "name": "example", "mode": "iptables", "calibrates": false,
            "trigger": { "kind": "pod-deletion" },
            "prediction": with(json!({ "why": "invented" }), prediction.clone()),
        },
        "runs": runs, "manifests": [], "loads": [],
    })
}

fn request(t: u32, outcome: &str) -> Value {
    json!({ "ev": "req", "t": t, "d": 1, "o": outcome, "lp": null, "p": "client-a", "n": "A" })
}

fn refused(t: u32) -> Value {
    request(t, "refused")
}

fn pod(t: u32, name: &str, state: Value) -> Value {
    let line = json!({
        "ev": "pod", "t": t, "type": "MODIFIED", "name": name, "ip": null, "del": false,
        "ready": false, "labels": { "app": "lab" },
    });
    with(line, state)
}

fn deletion(t: u32, name: &str) -> Value {
    pod(t, name, json!({ "del": true }))
}

fn transition(at: u32, pod: &str, [machine, to, on]: [&str; 3]) -> Value {
    json!({ "ev": "rec", "t": at + 7000, "at": at, "p": pod, "m": machine, "to": to, "on": on })
}

fn intake(at: u32, pod: &str) -> Value {
    transition(at, pod, ["drain", "stop intake", "next"])
}

fn sigterm(at: u32, pod: &str) -> Value {
    transition(at, pod, ["exit", "draining", "exit.request"])
}

/// A node's rules now lead to these replicas.
fn rules(t: u32, node: &str, replicas: &[u8]) -> Value {
    let backends: Vec<_> = replicas.iter().map(|it| format!("10.0.0.{it}:8080")).collect();
    json!({ "ev": "rules", "t": t, "prev": t - 50, "took": 5, "node": node, "b": backends })
}

/// Of the three replicas, these are now ready.
fn slice(t: u32, ready: &[u8]) -> Value {
    let endpoints =
        [1, 2, 3].map(|it| json!({ "ip": format!("10.0.0.{it}"), "r": ready.contains(&it) }));
    json!({ "ev": "slice", "t": t, "type": "MODIFIED", "svc": "lab", "eps": endpoints })
}

/// Judges a record, and checks on the way that the order of its lines does not matter.
#[track_caller]
fn judge(record: &Value) -> Verdict {
    let once =
        |record: &Value| judge_reference(record.to_string().as_bytes(), String::new()).unwrap();
    let (verdict, mut shuffled, mut rng) =
        (once(record), record.clone(), fastrand::Rng::with_seed(1));
    for _ in 0..20 {
        for run in shuffled["runs"].as_array_mut().unwrap() {
            rng.shuffle(run["lines"].as_array_mut().unwrap());
        }
        assert_eq!(once(&shuffled), verdict);
    }
    verdict
}
