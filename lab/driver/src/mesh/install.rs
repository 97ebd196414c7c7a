//! Installing a build of Istio, with istioctl and images that the nodes already have.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{Api, ResourceExt, api::ListParams};
use lab_image::node::{AtPath, process::run};
use lab_model::{MeshImage, MeshMode};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Build, MeshError, SYSTEM};
use crate::{
    atomic_file,
    cluster::Cluster,
    pod::{containers, is_fine, log_tail, waiting_reason},
};

const PATIENCE: &str = "300s";
const LOG_LINES: i64 = 40;
/// istio-cni and ztunnel may fail once or twice while what they need is starting.
const HOPELESS_RESTARTS: i32 = 3;

pub(crate) async fn install(cluster: &Cluster, build: &Build) -> Result<(), MeshError> {
    tracing::info!("loading Istio's images into the nodes");
    for image in build.images.values() {
        cluster.load(image).await?;
    }
    tracing::info!("installing Istio in {} mode", build.mode);
    let file = cluster.kubeconfig().with_file_name("istio.json");
    atomic_file::write(&file, operator(build).to_string()).at(&file)?;
    let mut istioctl = cluster.command(&build.istioctl);
    istioctl.args(["install", "--skip-confirmation", "--readiness-timeout", PATIENCE]);
    istioctl.arg("--filename").arg(file);

    let pods = Api::<Pod>::namespaced(cluster.kube(), SYSTEM);
    let why = tokio::select! {
        outcome = run(&mut istioctl) => match outcome {
            Ok(_) => return Ok(()),
            Err(error) => error.to_string(),
        },
        pod = first_hopeless(&pods) => format!("{pod} does not start"),
    };
    Err(MeshError::Install { why, evidence: evidence(&pods).await })
}

fn operator(build: &Build) -> Value {
    let image = |part| build.images.get(&part).map(|it| &it.reference);
    // The agent reads these keys.
    let access_log = json!({
        "start": "%START_TIME(%Y-%m-%dT%H:%M:%S.%9fZ)%",
        "millis": "%DURATION%",
        "cluster": "%UPSTREAM_CLUSTER%",
        "local": "%DOWNSTREAM_LOCAL_ADDRESS%",
        "caller": "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%",
        "backend": "%UPSTREAM_HOST%",
        "attempts": "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
        "status": "%RESPONSE_CODE%",
        "flags": "%RESPONSE_FLAGS%",
        "details": "%RESPONSE_CODE_DETAILS%",
    });
    let requests = |cpu: &str| json!({ "requests": { "cpu": cpu, "memory": "256Mi" } });
    let mut values = json!({
        "global": { "imagePullPolicy": "Never" },
        "meshConfig": {
            "accessLogFile": "/dev/stdout",
            "accessLogEncoding": "JSON",
            "accessLogFormat": access_log.to_string(),
        },
        "pilot": { "image": image(MeshImage::Pilot), "autoscaleEnabled": false, "resources": requests("500m") },
    });
    let (profile, own) = match build.mode {
        MeshMode::Sidecar => {
            let proxy = json!({ "image": image(MeshImage::Proxy) });
            let each = json!({
                // A stopping sidecar kills Envoy, and what that has not yet written is lost.
                "fileFlushInterval": "0.02s",
                // Else it asks the address of the clouds' metadata services where it is.
                "proxyMetadata": { "CLOUD_PLATFORM": "none" },
            });
            let global = json!({ "proxy": proxy, "proxy_init": proxy });
            ("minimal", json!({ "global": global, "meshConfig": { "defaultConfig": each } }))
        }
        // The requests leave room for a second ztunnel beside the control plane on two cores.
        MeshMode::Ambient => (
            "ambient",
            json!({
                "cni": { "image": image(MeshImage::Cni), "resources": requests("50m") },
                "ztunnel": {
                    "image": image(MeshImage::Ztunnel),
                    "imagePullPolicy": "Never",
                    "resources": requests("100m"),
                    // At that level it logs which backend each connection gets.
                    "logLevel": "info,access=debug",
                    "logAsJson": true,
                },
            }),
        ),
    };
    [&own, &build.values].into_iter().for_each(|more| json_patch::merge(&mut values, more));
    json!({
        "apiVersion": "install.istio.io/v1alpha1",
        "kind": "IstioOperator",
        "spec": {
            "profile": profile,
            "values": values,
        },
    })
}

/// istioctl itself would wait out its whole timeout.
async fn first_hopeless(pods: &Api<Pod>) -> String {
    let is_hopeless = |container: &ContainerStatus| {
        container.restart_count >= HOPELESS_RESTARTS
            || waiting_reason(container).is_some_and(|reason| reason.contains("Image"))
    };
    loop {
        sleep(Duration::from_secs(2)).await;
        let mut all = pods.list(&ListParams::default()).await.into_iter().flatten();
        if let Some(pod) = all.find(|pod| containers(pod).any(is_hopeless)) {
            return pod.name_any();
        }
    }
}

async fn evidence(pods: &Api<Pod>) -> String {
    let all: Vec<_> = pods.list(&ListParams::default()).await.into_iter().flatten().collect();
    let mut text = format!("{SYSTEM} has {} pods", all.len());

    let restarts = |pod: &Pod| containers(pod).map(|it| it.restart_count).sum::<i32>();
    for pod in &all {
        let otherwise = if is_fine(pod) { "ready" } else { "not ready" };
        let state = containers(pod).find_map(waiting_reason).unwrap_or(otherwise);
        text += &format!("\n  {}: {state}, {} restarts", pod.name_any(), restarts(pod));
    }
    if let Some(failed) = all.iter().filter(|it| !is_fine(it)).max_by_key(|it| restarts(it)) {
        for container in containers(failed) {
            let log = log_tail(pods, failed, container, LOG_LINES).await;
            text += &format!("\nthe log of {} ends:\n{}", failed.name_any(), log.trim_end());
        }
    }
    text
}
