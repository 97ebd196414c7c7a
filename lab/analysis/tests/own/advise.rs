//! The search, against pods whose behaviour is known.

use std::fs::File;

use lab_analysis::{
    Cell, TriggerKind,
    advise::{Advice, Conclusion, Experiment, Problem, Search, Step},
    judge::judge_record,
    lint,
    remedy::{Action, Reaction, Remedy, Shutdown},
};
use lab_model::{Period, Span};
use serde_json::{Value, json};

use crate::{NGINX, cell, nginx_with};

/// A pod that closes its listener and exits that many milliseconds after SIGTERM, unless it is
/// killed first. Nodes drop it after 100 ms, or after 1100 ms in a rolling update.
fn pod(closes: i64, exits: i64) -> impl Fn(&Cell) -> Experiment {
    move |cell| {
        let (server, trigger) = (&cell.server, cell.trigger.kind);
        let nodes = Span::millis(if trigger == TriggerKind::RollingUpdate { 1100 } else { 100 });
        let dropped = nodes.max(cell.clients.deregistration_delay.span());
        let (signalled, grace) = (server.pre_stop.span(), server.grace.span());
        let [closed, exited] = [closes, exits].map(|it| (signalled + Span::millis(it)).min(grace));
        let shutdown = Shutdown {
            dropped: Some(dropped),
            slept: signalled,
            first_failure: None,
            was_last_endpoint: server.replicas == 1 && trigger != TriggerKind::RollingUpdate,
            signalled: Some(signalled),
            closed: Some(closed),
            killed: (exited == grace).then_some(grace),
            exited: Some(exited),
            held: false,
        };
        Experiment {
            trigger,
            pre_stop: server.pre_stop,
            grace: server.grace,
            runs: cell.runs as usize,
            requests: 500,
            problems: Vec::from_iter(
                (closed < dropped).then(|| create_problem(cell, Action::RaiseSleep)),
            ),
            shutdowns: vec![shutdown],
            program: Some("sh".into()),
            doubt: None,
            accepted_statuses: None,
            record: String::new(),
        }
    }
}

fn create_problem(cell: &Cell, action: Action) -> Problem {
    Problem { requests: 9, cause: Some("failed".into()), remedy: Remedy::new(action, cell.into()) }
}

/// `pod(0, 10)` with these drop times in a deletion and in a rolling update.
fn create_pod_dropped_after(
    deletion_millis: i64,
    update_millis: i64,
) -> impl Fn(&Cell) -> Experiment {
    move |cell| {
        let mut experiment = pod(0, 10)(cell);
        let is_update = cell.trigger.kind == TriggerKind::RollingUpdate;
        let dropped = Span::millis(if is_update { update_millis } else { deletion_millis });
        experiment.shutdowns[0].dropped = Some(dropped);
        let has_failures = cell.server.pre_stop.span() < dropped;
        experiment.problems =
            Vec::from_iter(has_failures.then(|| create_problem(cell, Action::RaiseSleep)));
        experiment
    }
}

const NEVER: i64 = 1 << 40;

fn advise(manifests: &str, given: Value, outcome: impl Fn(&Cell) -> Experiment) -> Advice {
    let mut search = Search::new(&cell(manifests, given).unwrap()).unwrap();
    loop {
        match search.step() {
            Step::Try(cell) => {
                cell.validate().unwrap();
                search.add(outcome(&cell));
            }
            Step::Done(advice) => return *advice,
        }
    }
}

fn safe(pre_stop: u64, grace: u64) -> Conclusion {
    Conclusion::Safe { pre_stop: Period::seconds(pre_stop), grace: Period::seconds(grace) }
}

fn patched_pod(advice: &Advice) -> &Value {
    &advice.patch.as_ref().unwrap()["spec"]["template"]["spec"]
}

#[test]
fn a_pod_that_stops_at_once_gets_the_least_sleep_that_every_trigger_passes() {
    let advice = advise(NGINX, json!({}), pod(0, 10));
    assert_eq!(advice.conclusion, safe(3, 30));
    let hook = json!({ "preStop": { "sleep": { "seconds": 3 } } });
    assert_eq!(
        *patched_pod(&advice),
        json!({ "containers": [{ "name": "nginx", "lifecycle": hook }] })
    );
    // 0.717 to the ninth power is 0.05.
    assert_eq!((advice.clean_trials, (advice.rules_out.unwrap() * 1e3).round()), (9, 283.0));
    assert!(advice.to_string().contains("more than 29%"), "{advice}");
}

#[test]
fn margin_grows_with_measured_spread() {
    let get_sleep = |deletion_millis, update_millis| {
        let outcome = create_pod_dropped_after(deletion_millis, update_millis);
        advise(NGINX, json!({}), outcome).pre_stop.duration().as_secs()
    };
    assert_eq!([get_sleep(3900, 3900), get_sleep(100, 3900)], [5, 8]);
}

#[test]
fn runs_that_miss_the_rate_limit_do_not_lower_the_sleep_below_lint() {
    let given = json!({ "cluster": { "minSyncPeriod": "20s" } });
    let advice = advise(NGINX, given.clone(), create_pod_dropped_after(50, 60));
    let finding = lint::check(&cell(NGINX, given).unwrap()).remove(0);
    for remedy in [advice.remedy, finding.remedy] {
        assert!(
            remedy.as_ref().unwrap().to_string().starts_with("Sleep 22s in preStop"),
            "{remedy:?}"
        );
    }
}

#[test]
fn serving_time_after_the_signal_shortens_the_sleep_unless_requests_fail_in_it() {
    assert_eq!(advise(NGINX, json!({}), pod(2000, 2000)).conclusion, safe(1, 30));
    let rejecting = |cell: &Cell| {
        let mut experiment = pod(2000, 2000)(cell);
        experiment.shutdowns[0].first_failure = Some(cell.server.pre_stop.span());
        experiment
    };
    assert_eq!(advise(NGINX, json!({}), rejecting).conclusion, safe(3, 30));
}

#[test]
fn single_replica_gets_a_sleep_longer_than_its_replacement_takes() {
    let single = NGINX.replace("replicas: 2", "replicas: 1");
    let advice = advise(&single, json!({}), create_pod_dropped_after(4000, 100));
    assert_eq!(advice.conclusion, safe(6, 30));
    assert!(advice.to_string().contains("another replica is safer"), "{advice}");
}

#[test]
fn a_patch_lowers_nothing() {
    let generous = nginx_with("lifecycle: { preStop: { sleep: { seconds: 15 } } }");
    let advice = advise(&generous, json!({}), pod(0, 10));
    assert_eq!((advice.conclusion, advice.patch), (safe(15, 30), None));

    let lowered = json!({ "server": { "preStop": "0s", "grace": "10s" } });
    assert_eq!(advise(&generous, lowered, pod(0, 10)).patch, None);

    let slow = advise(&generous, json!({}), pod(0, 14_500));
    assert_eq!(*patched_pod(&slow), json!({ "terminationGracePeriodSeconds": 31 }));
}

#[test]
fn a_late_proxy_needs_a_longer_sleep_and_covers_the_way_in() {
    let exposed = format!("{NGINX}  type: LoadBalancer\n");
    let direct = advise(&exposed, json!({}), pod(0, 10)).to_string();
    assert!(direct.contains("in-cluster callers only"), "{direct}");

    let late = json!({ "clients": { "via": "proxy", "deregistrationDelay": "30s" } });
    let advice = advise(&exposed, late, pod(0, 10));
    assert_eq!(advice.conclusion, safe(32, 34));
    assert_eq!(patched_pod(&advice)["terminationGracePeriodSeconds"], 34);
    assert!(!advice.to_string().contains("in-cluster callers only"));
}

#[test]
fn a_shell_that_ignores_sigterm_is_named_and_gets_no_sleep() {
    let advice = advise(NGINX, json!({}), pod(NEVER, NEVER));
    assert_eq!(
        (&advice.conclusion, advice.reaction, &advice.patch),
        (&safe(0, 30), Some(Reaction::Ignores), &None)
    );
    assert!(advice.to_string().contains("PID 1 is the shell `sh`"), "{advice}");
}

#[test]
fn one_keep_alive_failure_is_unsafe_even_if_later_runs_would_be_clean() {
    let outcome = |cell: &Cell| {
        let mut experiment = pod(0, 10)(cell);
        if cell.name.ends_with("as-written") {
            experiment.problems.push(create_problem(cell, Action::CloseKeepAliveConnections));
        }
        experiment
    };
    let advice = advise(NGINX, json!({}), outcome);
    assert_eq!(advice.conclusion, Conclusion::NoSleepHelps(Action::CloseKeepAliveConnections));
    let text = advice.to_string();
    assert!(text.contains("Connection: close") && text.contains("Sleep 3s"), "{text}");
    assert_eq!((advice.obstacles.len(), advice.clean_trials), (1, 9));
    assert!(text.contains("new connections only"), "{text}");
}

#[test]
fn unannounced_close_is_unsafe_though_no_request_crossed_it() {
    for protocol in ["http1", "h2c", "grpc"] {
        let outcome = |cell: &Cell| {
            let mut experiment = pod(0, 10)(cell);
            experiment.shutdowns[0].held = cell.clients.connections > 0;
            experiment
        };
        let advice = advise(NGINX, json!({ "clients": { "protocol": protocol } }), outcome);
        assert_eq!(advice.conclusion, Conclusion::NoSleepHelps(Action::CloseKeepAliveConnections));
        assert_eq!((advice.patch.is_some(), advice.clean_trials), (true, 9));
    }
}

#[test]
fn unexplained_failures_at_a_sufficient_sleep_are_unsafe() {
    let outcome = |cell: &Cell| Experiment {
        problems: vec![create_problem(cell, Action::InspectRequest)],
        ..pod(0, 10)(cell)
    };
    let advice = advise(NGINX, json!({}), outcome);
    let expected = Conclusion::NoSleepHelps(Action::InspectRequest);
    assert_eq!((advice.conclusion, advice.experiments.len()), (expected, 2));
}

#[test]
fn settings_that_defeat_any_sleep_get_no_patch() {
    for (manifests, action) in [
        (format!("{NGINX}  publishNotReadyAddresses: true\n"), Action::UnpublishNotReadyAddresses),
        (nginx_with("lifecycle: { preStop: { httpGet: { port: 80 } } }"), Action::DelayHook),
        (nginx_with("lifecycle: { preStop: { exec: { command: [sleep 5] } } }"), Action::FixHook),
    ] {
        let advice = advise(&manifests, json!({}), pod(0, 10));
        assert_eq!((advice.conclusion, advice.patch), (Conclusion::NoSleepHelps(action), None));
    }
}

#[test]
fn confirming_runs_use_the_settings_of_production() {
    let generous = nginx_with("lifecycle: { preStop: { sleep: { seconds: 15 } } }");
    let experiments = advise(&generous, json!({}), pod(0, 10)).experiments;
    let expected = (Period::seconds(15), Period::seconds(30));
    assert!(
        experiments.iter().all(|experiment| (experiment.pre_stop, experiment.grace) == expected)
    );

    let long_grace = json!({ "server": { "grace": "10min" } });
    let conclusion = advise(NGINX, long_grace, pod(NEVER, NEVER)).conclusion;
    assert!(matches!(conclusion, Conclusion::Inconclusive(_)), "{conclusion:?}");
}

#[test]
fn replacement_for_a_network_hook_covers_the_time_that_the_hook_took() {
    let blocking_hook = |cell: &Cell| {
        let mut experiment = pod(6000, 6000)(cell);
        experiment.shutdowns[0].signalled = Some(Span::seconds(6));
        experiment.shutdowns[0].dropped = Some(Span::millis(6400));
        experiment
    };
    let manifests = nginx_with("lifecycle: { preStop: { httpGet: { port: 80 } } }");
    let text = advise(&manifests, json!({}), blocking_hook).to_string();
    assert!(text.contains("sleep: { seconds: 8 }"), "{text}");
}

#[test]
fn failure_of_the_added_sleep_is_not_blamed_on_the_users_hook() {
    let outcome = |cell: &Cell| {
        let mut experiment = pod(0, 10)(cell);
        if !cell.name.ends_with("as-written") {
            experiment.problems = vec![create_problem(cell, Action::FixHook)];
        }
        experiment
    };
    let manifests = nginx_with("lifecycle: { preStop: { exec: { command: [/app, drain] } } }");
    let advice = advise(&manifests, json!({}), outcome);
    assert_eq!(advice.conclusion, Conclusion::NoSleepHelps(Action::DelayHook));
    assert!(advice.to_string().contains("The lab put a sleep before"), "{advice}");
}

#[test]
fn failed_hook_is_not_given_a_longer_sleep() {
    let manifests = nginx_with("lifecycle: { preStop: { exec: { command: [sh, -c, sleep 5] } } }");
    let advice = advise(&manifests, json!({}), |_| recorded("failed-hook"));
    assert_eq!(
        (&advice.conclusion, &advice.patch),
        (&Conclusion::NoSleepHelps(Action::FixHook), &None)
    );
    assert!(advice.to_string().contains("preStop: { sleep: { seconds: 5 } }"), "{advice}");
}

#[test]
fn missing_evidence_gives_no_advice() {
    let unseen =
        |cell: &Cell| Experiment { shutdowns: vec![Shutdown::default()], ..pod(0, 10)(cell) };
    let void =
        |cell: &Cell| Experiment { doubt: Some("events were lost".into()), ..pod(0, 10)(cell) };
    for advice in [advise(NGINX, json!({}), unseen), advise(NGINX, json!({}), void)] {
        assert!(matches!(advice.conclusion, Conclusion::Inconclusive(_)) && advice.patch.is_none());
    }
}

fn recorded(name: &str) -> Experiment {
    let path = format!("{}/tests/own/records/{name}.jsonl.zst", env!("CARGO_MANIFEST_DIR"));
    Experiment::read(&judge_record(File::open(&path).unwrap(), path).unwrap()).unwrap()
}

/// This record has the SIGKILL that the kernel sends to an exiting PID 1 with several threads.
#[test]
fn a_process_that_exits_by_itself_was_not_killed() {
    let [shutdown] = &recorded("node-exits").shutdowns[..] else { panic!("not one shutdown") };
    assert!(shutdown.exited.is_some() && shutdown.killed.is_none(), "{shutdown:?}");
}

/// Two grpc-go servers with a preStop sleep of 2 s, of which one calls `GracefulStop` on SIGTERM.
#[test]
fn real_records_tell_a_graceful_stop_from_an_exit() {
    let [abrupt, graceful] = ["grpc-go-abrupt", "grpc-go-graceful"].map(recorded);
    assert_eq!((abrupt.count_failures(), graceful.count_failures()), (2, 0));
    assert!(abrupt.problems[0].remedy.to_string().contains("GOAWAY"), "{abrupt:?}");
    let held = |it: &Experiment| it.shutdowns.iter().any(|it| it.held);
    assert_eq!((held(&abrupt), held(&graceful)), (true, false));
    let margins = [&abrupt, &graceful].map(|it| it.get_least_margin().unwrap().as_millis().round());
    assert_eq!((margins, graceful.shutdowns.len()), ([1034.0, 1964.0], 3));
}
