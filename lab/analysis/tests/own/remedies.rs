//! Causes and remedies in real records of a Go server with one shutdown defect each.

use std::fs::File;

use lab_analysis::{
    explain::{Group, Kind},
    judge::{Explanation, judge_record},
    remedy::Action,
};

#[track_caller]
fn assert_leading_cause(name: &str, kind: Kind, action: Action) -> Group {
    let path = format!("{}/tests/own/records/{name}.jsonl.zst", env!("CARGO_MANIFEST_DIR"));
    let explanation = Explanation::of(&judge_record(File::open(&path).unwrap(), path).unwrap());
    assert_eq!((explanation.unexplained, explanation.causes[0].kind), (0, kind), "{explanation}");
    assert!(explanation.causes.iter().all(|group| group.remedy.action == action), "{explanation}");
    explanation.causes[0].clone()
}

#[track_caller]
fn assert_contains_in_order(text: &str, expected_parts: &[&str]) {
    expected_parts.iter().fold(text, |rest, part| {
        rest.split_once(part)
            .unwrap_or_else(|| panic!("`{part}` is missing or misplaced in: {text}"))
            .1
    });
}

/// `sh -c "sleep 5"` in an image with no shell.
#[test]
fn failed_hook_is_replaced_by_the_sleep_action() {
    let group = assert_leading_cause("failed-hook", Kind::LateProxy, Action::FixHook);
    assert_contains_in_order(&group.example.summary, &["should sleep 5s", "got SIGTERM"]);
    assert_contains_in_order(
        &group.remedy.to_string(),
        &["should sleep 5s", "sleep: { seconds: 5 }"],
    );
}

#[test]
fn published_not_ready_addresses_are_named_in_cause_and_remedy() {
    let action = Action::UnpublishNotReadyAddresses;
    let group = assert_leading_cause("not-ready-addresses", Kind::ClosedBackend, action);
    for text in [group.cause, group.example.summary, group.remedy.to_string()] {
        assert_contains_in_order(&text, &["publishNotReadyAddresses"]);
    }
}

/// Every 60th request takes 300 ms, and the server's `WriteTimeout` is 200 ms.
#[test]
fn write_timeout_is_not_an_idle_race() {
    let group = assert_leading_cause(
        "write-timeout",
        Kind::ClosedWithoutResponse,
        Action::RaiseServerTimeout,
    );
    assert_contains_in_order(
        &group.remedy.to_string(),
        &["closed the connection 30", "idle timeout cannot help"],
    );
}

#[test]
fn proof_of_a_cut_keep_alive_connection_has_the_sigkill() {
    let group = assert_leading_cause(
        "served-until-sigkill",
        Kind::ClosedByShutdown,
        Action::CloseKeepAliveConnections,
    );
    assert_contains_in_order(&group.example.summary, &["dropped", "got SIGTERM", "got SIGKILL"]);
    assert_contains_in_order(&group.remedy.to_string(), &["Connection: close"]);
}

#[test]
fn proof_of_a_rejection_has_the_drop_and_the_sigterm() {
    let group = assert_leading_cause(
        "rejects-after-sigterm",
        Kind::Answered,
        Action::ServeKeepAliveConnections,
    );
    assert_contains_in_order(&group.example.summary, &["dropped", "got SIGTERM", "status 503"]);
    assert_contains_in_order(&group.remedy.to_string(), &["as usual", "Connection: close"]);
}
