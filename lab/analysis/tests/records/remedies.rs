//! Remedies follow from the evidence and the settings, in real records and in mutated ones.

use lab_analysis::{
    DeclaredSettings, ReadinessKind, UpdateStrategy,
    explain::{Group, Kind},
    judge::Explanation,
    remedy::Action,
};
use lab_model::{
    Period,
    act::Act,
    event::{ApiEvent, Body, NodeEvent, Outcome, PodEvent},
};

use crate::Record;

fn get_leading_group(record: &Record) -> Group {
    Explanation::of(&record.verdict()).causes.remove(0)
}

fn change_settings(record: Record, change: impl Fn(&mut DeclaredSettings)) -> Record {
    let mut settings = DeclaredSettings::from(&record.head.cell);
    change(&mut settings);
    record.with_runs(|run| run.begin.settings = Some(settings))
}

/// `graceful-deletion`, in which each request that the old or the new replicas served gets `status`.
fn answer_with_status(status: u16, is_new_replica: bool) -> Record {
    Record::open("graceful-deletion").with_runs(|run| {
        let target = run.target().pod;
        for event in run.events.iter_mut() {
            let Body::Request(request) = &mut event.body else { continue };
            let Some(pod) = request.answered_by.as_ref().filter(|pod| **pod != target) else {
                continue;
            };
            if run.begin.scene.replicas.iter().all(|replica| replica.pod != *pod) == is_new_replica
            {
                request.outcome = Outcome::Status(status);
            }
        }
    })
}

#[test]
fn sleep_has_its_value_and_the_measured_drops() {
    let remedy = get_leading_group(&Record::open("abrupt-deletion")).remedy.to_string();
    assert!(
        remedy.starts_with("Sleep 3s in preStop; there is no sleep now. Callers dropped the pod "),
        "{remedy}"
    );
    let short_grace = change_settings(Record::open("abrupt-deletion"), |settings| {
        settings.grace = Period::seconds(2)
    });
    let remedy = get_leading_group(&short_grace).remedy.to_string();
    assert!(remedy.contains("Set `terminationGracePeriodSeconds` to 5; it is now 2."), "{remedy}");
}

#[test]
fn same_cause_has_another_remedy_under_other_settings() {
    let get_action = |is_update: bool, change: fn(&mut DeclaredSettings)| {
        let record = change_settings(Record::open("abrupt-deletion"), change);
        let record =
            record.with_runs(|run| run.begin.plan.acts.extend(is_update.then_some(Act::Roll)));
        get_leading_group(&record).remedy.action
    };
    assert_eq!(get_action(false, |settings| settings.replicas = 1), Action::RaiseSleep);
    assert_eq!(
        get_action(false, |settings| (settings.replicas, settings.strategy) =
            (1, UpdateStrategy::InPlace)),
        Action::AddReplica
    );
    assert_eq!(
        get_action(false, |settings| settings.strategy = UpdateStrategy::Recreate),
        Action::RaiseSleep
    );
    assert_eq!(
        get_action(true, |settings| settings.strategy = UpdateStrategy::Recreate),
        Action::UseRollingUpdate
    );
    assert_eq!(
        get_action(true, |settings| settings.strategy =
            UpdateStrategy::Rolling { max_unavailable: 2 }),
        Action::LowerMaxUnavailable
    );
    assert_eq!(
        get_action(false, |settings| settings.hook.sleep = Period::seconds(5)),
        Action::FixHook
    );
}

#[test]
fn failed_hook_is_reported_though_no_request_failed() {
    assert_eq!(Explanation::of(&Record::open("graceful-deletion").verdict()).failed_hook, None);
    let record = change_settings(Record::open("graceful-deletion"), |settings| {
        settings.hook.sleep = Period::seconds(20);
    });
    let verdict = record.verdict();
    assert_eq!(verdict.count_failures(), 0);
    for text in [verdict.to_string(), Explanation::of(&verdict).to_string()] {
        assert!(text.contains("should sleep 20s"), "{text}");
    }
}

/// As with `sleep 2; nginx -s quit; sleep 20`.
#[test]
fn hook_that_signals_the_server_after_its_sleep_has_not_failed() {
    let record = change_settings(Record::open("graceful-deletion"), |settings| {
        (settings.hook.total_sleep, settings.hook.has_unknown_step) = (Period::seconds(22), true);
    });
    assert_eq!(Explanation::of(&record.verdict()).failed_hook, None);
}

#[test]
fn error_status_has_a_remedy_for_each_situation() {
    let get_action = |record: Record| get_leading_group(&record).remedy.action;
    assert_eq!(get_action(answer_with_status(502, false)), Action::TestUpstream);
    assert_eq!(get_action(answer_with_status(500, false)), Action::ReadServerLog);
    let loading = change_settings(answer_with_status(503, true), |settings| {
        settings.readiness = ReadinessKind::Tcp
    });
    let group = get_leading_group(&loading);
    assert!(group.example.summary.contains("became Ready"), "{}", group.example);
    assert!(group.remedy.to_string().contains("`tcpSocket`"), "{}", group.remedy);

    let cut_off = Explanation::of(&Record::open("redis-blackhole-restarts-short").verdict());
    let mut answers = cut_off.causes.iter().filter(|group| group.kind == Kind::Answered);
    assert_eq!(answers.next().unwrap().remedy.action, Action::TolerateDependencyOutage);
}

#[test]
fn setting_that_is_in_place_is_given_with_its_value() {
    let remedy = get_leading_group(&Record::open("lost-node-hangs-fixed")).remedy.to_string();
    assert!(remedy.contains("shorten the clients' keepalive interval; it is now"), "{remedy}");
}

#[test]
fn idle_race_has_the_measured_idle_time_and_a_cause_for_every_request() {
    let explanation = Explanation::of(&Record::open("idle-race").verdict());
    let [group] = &explanation.causes[..] else { panic!("{explanation}") };
    assert_eq!(group.kind, Kind::CloseCrossed);
    assert!(group.remedy.to_string().contains("closed connections after 99"), "{}", group.remedy);
}

#[test]
fn sigquit_is_named_as_sigquit() {
    let record = Record::open("abrupt-deletion").with(|event| {
        if let Body::Pod { what: PodEvent::Signalled { signal: signal @ 15, .. }, .. } =
            &mut event.body
        {
            *signal = 3;
        }
    });
    let verdict = record.verdict().to_string();
    assert!(verdict.contains("got SIGQUIT") && !verdict.contains("SIGTERM"), "{verdict}");
}

#[test]
fn reused_address_is_not_taken_for_the_deleted_pod() {
    let record = Record::open("abrupt-deletion").with_runs(|run| {
        let reused = run.target().ip;
        let is_new = |ip| run.begin.scene.members().all(|member| member.ip != ip);
        for event in run.events.iter_mut() {
            match &mut event.body {
                Body::Api(ApiEvent::Pod(state)) if state.ip.is_some_and(is_new) => {
                    state.ip = Some(reused)
                }
                Body::Node { what: NodeEvent::Routed(route), .. } if is_new(route.backend.ip()) => {
                    route.backend.set_ip(reused);
                }
                _ => {}
            }
        }
    });
    let mut successor_call_count = 0;
    for timeline in record.runs.iter().filter_map(|run| run.timeline()) {
        for call in &timeline.calls {
            let (pod, life) = timeline.find_backend(call).unwrap();
            let expected = call.request.answered_by.as_ref().or(timeline.plan.target.as_ref());
            assert_eq!(Some(pod), expected, "{call:?}");
            successor_call_count += usize::from(!life.in_scene);
        }
    }
    assert!(successor_call_count > 0);
}
