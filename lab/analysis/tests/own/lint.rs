//! The lint rules for manifests.

use lab_analysis::{
    Cell,
    lint::{self, Finding, Verdict},
};
use serde_json::{Value, json};

use crate::{NGINX, cell, nginx_with, read_case};

fn find_rule(manifests: &str, given: Value, rule: &str) -> Finding {
    let findings = lint::check(&cell(manifests, given).unwrap());
    findings.into_iter().find(|finding| finding.rule == rule).expect(rule)
}

fn list_failed_rules(manifests: &str) -> Vec<&'static str> {
    let findings = lint::check(&cell(manifests, json!({})).unwrap()).into_iter();
    findings
        .filter(|finding| finding.verdict == Verdict::Fails)
        .map(|finding| finding.rule)
        .collect()
}

fn add_hook(hook: &str) -> String {
    nginx_with(&format!("lifecycle: {{ preStop: {hook} }}"))
}

#[test]
fn each_case_fails_its_expected_rules() {
    for (name, expected) in [
        ("many-replicas", &[][..]),
        ("same-probes", &[]),
        ("no-surge", &["survives-one-loss", "rollout-keeps-a-replica"]),
        ("not-ready-addresses", &["serves-until-dropped"]),
        ("sleep-after-a-command", &["shutdown-fits-grace"]),
        ("sleep-in-minutes", &["shutdown-fits-grace"]),
    ] {
        assert_eq!(list_failed_rules(&read_case(name)), expected, "{name}");
    }
    let finding = find_rule(&read_case("sleep-after-a-command"), json!({}), "serves-until-dropped");
    assert_eq!(finding.verdict, Verdict::Holds);
    let findings = lint::check(&cell(&read_case("many-replicas"), json!({})).unwrap());
    assert!(findings.iter().all(|finding| finding.verdict == Verdict::Holds), "{findings:?}");
}

#[test]
fn remedy_gives_required_and_current_value() {
    let finding =
        find_rule(&add_hook("{ sleep: { seconds: 1 } }"), json!({}), "serves-until-dropped");
    let json = json!(finding);
    assert_eq!(json["result"], "depends");
    assert!(
        json["remedy"].as_str().unwrap().starts_with("Sleep 3s in preStop; it is now 1s."),
        "{json}"
    );
    let finding = find_rule(&read_case("sleep-in-minutes"), json!({}), "shutdown-fits-grace");
    let remedy = finding.remedy.unwrap().to_string();
    assert!(remedy.contains("at least 62") && remedy.contains("now 30"), "{remedy}");
}

#[test]
fn unreadable_hook_depends_and_is_not_taken_for_zero() {
    for hook in ["{ exec: { command: [/drain.sh] } }", "{ httpGet: { port: 80 } }"] {
        for rule in ["serves-until-dropped", "shutdown-fits-grace"] {
            let finding = find_rule(&add_hook(hook), json!({}), rule);
            assert_eq!(finding.verdict, Verdict::Depends, "{hook}: {finding:?}");
            assert!(!finding.why.contains("sleeps 0s,"), "{finding:?}");
        }
    }
}

#[test]
fn exec_hook_depends_on_the_image_and_malformed_hook_fails() {
    let get_verdict = |command| {
        let manifests = add_hook(&format!("{{ exec: {{ command: {command} }} }}"));
        find_rule(&manifests, json!({}), "hook-runs").verdict
    };
    assert_eq!(get_verdict("[sh, -c, sleep 5]"), Verdict::Depends);
    assert_eq!(get_verdict("[sh, -c, sleep, '5']"), Verdict::Fails);
}

#[test]
fn lint_does_not_advise_what_it_cannot_know() {
    let marker_hook = find_rule(&read_case("sleep-after-a-command"), json!({}), "hook-runs");
    let single_replica = find_rule(&read_case("no-surge"), json!({}), "serves-until-dropped");
    for finding in [marker_hook, single_replica] {
        assert_eq!((finding.verdict, finding.remedy), (Verdict::Depends, None));
    }
}

#[test]
fn only_an_exec_command_passes_the_signal_on() {
    let has_finding = |script: &str| {
        let manifests = nginx_with(&format!("command: [sh, -c, '{script}']"));
        let findings = lint::check(&cell(&manifests, json!({})).unwrap());
        findings.iter().any(|finding| finding.rule == "signal-reaches-server")
    };
    let scripts =
        ["migrate && exec server", "migrate; bundle exec puma", "exec 2>&1; server; true"];
    assert_eq!(scripts.map(has_finding), [false, true, true]);
}

#[test]
fn readiness_probe_on_an_undeclared_port_name_fails() {
    assert!(list_failed_rules(NGINX).is_empty());
    let manifests = NGINX.replace("path: /, port: http", "path: /, port: health");
    assert_eq!(list_failed_rules(&manifests), ["ready-before-traffic"]);
}

#[test]
fn zero_grace_period_is_reported_as_zero() {
    let manifests = NGINX
        .replace("      containers:", "      terminationGracePeriodSeconds: 0\n      containers:");
    assert_eq!(list_failed_rules(&manifests), ["serves-until-dropped", "shutdown-fits-grace"]);
    let finding = find_rule(&manifests, json!({}), "shutdown-fits-grace");
    assert!(finding.why.contains("the grace period is 0s"), "{finding:?}");
}

#[test]
fn liveness_probe_matters_only_if_quicker_than_readiness_probe() {
    let get_verdict = |threshold: u32| {
        let probe = format!(
            "livenessProbe: {{ tcpSocket: {{ port: 80 }}, periodSeconds: 1, failureThreshold: {threshold} }}"
        );
        find_rule(&nginx_with(&probe), json!({}), "dropped-before-restart").verdict
    };
    assert_eq!([get_verdict(2), get_verdict(3)], [Verdict::Depends, Verdict::Holds]);
}

#[test]
fn rate_limit_counts_in_a_rolling_update_whatever_the_prediction() {
    for expect in ["{ kind: none }", "{ kind: window, each: true, start: { from: intake } }"] {
        let yaml = format!(
            "cluster: {{ minSyncPeriod: 20s }}\nserver: {{ preStop: 1s }}\n\
             trigger: {{ kind: rolling-update }}\nexpect: {expect}"
        );
        let finding = lint::check(&Cell::parse(&yaml, "test").unwrap()).remove(0);
        assert!(
            finding.verdict == Verdict::Fails && finding.why.contains("may take 22s"),
            "{finding:?}"
        );
    }
}
