//! Commands that need no cluster, and input that is refused before one is made.

use std::fs;

use crate::{json_lines, lab};

pub(crate) fn record(name: &str) -> String {
    format!("{}/../records/{name}.jsonl.zst", env!("CARGO_MANIFEST_DIR"))
}

#[track_caller]
fn assert_refused(args: &[&str], why: &str) {
    let output = lab(args).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && complaint.contains(why), "{output:?}");
}

#[test]
fn judge_prints_one_line_for_each_record() {
    let (deletion, reset) = (record("abrupt-deletion"), record("reset"));
    // With no environment there is no home, engine or program that it could use.
    let output = lab(&["judge", "--json", &deletion, &reset]).env_clear().output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let [first, second] = &json_lines(&output)[..] else { panic!("{output:?}") };
    assert_eq!((&first["name"], &first["record"]), (&"abrupt-deletion".into(), &deletion.into()));
    assert_eq!(
        (&first["decision"], &first["counted"], &first["failed"]),
        (&"holds".into(), &3.into(), &0.into())
    );
    let drop = &first["runs"][0]["propagation"][0];
    assert!(
        drop["node"].is_string()
            && drop["earliest_ns"].as_u64().unwrap() <= drop["latest_ns"].as_u64().unwrap()
    );
    let ledger = &second["runs"][0]["ledger"];
    assert!(
        ledger["agree"] == true
            && ledger["tables"] == ledger["probes"]
            && ledger["tables"].is_u64()
    );
}

#[test]
fn judge_exits_by_the_worst_record() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path.display().to_string()
    };
    let whole = fs::read(record("reset")).unwrap();
    let text = String::from_utf8(zstd::decode_all(&whole[..]).unwrap()).unwrap();
    let refuted = text.replacen(r#""kind":"events""#, r#""kind":"none""#, 1);
    let fails = write("fails", &zstd::encode_all(refuted.as_bytes(), 1).unwrap());
    let (cut, empty) = (write("cut", &whole[..whole.len() / 2]), write("empty", b""));
    let code = |records: &[&str]| lab(&["judge"]).args(records).output().unwrap().status.code();
    assert_eq!(code(&[&cut, &record("reset")]), Some(3));
    assert_eq!(code(&[&fails, &cut]), Some(1));
    assert_eq!(code(&[&empty, &fails]), Some(2));
}

#[test]
fn explain_groups_the_failures_and_tells_the_story_of_one() {
    let path = record("abrupt-deletion");
    let explain = |args: &[&str]| lab(&["explain", &path]).args(args).env_clear().output().unwrap();
    let [all] = &json_lines(&explain(&["--json"]))[..] else { panic!() };
    let group = &all["causes"][0];
    assert_eq!((&group["kind"], &group["requests"]), (&"closed_backend".into(), &all["failures"]));
    let id = group["example"]["id"].as_str().unwrap();
    assert_eq!(json_lines(&explain(&["--json", "--request", id])), [group["example"].clone()]);

    let remedy = group["remedy"].as_str().unwrap();
    for output in [explain(&[]), explain(&["--request", id])] {
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && text.contains(remedy) && text.contains(id), "{text}");
    }
    let judged = String::from_utf8(lab(&["judge", &path]).output().unwrap().stdout).unwrap();
    assert!(judged.trim_end().ends_with(remedy), "{judged}");

    assert_refused(&["explain", &path, "--request", "7"], "RUN/CLIENT/NUMBER");
    assert_refused(&["explain", &path, "--request", "9/a/1"], "runs are 1 to 3");
    assert_refused(&["explain", &path, "--request", "1/a/1"], "the clients of run 1 are client-");
    assert_refused(&["explain", &path, "--request", &format!("{id}000")], "the requests of");
}

#[test]
fn compare_gates_a_regression_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let side = |name: &str, records: &[(&str, &str)]| {
        let path = folder.path().join(name);
        fs::create_dir(&path).unwrap();
        for (cell, from) in records {
            fs::copy(record(from), path.join(format!("{cell}.jsonl.zst"))).unwrap();
        }
        path.display().to_string()
    };
    let good = side("good", &[("x", "graceful-deletion"), ("x~1", "reset"), ("y", "reset")]);
    let bad = side("bad", &[("x", "reset"), ("y", "reset")]);
    let short = side("short", &[("y", "reset")]);
    let compare = |args: &[&str]| lab(&["compare"]).args(args).env_clear().output().unwrap();
    let gate = |a: &str, b: &str| compare(&["--gate", a, b]).status.code().unwrap();
    assert_eq!([gate(&good, &good), gate(&good, &bad), gate(&bad, &good)], [0, 1, 3]);
    assert_eq!([gate(&good, &short), gate(&short, &good)], [3, 3]);

    let output = compare(&["--json", &good, &bad]);
    let findings: Vec<_> =
        json_lines(&output).iter().map(|it| it["rows"][0]["finding"].clone()).collect();
    assert!(output.status.success() && findings == ["higher", "no_clear_difference"], "{output:?}");
    assert_refused(&["compare", &good, &record("blackhole")], "is in both");
    assert_refused(&["compare", &good, "nowhere"], "nowhere: No such file");
    assert_refused(&["compare", &good, &bad, "--tolerance", "0.1"], "such as 10%");
}

#[test]
fn export_writes_each_format_and_goes_on_past_a_bad_record() {
    for (format, expected) in [
        ("markdown", "| reset | 900 of 2,602 | **holds** |"),
        ("junit", "errors=\"1\""),
        ("perfetto", "reset run 3"),
        ("requests", ",refused,false,fault_reset,"),
        ("propagation", ",3,counted,"),
    ] {
        let output =
            lab(&["export", "--format", format, "nowhere", &record("reset")]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stdout).unwrap().contains(expected), "{format}");
    }
}

#[test]
fn every_reader_gives_the_same_output_for_a_decompressed_record() {
    let compressed = fs::read(record("idle-race")).unwrap();
    let decompressed = zstd::decode_all(&compressed[..]).unwrap();
    let commands: [&[&str]; 5] = [
        &["judge", "--json"],
        &["explain"],
        &["export", "--format", "requests"],
        &["compare", "record"],
        &["report"],
    ];
    let [expected, actual] = [compressed, decompressed].map(|content| {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("record"), content).unwrap();
        let outputs = commands.map(|args| {
            let output = lab(args).arg("record").current_dir(&directory).output().unwrap();
            assert!(output.status.success(), "{args:?}: {output:?}");
            output.stdout
        });
        (outputs, fs::read(directory.path().join("report.html")).unwrap())
    });
    assert!(expected == actual);
}

#[test]
fn check_points_at_the_line_and_suggests_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.yaml").display().to_string();
    fs::write(&path, "trigger: { kind: crash }\nserver:\n  prestop: 5s\n").unwrap();
    assert_refused(&["check", &path], "line 3");
    assert_refused(&["check", &path], "did you mean `preStop`?");

    let output = lab(&["check", "redis-reset"]).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && report.contains("lose all replicas [27.9s, 52s]"),
        "{report}"
    );
}

#[test]
fn check_predicts_with_kube_proxy_default_for_zero_min_sync_period() {
    let get_prediction = |period: &str| {
        let setting = format!("cluster.minSyncPeriod={period}");
        let output = lab(&["check", "redis-reset", "--set", &setting]).output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        report.lines().find(|line| line.contains("predicts")).unwrap().to_owned()
    };
    assert_eq!(get_prediction("0s"), get_prediction("1s"));
    assert_ne!(get_prediction("0s"), get_prediction("1ms"));
}

#[test]
fn bad_input_is_refused_before_anything_starts() {
    assert_refused(&["run", "blakhole"], "did you mean `blackhole`?");
    assert_refused(&["run", "quick", "reset"], "two cells are named `reset`");
    assert_refused(&["run", "reset", "--runs", "0"], "`runs` is 0");
    assert_refused(&["run", &record("reset")], "reset.jsonl.zst: ");
    assert_refused(&["show", "quick"], "is a suite");
    assert_refused(&["judge", "nowhere"], "nowhere: No such file");
}
