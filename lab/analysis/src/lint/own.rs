//! The rules for the user's own manifests. What the program does on SIGTERM only a run can tell.

use serde_json::Value;

use super::{Finding, Verdict};
use crate::{
    Cell, DeclaredSettings, HookKind, ReadinessKind, UpdateStrategy,
    band::Offset,
    manifests::{App, is_headless, is_shell, items, split_commands},
    predict::formula,
    remedy::{Action, Remedy, Requirement},
};

/// What a rule found: its verdict, its terms, and the action that would make it hold.
type Outcome = (Verdict, String, Option<Action>);

pub(super) fn check(cell: &Cell, app: &App) -> Vec<Finding> {
    let settings = DeclaredSettings::from(cell);
    // Such a Service lists unready pods on purpose, and balances no traffic.
    let is_for_peer_discovery = settings.publishes_not_ready_addresses && is_headless(&app.service);
    let outcomes = [
        ("serves-until-dropped", (!is_for_peer_discovery).then(|| check_serving_time(&settings))),
        ("hook-runs", check_hook(&settings)),
        ("shutdown-fits-grace", Some(check_grace(&settings))),
        ("ready-before-traffic", Some(check_readiness(app, &settings))),
        ("dropped-before-restart", check_probe_order(cell, &settings)),
        ("survives-one-loss", Some(check_replicas(&settings))),
        ("rollout-keeps-a-replica", check_strategy(&settings)),
        ("signal-reaches-server", check_command(app)),
    ];
    let findings = outcomes.into_iter().filter_map(|(rule, outcome)| {
        let (verdict, why, action) = outcome?;
        let remedy = action.map(|action| Remedy::new(action, settings));
        Some(Finding { rule, verdict, why, remedy })
    });
    findings.collect()
}

fn create_outcome(holds: bool, terms: String, consequence: &str, action: Action) -> Outcome {
    match holds {
        true => (Verdict::Holds, terms, None),
        false => (Verdict::Fails, format!("{terms}, so {consequence}"), Some(action)),
    }
}

fn check_serving_time(settings: &DeclaredSettings) -> Outcome {
    if settings.publishes_not_ready_addresses {
        let why =
            "the Service has `publishNotReadyAddresses`, so a terminating pod is never dropped";
        return (Verdict::Fails, why.into(), Some(Action::UnpublishNotReadyAddresses));
    }
    let (hook, needed) = (settings.hook, Requirement::compute(settings, &[]).sleep);
    let action = Some(match hook.kind {
        HookKind::Network => Action::DelayHook,
        HookKind::Malformed => Action::FixHook,
        HookKind::Sleep | HookKind::Exec => Action::RaiseSleep,
    });
    let needs = format!("callers need {}, with a margin, to drop the pod", Offset(needed.span()));
    let sleeps = format!("preStop sleeps {}, and {needs}", Offset(hook.sleep.span()));
    if settings.grace < needed {
        let why = format!("the grace period is {}, and {needs}", Offset(settings.grace.span()));
        (Verdict::Fails, why, action)
    } else if settings.replicas == 1 && settings.strategy == UpdateStrategy::InPlace {
        let why =
            "the only replica stops before its replacement starts, so no sleep covers the gap";
        (Verdict::Depends, why.into(), None)
    } else if settings.replicas == 1 {
        let why = "the only replica is needed until its replacement is Ready; `lab advise` measures how long that takes";
        (Verdict::Depends, why.into(), None)
    } else if hook.sleep >= needed {
        (Verdict::Holds, sleeps, None)
    } else if hook.has_unknown_step {
        let why = format!(
            "the length of the preStop hook cannot be read, and {needs}; `lab advise` measures the hook"
        );
        (Verdict::Depends, why, None)
    } else {
        (
            Verdict::Depends,
            format!("{sleeps}, so the server must go on serving after its stop signal"),
            action,
        )
    }
}

fn check_hook(settings: &DeclaredSettings) -> Option<Outcome> {
    match settings.hook.kind {
        HookKind::Sleep | HookKind::Network => None,
        HookKind::Malformed => {
            let why = "each argument must be a word of its own in `command`, and the script of `sh -c` one word";
            Some((Verdict::Fails, why.into(), Some(Action::FixHook)))
        }
        HookKind::Exec => {
            let why = "the preStop hook needs its programs in the image; a run measures whether it sleeps";
            let only_sleeps = !settings.hook.has_other_command;
            Some((Verdict::Depends, why.into(), only_sleeps.then_some(Action::FixHook)))
        }
    }
}

fn check_grace(settings: &DeclaredSettings) -> Outcome {
    let DeclaredSettings { hook, grace, .. } = *settings;
    let terms = format!(
        "preStop sleeps {}{}, and the grace period is {}",
        if hook.has_unknown_step { "at least " } else { "" },
        Offset(hook.total_sleep.span()),
        Offset(grace.span())
    );
    if hook.has_unknown_step && hook.total_sleep < grace {
        return (
            Verdict::Depends,
            format!("{terms}; the rest of the hook has an unknown length"),
            None,
        );
    }
    let consequence = "the server has no time left to finish its work";
    create_outcome(hook.total_sleep < grace, terms, consequence, Action::RaiseGrace)
}

fn check_readiness(app: &App, settings: &DeclaredSettings) -> Outcome {
    let container = app.container();
    let mut handlers =
        ["httpGet", "tcpSocket"].into_iter().map(|key| &container["readinessProbe"][key]);
    // kubelet reads a name that is a number as that number.
    let port_name = handlers
        .find_map(|handler| handler["port"].as_str())
        .filter(|name| name.parse::<u16>().is_err());
    if let Some(name) =
        port_name.filter(|&name| items(&container["ports"]).iter().all(|port| port["name"] != name))
    {
        let why = format!(
            "the readiness probe uses the port {name:?}, which the container does not declare, so it never passes"
        );
        return (Verdict::Fails, why, None);
    }
    let is_probed = settings.readiness != ReadinessKind::Absent;
    let terms = format!("the container has {} readiness probe", if is_probed { "a" } else { "no" });
    create_outcome(
        is_probed,
        terms,
        "a new pod gets traffic before it listens",
        Action::ProbeServingPort,
    )
}

/// A pod that fails both probes serves nobody, so only a liveness probe that is the quicker one
/// can matter, and only if it fails on a pod that still serves.
fn check_probe_order(cell: &Cell, settings: &DeclaredSettings) -> Option<Outcome> {
    let liveness_probe = cell.server.liveness_probe.as_ref();
    let liveness_probe = liveness_probe.filter(|_| settings.readiness != ReadinessKind::Absent)?;
    let unready = formula::kubelet(&cell.server.readiness_probe).hi;
    let stopped = formula::kubelet(liveness_probe).hi + settings.hook.sleep.span();
    let terms = format!(
        "a pod that fails both probes is unready within {}, and told to stop within {}",
        Offset(unready),
        Offset(stopped)
    );
    Some(match unready <= stopped {
        true => (Verdict::Holds, terms, None),
        false => (
            Verdict::Depends,
            format!("{terms}, so a restart cuts traffic if the pod can still serve"),
            Some(Action::FailReadinessBeforeRestart),
        ),
    })
}

fn check_replicas(settings: &DeclaredSettings) -> Outcome {
    let terms = format!("the number of replicas is {}", settings.replicas);
    let consequence = "a crash or a lost node leaves no ready pod";
    create_outcome(settings.replicas > 1, terms, consequence, Action::AddReplica)
}

fn check_strategy(settings: &DeclaredSettings) -> Option<Outcome> {
    let replicas = settings.replicas;
    let (unavailable, action) = match settings.strategy {
        UpdateStrategy::Rolling { max_unavailable } => {
            (max_unavailable, Action::LowerMaxUnavailable)
        }
        UpdateStrategy::Recreate => (replicas, Action::UseRollingUpdate),
        UpdateStrategy::InPlace | UpdateStrategy::Unknown => return None,
    };
    let terms = format!("the strategy lets {unavailable} of {replicas} replicas be down at once");
    Some(create_outcome(unavailable < replicas, terms, "an update leaves no ready pod", action))
}

fn check_command(app: &App) -> Option<Outcome> {
    let words = ["command", "args"].map(|key| app.container()[key].as_array());
    let words: Vec<_> = words.into_iter().flatten().flatten().filter_map(Value::as_str).collect();
    let mut commands = words.iter().flat_map(|script| script.lines()).flat_map(split_commands);
    // `exec 2>&1` only redirects.
    let has_exec = commands.any(|command| {
        let operand = command
            .trim_start()
            .strip_prefix("exec ")
            .and_then(|rest| rest.split_whitespace().next());
        operand.is_some_and(|operand| !operand.contains(['>', '<']))
    });
    let why = "the command is a shell with no `exec`, and a shell as PID 1 passes no SIGTERM on";
    (is_shell(words.first()?) && !has_exec).then(|| (Verdict::Depends, why.into(), None))
}
