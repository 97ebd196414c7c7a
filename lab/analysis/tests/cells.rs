//! Cells as people write them, and get them wrong.

use std::collections::HashSet;

use lab_analysis::{Cell, catalog};

const CLEAN: &str = "\
server:
  replicas: 3
  shutdownHold: 1500ms
trigger: { kind: rst, hold: 2s }
";

fn complaint(yaml: &str) -> String {
    Cell::parse(yaml, "test").unwrap_err().to_string()
}

#[test]
fn only_the_trigger_is_required() {
    let cell = Cell::parse("trigger: { kind: pod-deletion }", "mine").unwrap();
    assert_eq!((cell.name.as_str(), cell.runs, cell.cluster.workers), ("mine", 11, 2));
    assert!(complaint("runs: 3").contains("missing field `trigger`"));
}

#[test]
fn what_show_prints_is_the_same_cell() {
    for cell in catalog::cells() {
        assert_eq!(Cell::parse(&cell.to_yaml(), "").unwrap(), cell);
    }
    let names: HashSet<_> = catalog::cells().into_iter().map(|cell| cell.name).collect();
    assert_eq!(names.len(), catalog::cells().len());
    assert!(
        catalog::SUITES
            .iter()
            .all(|suite| !(suite.cells)().is_empty() && !names.contains(suite.name))
    );
}

#[test]
fn a_file_as_editors_save_it_is_the_same_cell() {
    let clean = Cell::parse(CLEAN, "test").unwrap();
    for saved in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("---\n# mine\n{CLEAN}\n\n"),
        CLEAN.replace("1500ms", "1.5 s").replace("2s", "\"2S\""),
        CLEAN.trim_end().into(),
        CLEAN.replace(": 3", ":\t\"3\""),
    ] {
        assert_eq!(Cell::parse(&saved, "test").unwrap(), clean, "{saved:?}");
    }
}

#[test]
fn a_mistake_is_shown_with_its_line_and_its_remedy() {
    for (wrong, right, line, remedy) in [
        ("replcas", "replicas", 2, "did you mean `replicas`"),
        ("shutdown_hold", "shutdownHold", 3, "did you mean `shutdownHold`"),
        ("kind: RST", "kind: rst", 4, "did you mean `rst`"),
        ("hold: 2", "hold: 2s", 4, "needs a unit, such as `2s`"),
        ("replicas: 0", "replicas: 3", 2, "must be from 1 to 50"),
        ("replicas: three", "replicas: 3", 2, "a whole number from 0 to 65535"),
        ("\treplicas", "  replicas", 2, "tab"),
        ("\u{a0} replicas", "  replicas", 1, "line 2 has U+00A0"),
        ("kind: “rst”", "kind: rst", 4, "U+201C"),
        ("trigger: rst #", "trigger:", 4, "as in `{ key: value }`"),
        ("expect: none\ntrigger:", "trigger:", 4, "a prediction, such as `{ kind: none }`"),
        ("apiVersion:", "server:", 1, "use `--manifests`"),
    ] {
        let complaint = complaint(&CLEAN.replace(right, wrong));
        assert!(
            complaint.contains(&format!("line {line}")) && complaint.contains(remedy),
            "{complaint}"
        );
    }
    assert!(complaint(&format!("{CLEAN}trigger: {{ kind: rst }}")).contains("duplicate"));
    let inside_a_kind = complaint(&format!("{CLEAN}expect:\n  kind: none\n  outcome: [reset]"));
    assert!(
        inside_a_kind.starts_with("line 7: ")
            && inside_a_kind.ends_with("did you mean `outcomes`?")
    );
}

#[test]
fn a_complaint_does_not_show_the_secret_on_its_line() {
    let complaint = complaint("clients: { headers: { Authorization: hunter2 }, evry: 1s }");
    assert!(complaint.contains("`every`?") && !complaint.contains("hunter2"), "{complaint}");
}

#[test]
fn an_override_keeps_its_text() {
    let set = ["clients.headers.Version=1.10", "clients.body=no", "server.lameDuck=no", "runs=5"];
    let cell = Cell::parse(CLEAN, "test").unwrap();
    let cell = cell.with_overrides(&set.map(|it| it.parse().unwrap())).unwrap().remove(0);
    assert_eq!((&*cell.clients.headers["Version"], &*cell.clients.body), ("1.10", "no"));
    assert_eq!((cell.server.lame_duck, cell.runs), (false, 5));
}

#[test]
fn values_past_a_limit_are_refused_by_name() {
    for (setting, key) in [
        ("name: ../up", "`name`"),
        ("runs: 0", "`runs`"),
        ("cluster: { workers: 9 }", "`cluster.workers`"),
        ("server: { replicas: 0 }", "`server.replicas`"),
        ("server: { preStop: 1500ms }", "whole seconds"),
        ("server: { stack: grpc, workTime: 1s }", "`server.workTime`"),
        ("server: { idleTimeout: 0s }", "`server.idleTimeout`"),
        ("cluster: { kubernetes: latest }", "`cluster.kubernetes`"),
        ("cluster: { churn: 1 }", "`cluster.churn`"),
        ("environments: 12", "`environments`"),
        ("clients: { every: 0s }", "`clients.every`"),
        ("clients: { every: 1ms, timeout: 11s }", "`clients.timeout`"),
    ] {
        let complaint = complaint(&format!("trigger: {{ kind: rst }}\n{setting}"));
        assert!(complaint.contains(key), "{complaint}");
    }
}

#[test]
fn a_trigger_says_what_it_needs() {
    for (yaml, key) in [
        ("trigger: { kind: pod-deletion, hold: 2s }", "`trigger.hold` means nothing"),
        ("trigger: { kind: rst, target: redis }", "`server.declaration.redis`"),
        ("trigger: { kind: freeze-process }", "`kube-proxy` or `redis`"),
        ("trigger: { kind: freeze-process, target: kube-proxy, lead: 3s }", "`trigger.lead`"),
        ("trigger: { kind: liveness-restart }", "`server.livenessProbe`"),
        ("{ trigger: { kind: scale-in }, server: { replicas: 1 } }", "`server.replicas`"),
        ("{ trigger: { kind: node-drain }, cluster: { workers: 1 } }", "`cluster.workers`"),
        (
            "trigger: { kind: cpu-throttle, cpuMax: { quota: 2s, period: 1s } }",
            "`trigger.cpuMax.quota`",
        ),
    ] {
        assert!(complaint(yaml).contains(key), "{}", complaint(yaml));
    }
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{CLEAN}#{}", "é".repeat(40_000))).unwrap();
    assert!(Cell::read(file.path()).unwrap_err().to_string().contains("64 KiB"));
}
