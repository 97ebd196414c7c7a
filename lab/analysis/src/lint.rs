//! What a cell's shutdown and probe settings promise, without running it. No decision reads this.

mod own;

use std::fmt;

use lab_model::{Health, ServerSettings, Span, Stack, Stages};
use serde::Serialize;

use crate::{Cell, band::Offset, predict::formula, remedy::Remedy};

/// One rule, applied to one cell.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// The rule's name.
    pub rule: &'static str,
    /// What became of it.
    #[serde(rename = "result")]
    pub verdict: Verdict,
    /// Its terms with their values, and what a violation leads to.
    pub why: String,
    /// What to change, for a rule on manifests that does not hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
}

/// What became of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The settings keep it.
    Holds,
    /// They break it.
    Fails,
    /// They keep it only because something never happens.
    Unbounded,
    /// They do not settle it.
    Depends,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Applies every rule to the manifests, or to the HTTP server's declaration. gRPC has no findings.
pub fn check(cell: &Cell) -> Vec<Finding> {
    let server = &cell.server;
    if !server.manifests.is_empty() {
        return cell.app.as_ref().map(|app| own::check(cell, app)).unwrap_or_default();
    }
    if server.stack != Stack::Http {
        return Vec::new();
    }
    let propagation =
        cell.estimate_worst_propagation().hi + cell.clients.deregistration_delay.span();
    vec![
        serves_until_dropped(server, propagation),
        dropped_before_restart(server, propagation),
        shutdown_fits_grace(server),
        deadlines_nest(server),
    ]
}

fn finding(rule: &'static str, kept: bool, terms: String, otherwise: &str) -> Finding {
    if kept {
        Finding { rule, verdict: Verdict::Holds, why: terms, remedy: None }
    } else {
        Finding {
            rule,
            verdict: Verdict::Fails,
            why: format!("{terms}, so {otherwise}"),
            remedy: None,
        }
    }
}

fn serves_until_dropped(server: &ServerSettings, propagation: Span) -> Finding {
    let intake = formula::intake(server);
    let terms = format!(
        "preStop and the shutdown hold last {}, and a node may take {} to drop the pod",
        Offset(intake),
        Offset(propagation)
    );
    let otherwise = "new connections can reach a closed listener";
    finding("serves-until-dropped", intake >= propagation, terms, otherwise)
}

fn dropped_before_restart(server: &ServerSettings, propagation: Span) -> Finding {
    let rule = "dropped-before-restart";
    let unsettled = |verdict, why: &str| Finding { rule, verdict, why: why.into(), remedy: None };
    let Some(unready) = latched(server, Health::Readiness) else {
        return unsettled(Verdict::Depends, "no check controls readiness");
    };
    let Some(dead) = latched(server, Health::Liveness) else {
        return unsettled(Verdict::Depends, "no check controls liveness");
    };
    let Some(probe) = &server.liveness_probe else {
        return unsettled(Verdict::Unbounded, "with no liveness probe, no restart ever comes");
    };
    let dropped = unready + formula::kubelet(&server.readiness_probe).hi + propagation;
    let stopped = dead + formula::kubelet(probe).hi + server.pre_stop.span();
    let terms = format!(
        "a failing pod is dropped within {}, and told to stop within {}",
        Offset(dropped),
        Offset(stopped)
    );
    finding(rule, dropped <= stopped, terms, "traffic still goes to a container being killed")
}

fn shutdown_fits_grace(server: &ServerSettings) -> Finding {
    let needed = server.pre_stop.span() + shutdown_time(server);
    let terms = format!(
        "preStop and the shutdown may take {}, and the grace period is {}",
        Offset(needed),
        Offset(server.grace.span())
    );
    let otherwise = "SIGKILL can cut work in progress";
    finding("shutdown-fits-grace", needed <= server.grace.span(), terms, otherwise)
}

fn deadlines_nest(server: &ServerSettings) -> Finding {
    let window = server.declaration.cooperative_window.span();
    let shutdown = shutdown_time(server);
    let left = server.grace.span() - server.pre_stop.span();
    let terms = format!(
        "the cooperative window is {}, the shutdown {}, and the grace period after preStop {}",
        Offset(window),
        Offset(shutdown),
        Offset(left)
    );
    let otherwise = "handlers or the drain can be cut short: each must be shorter than the next";
    finding("deadlines-nest", window < shutdown && shutdown < left, terms, otherwise)
}

fn shutdown_time(server: &ServerSettings) -> Span {
    let Stages {
        stop_intake,
        drain,
        close_transports,
        stop_poller,
        close_dependencies,
        close_health,
    } = server.declaration.stages;
    [stop_intake, drain, close_transports, stop_poller, close_dependencies, close_health]
        .iter()
        .fold(server.shutdown_hold.span(), |sum, cap| sum + cap.span())
}

/// The longest until an answer fails, if a check controls it. Couplings do not count.
fn latched(server: &ServerSettings, health: Health) -> Option<Span> {
    let declaration = &server.declaration;
    let gated = [
        declaration.flag,
        declaration.redis.as_ref().and_then(|redis| redis.gates),
        declaration.watchdog.as_ref().map(|_| Health::Liveness),
    ];
    let latch = formula::latch(formula::latch_of(declaration, health), &declaration.poll);
    gated.contains(&Some(health)).then(|| latch.hi + declaration.poll.timeout.span())
}
