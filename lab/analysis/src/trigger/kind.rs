//! The kinds of trigger, and the recipe of each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Recipe, app_stall, authorization_policy, cannot_serve, cpu_throttle, crash, freeze_process,
    idle, link_fault, liveness_restart, mesh_restart, node_drain, node_loss, peer_gone,
    pod_deletion, rolling_update, rollout, scale_in, scale_out,
};

/// The triggers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerKind {
    /// Delete one replica.
    PodDeletion,
    /// Replace all replicas, as a new version would.
    RollingUpdate,
    /// Cordon a replica's node, and evict the replicas on it.
    NodeDrain,
    /// Remove one replica.
    ScaleIn,
    /// Add one replica.
    ScaleOut,
    /// Kill one replica's process.
    Crash,
    /// Have one replica fail its liveness probe.
    LivenessRestart,
    /// Stop Redis; or stop one kube-proxy, and delete a replica meanwhile.
    FreezeProcess,
    /// Answer the peers' segments with a reset.
    Rst,
    /// Drop the peers' packets, both ways.
    Blackhole,
    /// Remove Redis without a word to its clients.
    PeerGoneWithoutClose,
    /// Block one replica, probes included.
    AppStall,
    /// Begin a rolling update while Redis is down.
    Rollout,
    /// Starve one replica of CPU time.
    CpuThrottle,
    /// Have one replica say that it cannot serve.
    CannotServe,
    /// Have the clients send nothing, and keep their connections.
    Idle,
    /// Do nothing, and watch the clients' traffic.
    Steady,
    /// Silence one node's kubelet and replicas.
    NodeLoss,
    /// Have the mesh deny a service account.
    AuthorizationPolicy,
    /// Restart a part of the mesh.
    MeshRestart,
}

impl TriggerKind {
    pub(super) fn recipe(self) -> Recipe {
        match self {
            Self::PodDeletion => pod_deletion::RECIPE,
            Self::RollingUpdate => rolling_update::RECIPE,
            Self::NodeDrain => node_drain::RECIPE,
            Self::ScaleIn => scale_in::RECIPE,
            Self::ScaleOut => scale_out::RECIPE,
            Self::Crash => crash::RECIPE,
            Self::LivenessRestart => liveness_restart::RECIPE,
            Self::FreezeProcess => freeze_process::RECIPE,
            Self::Rst => link_fault::RESET,
            Self::Blackhole => link_fault::BLACKHOLE,
            Self::PeerGoneWithoutClose => peer_gone::RECIPE,
            Self::AppStall => app_stall::RECIPE,
            Self::Rollout => rollout::RECIPE,
            Self::CpuThrottle => cpu_throttle::RECIPE,
            Self::CannotServe => cannot_serve::RECIPE,
            Self::Idle => idle::RECIPE,
            Self::Steady => idle::STEADY,
            Self::NodeLoss => node_loss::RECIPE,
            Self::AuthorizationPolicy => authorization_policy::RECIPE,
            Self::MeshRestart => mesh_restart::RECIPE,
        }
    }
}
