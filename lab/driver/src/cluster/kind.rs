//! Tells kind what cluster to make, and runs it.

use std::{env, io, iter};

use lab_image::node::AtPath;
use lab_image::node::process::run_listening;
use lab_model::{ClusterSettings, Period};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::resources::StateFiles;
use super::{ClusterError, Tools};
use crate::atomic_file;
use crate::host::{Engine, Home};

pub(super) const POD_RANGE: &str = "10.244.0.0/16";
pub(super) const SERVICE_RANGE: &str = "10.96.0.0/16";

/// What kind says once the control plane runs, and before the workers join.
const AFTER_CONTROL_PLANE: &str = "Installing CNI";

/// Runs `kind create cluster`. Dropping the future kills kind and its `docker` clients.
///
/// `awaiting_api` is cancelled as soon as the API server has kubeadm's objects.
pub(super) async fn create(
    home: &Home,
    engine: &Engine,
    tools: &Tools,
    settings: &ClusterSettings,
    awaiting_api: &CancellationToken,
) -> Result<(), ClusterError> {
    let client_path = engine.client_path();
    if !client_path.iter().any(|folder| folder.join("docker").is_file()) {
        return Err(ClusterError::NoDockerClient);
    }
    let state = StateFiles::of(home);
    let config_file = state.folder.join("kind.json");
    atomic_file::write(&config_file, config(settings).to_string()).at(&config_file)?;

    let mut kind = Command::new(&tools.kind);
    // kind would copy proxy settings into the nodes, from the environment and from ~/.docker.
    kind.env_clear().env("HOME", &state.folder);
    kind.env("PATH", env::join_paths(client_path).map_err(io::Error::other).at(home.cache())?);
    kind.env("DOCKER_HOST", engine.docker_host()).env("KIND_EXPERIMENTAL_PROVIDER", "docker");
    kind.env("KIND_EXPERIMENTAL_DOCKER_NETWORK", home.name());
    kind.args(["create", "cluster", "--retain", "--name", &home.name()]);
    kind.args(["--image", &tools.image.wrapped]).arg("--config").arg(config_file);
    kind.arg("--kubeconfig").arg(state.kubeconfig);
    let listener = |line: &str| {
        if line.contains(AFTER_CONTROL_PLANE) {
            awaiting_api.cancel()
        }
    };
    run_listening(&mut kind, listener).await.map_err(ClusterError::Kind)?;
    awaiting_api.cancel();
    Ok(())
}

fn config(settings: &ClusterSettings) -> Value {
    let roles =
        iter::once("control-plane").chain(iter::repeat_n("worker", settings.workers.into()));
    json!({
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "nodes": roles.map(|role| json!({ "role": role })).collect::<Vec<_>>(),
        "networking": {
            "kubeProxyMode": settings.mode.to_string(),
            "podSubnet": POD_RANGE,
            "serviceSubnet": SERVICE_RANGE,
        },
        "kubeadmConfigPatches": kubeadm_patches(settings).map(|patch| patch.to_string()),
    })
}

/// kind picks kubeadm's API by the Kubernetes version, and skips a patch written for the other.
/// A lone control plane has no leader to elect, and elliptic keys take no time to generate.
fn kubeadm_patches(settings: &ClusterSettings) -> [Value; 4] {
    let go_duration = |period: Period| format!("{}ns", period.span().0);
    let sync = json!({
        "minSyncPeriod": go_duration(settings.min_sync_period),
        "syncPeriod": go_duration(settings.sync_period),
    });
    let scheduler = [("leader-elect", "false".to_owned())];
    let mut controllers = scheduler.to_vec();
    let mut kubelet = json!({ "kind": "KubeletConfiguration", "failCgroupV1": false });
    if let Some(grace) = settings.node_grace {
        controllers.push(("node-monitor-grace-period", go_duration(grace)));
        controllers.push(("node-monitor-period", "1s".into()));
        // kubelet renews its lease four times in this long.
        kubelet["nodeLeaseDurationSeconds"] = grace.duration().as_secs().into();
    }
    let v3 = |flags: &[(&str, String)]| json!({ "extraArgs": Value::from_iter(flags.to_vec()) });
    let v4 = |flags: &[(&str, String)]| {
        let flags = flags.iter().map(|(name, value)| json!({ "name": name, "value": value }));
        json!({ "extraArgs": Value::from_iter(flags) })
    };
    [
        json!({
            "kind": "ClusterConfiguration",
            "apiVersion": "kubeadm.k8s.io/v1beta3",
            "controllerManager": v3(&controllers),
            "scheduler": v3(&scheduler),
            "featureGates": { "PublicKeysECDSA": true },
        }),
        json!({
            "kind": "ClusterConfiguration",
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "controllerManager": v4(&controllers),
            "scheduler": v4(&scheduler),
            "encryptionAlgorithm": "ECDSA-P256",
        }),
        kubelet,
        json!({ "kind": "KubeProxyConfiguration", "iptables": sync, "nftables": sync, "ipvs": sync }),
    ]
}
