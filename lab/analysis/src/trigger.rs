//! Triggers. Each turns a cell into a plan, and nothing else matches on their kind.

mod app_stall;
mod authorization_policy;
mod cannot_serve;
mod cpu_throttle;
mod crash;
mod dependency;
mod freeze_process;
mod idle;
mod kind;
mod link_fault;
mod liveness_restart;
mod mesh_restart;
mod needs;
mod node_drain;
mod node_loss;
mod peer_gone;
mod pod_deletion;
mod recipe;
mod rolling_update;
mod rollout;
mod scale_in;
mod scale_out;

use std::num::NonZeroU16;

use lab_model::{Period, Span, act::Act};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::recipe::Recipe;
pub use self::{
    kind::TriggerKind,
    mesh_restart::{Component, Restart},
};
use crate::{
    Cell, CellError, Plan, Scene,
    cell::{require, within},
};

const DEFAULT_HOLD: Period = Period::seconds(2);

/// What a run does to the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Trigger {
    /// Which trigger.
    pub kind: TriggerKind,
    /// How long the fault lasts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Period>,
    /// What it is aimed at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Aim>,
    /// From freezing kube-proxy to deleting the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead: Option<Period>,
    /// The CPU time that a throttled replica gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_max: Option<CpuMax>,
    /// Whether a replica that says it cannot serve answers all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serves: Option<bool>,
    /// The only TCP port that a link fault matches, at either end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<NonZeroU16>,
    /// The service account that a policy denies. The clients' is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The part of the mesh to restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<Component>,
    /// How to restart it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Restart>,
    /// The image to roll it to, as in `mesh.images`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// What a fault is aimed at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Aim {
    /// Every replica.
    Servers,
    /// One replica.
    Server,
    /// Redis.
    Redis,
    /// The first worker's kube-proxy.
    KubeProxy,
    /// A workload of the manifests, as `NAME` or `KIND/NAME`.
    #[serde(untagged)]
    Workload(String),
}

/// A CPU limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CpuMax {
    /// This much CPU time
    pub quota: Period,
    /// in each stretch of this length.
    pub period: Period,
}

/// How a fault shows to a health check, which decides how soon it is noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// The check fails at once.
    Loud,
    /// The dependency does not answer, so the check takes its timeout.
    Silent,
    /// The replica does not answer, so kubelet's probe takes its timeout.
    Hanging,
}

impl Trigger {
    /// How its fault shows to a health check.
    pub fn symptom(&self) -> Symptom {
        self.kind.recipe().symptom
    }

    /// The `target` that means the replicas: none, if it takes no word for them.
    pub(crate) fn aim_at_the_servers(&self) -> Option<Aim> {
        self.kind.recipe().server_target.cloned()
    }

    fn hold(&self) -> Period {
        self.hold.unwrap_or(DEFAULT_HOLD)
    }
}

impl Cell {
    /// Plans one run.
    pub fn plan(&self, scene: &Scene) -> Plan {
        let mut plan = (self.trigger.kind.recipe().plan)(self, scene);
        plan.restore.push(Act::ReplaceRestarted);
        plan
    }

    /// About how long one run takes, from rest to rest.
    pub fn run_estimate(&self) -> Span {
        let recipe = self.trigger.kind.recipe();
        let hold = if recipe.takes.contains(&"trigger.hold") {
            self.trigger.hold().span()
        } else {
            Span(0)
        };
        // The wait for the trigger's phase, and for a probe after the fault, are half a period each.
        let around = Span::seconds(2) + self.server.readiness_probe.period.span();
        around + hold + (recipe.lasts)(self).max(self.observation())
    }

    pub(crate) fn validate_trigger(&self) -> Result<(), CellError> {
        let Trigger {
            kind: _,
            hold,
            target,
            lead,
            cpu_max,
            serves,
            port,
            account,
            component,
            by,
            image,
        } = &self.trigger;
        let recipe = self.trigger.kind.recipe();
        for (key, is_given) in [
            ("trigger.hold", hold.is_some()),
            ("trigger.target", target.is_some()),
            ("trigger.lead", lead.is_some()),
            ("trigger.cpuMax", cpu_max.is_some()),
            ("trigger.serves", serves.is_some()),
            ("trigger.port", port.is_some()),
            ("trigger.account", account.is_some()),
            ("trigger.component", component.is_some()),
            ("trigger.by", by.is_some()),
            ("trigger.image", image.is_some()),
        ] {
            require(key, !is_given || recipe.takes.contains(&key), || {
                "means nothing to this kind of trigger".into()
            })?;
        }
        within("trigger.hold", self.trigger.hold(), Period::millis(1)..=Period::seconds(3600))?;
        (recipe.needs)(self)
    }
}
