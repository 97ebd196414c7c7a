//! What `lab watch --replay` prints, and whether it takes a record for complete.

use std::{fs, process::Output};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{
    Ended, Running, each, knocking,
    network::{SERVER, at},
};
use crate::{json_lines, lab};

const SERVICE: &str = "10.96.0.1";

fn replay_lines(lines: &[Value], flags: &[&str]) -> Output {
    let text = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    let record = tempfile::NamedTempFile::new().unwrap();
    fs::write(&record, zstd::encode_all(text.as_bytes(), 1).unwrap()).unwrap();
    lab(&["watch", "--replay"]).arg(record.path()).args(flags).output().unwrap()
}

fn create_event(body: Value) -> Value {
    let stamp = json!({ "clock": 0, "earliest": 1, "latest": 1, "source": "kernel" });
    json!({ "event": { "stamp": stamp, "body": body } })
}

fn create_pod_event(what: Value) -> Value {
    create_event(json!({ "pod": { "netns": 1, "what": what } }))
}

/// The events of one connect to the Service, always from the same port and with two SYNs.
fn create_connect(backend: Option<&str>) -> Vec<Value> {
    let (client, service) = ("10.244.0.9:4000", format!("{SERVICE}:80"));
    let flow = json!({ "local": client, "remote": service });
    let route = backend.map(|backend| {
        let route =
            json!({ "client": client, "service": service, "backend": format!("{backend}:8080") });
        create_event(json!({ "node": { "node": "worker", "what": { "routed": route } } }))
    });
    let [syn, connected, closed] =
        ["syn_sent", "connected", "closed"].map(|kind| create_pod_event(json!({ kind: flow })));
    [syn.clone()].into_iter().chain(route).chain([syn, connected, closed]).collect()
}

fn create_record(entries: Vec<Value>) -> Vec<Value> {
    let head = json!({ "format": "lab.watch/1", "trailer": true });
    let named = create_pod_event(json!({ "named": { "pod": "shop/client", "pid": 2 } }));
    [vec![head, named], entries, vec![json!({ "tick": 9 }), json!("end")]].concat()
}

#[test]
fn trailer_is_required_only_if_the_head_announces_it() {
    let mut lines = create_record(create_connect(None));
    let check = |lines: &[Value], exit_code, is_complete: bool| {
        let output = replay_lines(lines, &["--json"]);
        let total = json_lines(&output).pop().unwrap();
        assert_eq!(
            (output.status.code(), &total["complete"]),
            (Some(exit_code), &is_complete.into())
        );
        assert_eq!(total["rows"][0]["counts"], json!({ "connected": 1 }));
    };
    check(&lines, 0, true);
    lines.pop();
    check(&lines, 3, false);
    lines[0].as_object_mut().unwrap().remove("trailer");
    check(&lines, 0, true);
}

#[test]
fn counts_are_split_by_the_backend_of_each_connection() {
    let create_name = |address, name| vec![json!({ "name": [address, name] })];
    let entries = [
        create_name(SERVICE, "svc/shop/web"),
        create_connect(Some("10.244.0.2")),
        create_connect(None),
        vec![json!({ "tick": 1 })],
        create_name("10.244.0.2", "shop/web-old"),
        create_name("10.244.0.2", "shop/web-new"),
        create_connect(Some("10.244.0.2")),
    ];
    let lines = create_record(entries.concat());
    let total = json_lines(&replay_lines(&lines, &["--json"])).pop().unwrap();
    let create_part = |address: Option<&str>, name: Option<&str>| json!({ "backend": address, "backend_name": name, "counts": { "connected": 1 } });
    let expected = json!([{
        "target": "shop/client",
        "peer": SERVICE,
        "peer_name": "svc/shop/web",
        "counts": { "connected": 3 },
        "backends": [
            create_part(None, None),
            create_part(Some("10.244.0.2"), Some("shop/web-new")),
            create_part(Some("10.244.0.2"), Some("shop/web-old")),
        ],
    }]);
    assert_eq!(total["rows"], expected);
    let text = String::from_utf8(replay_lines(&lines, &[]).stdout).unwrap();
    assert!(text.contains("svc/shop/web -> 10.244.0.2 shop/web-new  1 connected"), "{text}");
}

#[test]
fn target_changes_are_printed_and_coverage_gaps_exit_with_code_3() {
    for (change, target_count, exit_code, expected) in [
        ("gone", 1, 0, "shop/client is gone"),
        ("gone", 0, 0, "every target is gone"),
        ("missed", 1, 3, "its events are missing"),
        ("lookup_failed", 1, 3, "may be missing"),
    ] {
        let change =
            json!({ "target": "shop/client", "change": change, "target_count": target_count });
        let output = replay_lines(&create_record(vec![json!({ "change": change })]), &[]);
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.code() == Some(exit_code) && text.contains(expected), "{text}");
        assert_eq!(text.contains("every target"), target_count == 0, "{text}");
    }
}

#[test]
#[ignore = "needs root"]
fn record_of_a_killed_watch_or_one_without_stdout_is_incomplete() {
    each([true, false], |network, is_killed| {
        let directory = tempfile::tempdir().unwrap();
        let record = directory.path().join("record").display().to_string();
        let line = format!("watch --pid {} --record {record}", network.client.thread.0);
        let ended = knocking(network, at(SERVER), || {
            let mut running = Running::until(&network.router, &line, "watching");
            running.read_summary();
            if is_killed {
                running.signal(Signal::SIGKILL);
            } else {
                running.child.stdout = None;
            }
            running.end()
        });
        if !is_killed {
            ended.assert_says(3, &["stdout was closed"]);
        }
        let replayed = Ended::of(&network.router, &format!("watch --replay {record}"));
        replayed.assert_says(3, &["cut short"]);
        let total = replayed.last();
        assert!(total["complete"] == false && total["rows"][0]["peer"] == SERVER, "{total:#}");
    });
}
