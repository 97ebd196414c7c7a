//! What a search came to.

use lab_model::{ClusterSettings, Period, ServerSettings, Via};
use serde::Serialize;
use serde_json::Value;

use super::{Experiment, Problem, Search};
use crate::remedy::{Action, Reaction, Remedy};

/// How sure the bound on the failure rate is.
pub(super) const CONFIDENCE: f64 = 0.95;

/// The outcome of a search. As JSON, this is what `--json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Advice {
    /// The workload, as `KIND/NAME`.
    pub workload: String,
    /// What was found.
    pub conclusion: Conclusion,
    /// What no sleep or grace period solves.
    pub obstacles: Vec<Problem>,
    /// The sleep and grace period of the patch, with their reason, as `lab explain` words them.
    pub remedy: Option<Remedy>,
    /// What its first process does on its stop signal.
    pub reaction: Option<Reaction>,
    /// A strategic merge patch, unless the manifests need none or none would help.
    pub patch: Option<Value>,
    /// The preStop sleep, with the patch applied.
    pub pre_stop: Period,
    /// The grace period, likewise.
    pub grace: Period,
    /// The runs with the advised settings. No request failed in them.
    pub clean_trials: usize,
    /// The share of trials with a failed request that those rule out, with 95% confidence.
    pub rules_out: Option<f64>,
    /// The cluster on which that holds.
    pub cluster: ClusterSettings,
    /// Whether that is one which the lab did not make. Then its nodes are those that were measured.
    pub existing_cluster: bool,
    /// How late the proxy was, if there was one.
    pub deregistration_delay: Option<Period>,
    /// How many connections each client kept.
    pub connections: u16,
    /// The ways in from outside the cluster, if no proxy stood in for them.
    pub unmeasured: Vec<String>,
    /// The evidence.
    pub experiments: Vec<Experiment>,
}

/// What was found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// No request failed with these settings, and none came close to it.
    Safe {
        /// The preStop sleep.
        pre_stop: Period,
        /// The grace period.
        grace: Period,
    },
    /// Requests fail, and a sleep is not the remedy.
    NoSleepHelps(Action),
    /// The evidence has this gap.
    Inconclusive(String),
}

impl Search {
    pub(super) fn advice(&self, conclusion: Conclusion) -> Advice {
        let cell = self.base();
        let (settings, shutdowns, obstacles) =
            (self.get_settings(), self.list_shutdowns(), self.list_obstacles());
        // New connections need their sleep whatever else is wrong.
        let has_sleep =
            self.tried.iter().all(|experiment| experiment.find_missing_evidence().is_none())
                && !matches!(conclusion, Conclusion::Inconclusive(_))
                && !obstacles.iter().any(|problem| problem.remedy.action.precedes_sleep());
        let advised = if has_sleep { self.compute_advised_settings() } else { cell.server.clone() };
        let ServerSettings { pre_stop, grace, .. } = advised;
        let is_confirmed = self.find_unconfirmed_cell().is_none();
        let confirmations = self.list_confirmations().filter(|_| has_sleep && is_confirmed);
        let clean_trials = confirmations.map(|experiment| experiment.runs).sum();
        let has_proxy = cell.clients.via == Via::Proxy;
        let app = cell.app.as_deref();
        let is_raised = advised != cell.server;
        Advice {
            workload: app.map(|it| it.server.to_string()).unwrap_or_default(),
            conclusion,
            obstacles,
            remedy: is_raised
                .then(|| Remedy::new(Action::RaiseSleep, settings).with_shutdowns(shutdowns)),
            reaction: self.get_reaction(),
            patch: app
                .filter(|_| has_sleep)
                .and_then(|app| app.patch(&app.raise_to_written(advised))),
            pre_stop,
            grace,
            clean_trials,
            rules_out: (clean_trials > 0)
                .then(|| 1.0 - (1.0 - CONFIDENCE).powf((clean_trials as f64).recip())),
            cluster: cell.cluster.clone(),
            existing_cluster: self.is_on_existing_cluster,
            deregistration_delay: has_proxy.then_some(cell.clients.deregistration_delay),
            connections: cell.clients.connections,
            unmeasured: app
                .filter(|_| !has_proxy)
                .map(|it| it.entrances.clone())
                .unwrap_or_default(),
            experiments: self.tried.clone(),
        }
    }
}

impl Advice {
    /// The patch, as YAML.
    pub fn patch_yaml(&self) -> Option<String> {
        Some(serde_saphyr::to_string(self.patch.as_ref()?).expect("a patch is plain data"))
    }
}
