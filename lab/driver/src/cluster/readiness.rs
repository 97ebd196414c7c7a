//! Takes a cluster from kind's last step to the point where it can be measured.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::ClusterError;

const SYSTEM: &str = "kube-system";
const PROXY: &str = "kube-proxy";
const PATIENCE: Duration = Duration::from_secs(180);

/// Gives kube-proxy its CPU request, for which kubeadm has no setting.
pub(super) async fn reserve_cpu_for_proxy(
    control_plane: &super::Node,
    millicores: u16,
) -> Result<(), ClusterError> {
    if millicores == 0 {
        return Ok(());
    }
    let cpu = format!("{millicores}m");
    let container = json!({ "name": PROXY, "resources": { "requests": { "cpu": cpu } } });
    let patch = json!({ "spec": {
        "updateStrategy": { "rollingUpdate": { "maxUnavailable": "100%" } },
        "template": { "spec": { "containers": [container] } },
    }})
    .to_string();
    let kubectl = ["kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf", "--namespace", SYSTEM];
    let patching = ["patch", "daemonset", PROXY, "--patch", &patch];
    control_plane.run(&[kubectl, patching].concat()).await.map(drop)
}

/// Waits until `nodes` nodes are Ready, and each runs a kube-proxy that has its CPU request.
pub(super) async fn wait_until_ready(
    client: &Client,
    nodes: usize,
    millicores: u16,
) -> Result<(), ClusterError> {
    let class = if millicores == 0 { "BestEffort" } else { "Burstable" };
    let proxies = watcher::Config::default().labels(&format!("k8s-app={PROXY}"));
    let pods = Api::namespaced(client.clone(), SYSTEM);
    tokio::try_join!(
        wait_for(nodes, "nodes", Api::all(client.clone()), watcher::Config::default(), is_ready),
        wait_for(nodes, "kube-proxy pods", pods, proxies, |pod| is_running_in(class, pod)),
    )?;
    Ok(())
}

pub(crate) fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn is_running_in(class: &str, pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    pod.metadata.deletion_timestamp.is_none()
        && status.qos_class.as_deref() == Some(class)
        && status.container_statuses.iter().flatten().any(|container| container.ready)
}

async fn wait_for<K>(
    wanted: usize,
    what: &str,
    api: Api<K>,
    selection: watcher::Config,
    ready: impl Fn(&K) -> bool,
) -> Result<(), ClusterError>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (seen, writer) = reflector::store();
    let count = || seen.state().iter().filter(|object| ready(object)).count();
    let mut events = pin!(watcher(api, selection).default_backoff().reflect(writer));
    let mut last_error = None;
    let watch = async {
        while count() < wanted {
            match events.next().await {
                // This precedes each attempt to list, and so proves no recovery.
                Some(Ok(watcher::Event::Init)) | None => {}
                Some(event) => last_error = event.err(),
            }
        }
    };
    let outcome = tokio::time::timeout(PATIENCE, watch).await;
    outcome.map_err(|_| match last_error {
        Some(error) => ClusterError::Watch { what: what.into(), source: Box::new(error) },
        None => ClusterError::NotReady {
            waited: PATIENCE,
            lacking: format!("only {} of {wanted} {what} are ready", count()),
        },
    })
}
