//! Bands as people write them and as they follow from settings, and the lint rules.

use lab_analysis::{Band, Cell, lint, predict::formula};
use lab_model::{KubeletProbe, Latch, Period, Poll, RedisUse, Span};

const DELETION: &str = "trigger: { kind: pod-deletion }";
const REDIS: &str = "
server:
  readinessProbe: {}
  livenessProbe: {}
  declaration: { redis: {}, couplings: [{ from: readiness, to: liveness }] }
";

fn cell(yaml: &str) -> Cell {
    Cell::parse(yaml, "test").unwrap()
}

fn complaint(expect: &str) -> String {
    let cell = Cell::parse(&format!("{DELETION}\nexpect: {expect}"), "test");
    cell.and_then(|cell| cell.validate_expect()).unwrap_err().to_string()
}

fn millis(lo: i64, hi: i64) -> Band {
    Band::new(Span::millis(lo), Span::millis(hi))
}

#[test]
fn example_23_bands_add_end_to_end() {
    let poll = Poll { interval: Period::seconds(2), jitter: 0.25, timeout: Period::millis(1500) };
    let redis = RedisUse { request_timeout: Period::seconds(1), ..RedisUse::default() };
    let probe =
        KubeletProbe { period: Period::seconds(3), threshold: 2, ..KubeletProbe::default() };
    let latch = formula::latch(Latch::Debounce { fail_after: 4, recover_after: 1 }, &poll)
        + formula::silence(&redis, &poll);
    assert_eq!((latch, formula::kubelet(&probe)), (millis(4500, 11_000), millis(3000, 6000)));
    assert_eq!(latch + formula::kubelet(&probe) + millis(20, 200), millis(7520, 17_200));
}

#[test]
fn example_24_grpc_backs_off() {
    assert_eq!(formula::grpc_recovery(millis(0, 2500)).to_string(), "[1s, 6.1964s]");
    assert_eq!(formula::longest_backoff(Span::seconds(12)), Span(26_101_926_000));
    assert_eq!(formula::longest_backoff(Span(i64::MAX)), Span::millis(144_010));
}

fn lints(yaml: &str) -> Vec<String> {
    let findings = lint::check(&cell(&format!("{DELETION}\n{yaml}")));
    findings.iter().map(|it| format!("{} {}", it.rule, it.verdict)).collect()
}

#[test]
fn example_25_lint() {
    let settings = "
server:
  preStop: 3s
  shutdownHold: 1s
  grace: 20s
  declaration: { cooperativeWindow: 4s, stages: { drain: 5s } }
expect: { kind: leaves, propagation: [0, 4.5s] }";
    let expected = [
        "serves-until-dropped fails",
        "dropped-before-restart depends",
        "shutdown-fits-grace holds",
        "deadlines-nest fails",
    ];
    assert_eq!(lints(settings), expected);
}

#[test]
fn each_lint_rule_can_go_either_way() {
    let checks = "declaration: { redis: {}, watchdog: {} }";
    for (server, expected) in [
        ("shutdownHold: 1s".into(), "serves-until-dropped holds"),
        ("shutdownHold: 1s".into(), "deadlines-nest holds"),
        ("preStop: 5s".into(), "shutdown-fits-grace fails"),
        (checks.into(), "dropped-before-restart unbounded"),
        (format!("livenessProbe: {{}}, {checks}"), "dropped-before-restart holds"),
        (
            format!("livenessProbe: {{}}, readinessProbe: {{ period: 30s }}, {checks}"),
            "dropped-before-restart fails",
        ),
    ] {
        assert!(lints(&format!("server: {{ {server} }}")).contains(&expected.into()), "{server}");
    }
    assert!(lints("server: { stack: grpc }").is_empty());
}

#[test]
fn a_derived_band_is_its_formula_and_its_allowance() {
    let grpc = "server: { stack: grpc }";
    let window = "kind: window, start: { from: intake }, end: { from: deletion }";
    for (trigger, settings, expect, band) in [
        ("rst", REDIS, "kind: removal", "[27.9s, 52s]"),
        ("blackhole", REDIS, "kind: removal, propagation: [0, 105ms]", "[27.9s, 54.105s]"),
        ("blackhole", REDIS, "kind: restarts", "[27.9s, 53s]"),
        ("pod-deletion", "", window, "end [-0.1s, 1.1s] after the deletion"),
        ("pod-deletion", "", &format!("{window}, each: true"), "end [-0.1s, 3.1s]"),
        ("pod-deletion", grpc, &format!("{window}, propagation: [0, 309ms]"), "[0.9s, 1.419s]"),
    ] {
        let cell =
            cell(&format!("trigger: {{ kind: {trigger} }}\n{settings}\nexpect: {{ {expect} }}"));
        assert!(cell.prediction().contains(band), "{}", cell.prediction());
    }
}

#[test]
fn a_run_is_observed_until_past_its_band() {
    let observation = |expect| {
        cell(&format!("trigger: {{ kind: rst, hold: 10s }}\nexpect: {{ {expect} }}")).observation()
    };
    assert_eq!(observation("kind: events"), Span(0));
    assert_eq!(observation("kind: removal, band: [1s, 5s]"), Span(0));
    assert_eq!(observation("kind: removal, band: [1s, 15s]"), Span::seconds(7));
    assert_eq!(observation("kind: ends, from: heal, band: [1s, 15s]"), Span::seconds(17));
}

#[test]
fn what_is_written_is_read_back_the_same() {
    for expect in [
        "kind: events, certain: true, nodes: paused, outcomes: [refused, { status: 503 }]",
        "kind: window, start: { from: intake, band: [-2min, 0] }, propagation: calibration",
        "kind: leaves, band: [+28s, 48.105000001s], propagation: [0s, 1 s]",
        "kind: restarts, band: never",
        "kind: ends, from: fault, band: [20s, 30s]",
    ] {
        let cell = cell(&format!("{DELETION}\nexpect: {{ {expect} }}"));
        assert_eq!(Cell::parse(&cell.to_yaml(), "").unwrap(), cell);
        assert_eq!(
            serde_json::from_str::<Cell>(&serde_json::to_string(&cell).unwrap()).unwrap(),
            cell
        );
    }
}

#[test]
fn a_wrong_band_is_refused_with_the_remedy() {
    for (expect, remedy) in [
        ("{ kind: leaves, band: [5, 7s] }", "needs a unit, such as `5s`"),
        ("{ kind: leaves, band: [5s] }", "a band is two times"),
        ("{ kind: leaves, band: [7s, 5s] }", "the earlier time comes first"),
        ("{ kind: leaves, propagation: [1s, 0] }", "`expect.propagation`"),
        ("{ kind: leaves, bnad: [5s, 7s] }", "did you mean `band`"),
        ("{ kind: restarts, band: nevr }", "did you mean `never`"),
        ("{ kind: restarts }", "`server.livenessProbe`"),
        ("{ kind: removal }", "no check of Redis"),
        ("{ kind: window, start: { from: heal } }", "`expect.start.band` must be given"),
    ] {
        assert!(complaint(expect).contains(remedy), "{}", complaint(expect));
    }
}

#[test]
fn a_calibration_runs_on_the_same_cluster_and_replaces_the_word() {
    let with = |propagation| {
        let expect = format!(
            "kind: window, start: {{ from: intake }}, each: true, propagation: {propagation}"
        );
        cell(&format!("{DELETION}\ncluster: {{ mode: ipvs }}\nexpect: {{ {expect} }}"))
    };
    let asking = with("calibration");
    let first = asking.calibration().unwrap();
    assert!(first.calibrates && first.cluster == asking.cluster && first.validate().is_ok());
    let calibrated = asking.calibrated(millis(73, 309));
    assert_eq!(calibrated, with("[73ms, 1.618s]"));
    assert_eq!(calibrated.calibration(), None);
}
