//! Records as files: in each format, gzipped or not, from later versions, or damaged.

use std::{io::Write, path::Path};

use flate2::{Compression, write::GzEncoder};
use lab_analysis::{
    FileError,
    judge::{Decision, Verdict},
    judge_file,
};
use serde_json::{Value, json};

use crate::*;

fn judge_bytes(bytes: &[u8]) -> Result<Verdict, FileError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    judge_file(file.path()).map(|verdict| Verdict { record: String::new(), ..verdict })
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn leaving() -> Value {
    let unread = json!({ "ev": "kernel.rst_tx", "t": 5.25, "mono": u64::MAX, "p": 7 });
    let lines = [slice(7000, &[2, 3]), rules(7050, "A", &[2, 3]), refused(6000), unread];
    record(
        &json!({ "kind": "leaves", "band": band(5.0, 7.0) }),
        &[run(json!({ "fault": 1000.25 }), &lines)],
    )
}

fn complaint(pointer: &str, changes: Value) -> String {
    let mut record = leaving();
    let part = record.pointer_mut(pointer).unwrap();
    *part = with(part.take(), changes);
    judge_bytes(record.to_string().as_bytes()).unwrap_err().to_string()
}

#[test]
fn both_formats_give_one_verdict_gzipped_or_not() {
    let verdict = judge(&leaving());
    assert_eq!((verdict.decision, verdict.median), (Decision::Holds, Some(6.0)));
    let mut first = with(leaving(), json!({ "format": "systems.kind-cell-record/1" }));
    first["cell"]["prediction"]["band"] = json!({ "lo": 5, "hi": 7 });
    for text in [first.to_string(), format!("\n{:#}\n", leaving())] {
        for bytes in [gzip(text.as_bytes()), format!("\u{feff}{text}").into(), text.into()] {
            assert_eq!(judge_bytes(&bytes).unwrap(), verdict);
        }
    }
}

#[test]
fn our_own_records_are_told_apart() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../records/reset.jsonl.zst");
    assert_eq!(judge_file(&path).unwrap().decision, Decision::Holds);
    let unpacked = zstd::decode_all(&std::fs::read(path).unwrap()[..]).unwrap();
    assert_eq!(judge_bytes(&unpacked).unwrap().decision, Decision::Holds);
}

#[test]
fn a_field_that_would_change_the_verdict_is_refused_by_name() {
    let edge = |from| json!({ "from": from, "band": band(0.0, 1.0) });
    let window = |start| json!({ "kind": "window", "band": null, "nodes": "all", "certain": false, "start": start });
    for (changes, name) in [
        (json!({ "window": {} }), "window"),
        (json!({ "backlog": 3 }), "backlog"),
        (json!({ "kind": "stays", "band": null, "failures": {} }), "failures"),
        (json!({ "kind": "ends", "from": "fault", "of": "tunnel" }), "of: tunnel"),
        (json!({ "kind": "ends", "from": "restart" }), "from: restart"),
        (json!({ "kind": "none", "outcomes": [] }), "outcomes: []"),
        (json!({ "kind": "recovers" }), "kind: recovers"),
        (window(edge("restart")), "start.from: restart"),
        (window(with(edge("fault"), json!({ "cycle": 2 }))), "start.cycle"),
    ] {
        let complaint = complaint("/cell/prediction", changes);
        assert!(complaint.contains(&format!("`cell.prediction.{name}` would")), "{complaint}");
    }
    for (pointer, changes, words) in [
        ("/cell/trigger", json!({ "flaps": [{}] }), "`cell.trigger.flaps`"),
        ("/runs/0/acts", json!({ "cycles": [{}, {}] }), "acts.cycles`"),
        ("/runs/0/lines/2", json!({ "o": "throttled" }), "`throttled`"),
        ("/runs/0", json!({ "start": -1 }), "out of range"),
        ("/runs/0", json!({ "replicas": [] }), "is no replica"),
        ("/cell/prediction/band/lo", json!({ "unit": "B" }), "`B`"),
        ("", json!({ "format": "systems.kind-cell-record/3" }), "`systems.kind-cell-record/3`"),
    ] {
        let complaint = complaint(pointer, changes);
        assert!(complaint.contains(words), "{complaint}");
    }
}

#[test]
fn a_recorded_verdict_that_differs_is_shown() {
    let recorded = |decision, value: f64, unit| {
        let median = json!({ "value": value, "unit": unit });
        json!({ "verdict": { "decision": decision, "counted": 1, "voided": 0, "failed": 0, "median": median } })
    };
    let differs =
        |verdict| judge(&with(leaving(), verdict)).to_string().contains("verdict differs");
    assert!(!differs(recorded("holds", 6.0, "s")));
    assert!(differs(recorded("fails", 6.0, "s")) && differs(recorded("holds", 6.001, "s")));
    assert!(complaint("", recorded("holds", 6.0, "{request}")).contains("`{request}`"));
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let text = leaving().to_string();
    for whole in [gzip(text.as_bytes()), text.into()] {
        assert!((0..whole.len()).step_by(7).all(|length| judge_bytes(&whole[..length]).is_err()));
    }
}

#[test]
fn a_small_file_that_unpacks_past_the_limit_is_refused() {
    let mebibyte = gzip(&vec![b' '; 1 << 20]);
    let bytes = [gzip(b"{"), mebibyte.repeat(500)].concat();
    assert!(judge_bytes(&bytes).unwrap_err().to_string().contains("100 times its size"));
}

#[test]
fn request_in_flight_at_the_start_does_not_count_under_reference_rules() {
    let count_failures = |run_start: i64| {
        let request =
            json!({ "ev": "req", "t": 500, "d": 5000, "o": "timeout", "p": "c", "n": "A" });
        let run = run(json!({ "fault": 1000, "heal": 2000 }), &[request]);
        let run = with(run, json!({ "start": run_start }));
        judge(&record(&json!({ "kind": "none" }), &[run])).count_failures()
    };
    assert_eq!([500, 501].map(count_failures), [1, 0]);
}
