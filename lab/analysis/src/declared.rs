//! The settings that lint and remedies refer to, as a cell and its manifests declare them.

use lab_model::{Period, Protocol, Stack};
use serde::{Deserialize, Serialize};

use crate::Cell;

/// What a remedy needs to know of the workload, its Service and its callers. It is recorded, so it
/// holds no text from the manifests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeclaredSettings {
    /// The preStop hook of the container that serves.
    pub hook: Hook,
    /// `terminationGracePeriodSeconds`.
    pub grace: Period,
    /// The kind of the serving container's readiness probe.
    pub readiness: ReadinessKind,
    /// That probe's `periodSeconds`.
    pub readiness_period: Period,
    /// That probe's `failureThreshold`.
    pub readiness_threshold: u32,
    /// The replica count in production, which may exceed that of the run.
    pub replicas: u32,
    /// How an update replaces the pods.
    pub strategy: UpdateStrategy,
    /// Whether a PodDisruptionBudget selects the pods.
    pub has_disruption_budget: bool,
    /// The Service's `publishNotReadyAddresses`.
    pub publishes_not_ready_addresses: bool,
    /// kube-proxy's `minSyncPeriod`.
    pub min_sync_period: Period,
    /// `clients.deregistrationDelay`.
    pub deregistration_delay: Period,
    /// `clients.protocol`.
    pub protocol: Protocol,
    /// `clients.idleTimeout`.
    pub client_idle_timeout: Option<Period>,
    /// `clients.keepalive`.
    pub client_keepalive: Option<Period>,
}

/// A preStop hook, as far as it can be read without running it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// Its handler.
    pub kind: HookKind,
    /// The sleep that comes before any command that could stop the server.
    pub sleep: Period,
    /// All its sleeps together: a lower bound of its duration.
    pub total_sleep: Period,
    /// Whether it also does something of unknown duration and effect.
    pub has_unknown_step: bool,
    /// Whether it does anything but sleep.
    pub has_other_command: bool,
}

/// The handler of a preStop hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    /// The `sleep` action, which kubelet runs itself, or no hook.
    #[default]
    Sleep,
    /// `exec`, which needs its programs in the image.
    Exec,
    /// `exec` with arguments that are split wrongly, so that it fails in any image.
    Malformed,
    /// `httpGet` or `tcpSocket`.
    Network,
}

/// What a readiness probe checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadinessKind {
    /// The record does not say.
    #[default]
    Unknown,
    /// There is no probe.
    Absent,
    /// `tcpSocket`: only that a port is open.
    Tcp,
    /// `httpGet`, `grpc` or `exec`: the application's own answer.
    Application,
}

/// How an update replaces a workload's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpdateStrategy {
    /// The record does not say.
    #[default]
    Unknown,
    /// A Deployment's `RollingUpdate`.
    Rolling {
        /// As a number of pods, resolved as the Deployment controller does.
        max_unavailable: u32,
    },
    /// A Deployment's `Recreate`.
    Recreate,
    /// A StatefulSet or DaemonSet, which creates a pod only once its predecessor is gone.
    InPlace,
}

impl From<&Cell> for DeclaredSettings {
    fn from(cell: &Cell) -> Self {
        let Cell { server, clients, .. } = cell;
        let is_built_in = server.manifests.is_empty();
        let from_cell = Self {
            hook: Hook { sleep: server.pre_stop, total_sleep: server.pre_stop, ..Hook::default() },
            grace: server.grace,
            readiness: if is_built_in {
                ReadinessKind::Application
            } else {
                ReadinessKind::Unknown
            },
            readiness_period: server.readiness_probe.period,
            readiness_threshold: server.readiness_probe.threshold,
            replicas: server.replicas.into(),
            min_sync_period: cell.cluster.with_proxy_defaults().min_sync_period,
            deregistration_delay: clients.deregistration_delay,
            protocol: if server.stack == Stack::Grpc { Protocol::Grpc } else { clients.protocol },
            client_idle_timeout: clients.idle_timeout,
            client_keepalive: clients.keepalive,
            ..Self::default()
        };
        cell.app.as_ref().map_or(from_cell, |app| app.complete_settings(from_cell, server))
    }
}
