//! Other Services for kube-proxy to program. They have no pods, and nothing calls them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use lab_model::ClusterSettings;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;

use super::{apply, manifests::INSTANCE_LABEL};

const AT_ONCE: usize = 16;

/// The churn goes on until this is dropped.
pub(crate) struct Load {
    churn: Option<AbortOnDropHandle<kube::Result<()>>>,
    change_count: Arc<AtomicU64>,
}

impl Load {
    pub(crate) async fn start(
        kube: &Client,
        namespace: &str,
        settings: &ClusterSettings,
    ) -> kube::Result<Self> {
        let ClusterSettings { services, churn, .. } = *settings;
        let manifests =
            (0..services).flat_map(|index| [service(namespace, index), slice(namespace, index, 0)]);
        stream::iter(manifests)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, async |it| apply(kube, it).await.map(drop))
            .await?;
        let change_count = Arc::<AtomicU64>::default();
        let churning = || {
            AbortOnDropHandle::new(tokio::spawn(keep_changing(
                kube.clone(),
                namespace.into(),
                services,
                churn,
                change_count.clone(),
            )))
        };
        Ok(Self { churn: (churn > 0.0).then(churning), change_count })
    }

    /// How many endpoint changes the API server has accepted so far.
    pub(crate) fn get_change_count(&self) -> u64 {
        self.change_count.load(Relaxed)
    }

    /// Fails if the churn has ended, since the runs would then be of another cell.
    pub(crate) async fn check(&mut self) -> kube::Result<()> {
        match self.churn.take_if(|churn| churn.is_finished()) {
            Some(churn) => churn.await.map_err(|panic| kube::Error::Service(panic.into()))?,
            None => Ok(()),
        }
    }
}

async fn keep_changing(
    kube: Client,
    namespace: String,
    services: u16,
    rate: f64,
    change_count: Arc<AtomicU64>,
) -> kube::Result<()> {
    let mut ticks = interval(Duration::from_secs_f64(rate.recip()));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for round in [1, 0].into_iter().cycle() {
        for index in 0..services {
            ticks.tick().await;
            apply(&kube, slice(&namespace, index, round)).await?;
            change_count.fetch_add(1, Relaxed);
        }
    }
    Ok(())
}

fn metadata(namespace: &str, index: u16) -> Value {
    json!({ "name": format!("load-{index}"), "namespace": namespace, "labels": { INSTANCE_LABEL: "load" } })
}

fn service(namespace: &str, index: u16) -> Value {
    json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata(namespace, index), "spec": { "ports": [{ "port": 80 }] } })
}

/// Its addresses are in the pods' range, far above any node's part of it.
fn slice(namespace: &str, index: u16, variant: u8) -> Value {
    let mut metadata = metadata(namespace, index);
    metadata["labels"]["kubernetes.io/service-name"] = metadata["name"].clone();
    let endpoint = |host: u8| json!({ "addresses": [format!("10.244.250.{host}")] });
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": metadata,
        "addressType": "IPv4",
        "ports": [{ "name": "", "port": 8080 }],
        "endpoints": [endpoint(1), endpoint(2 + variant)],
    })
}
