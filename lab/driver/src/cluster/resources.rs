//! What the lab makes in the engine, how it is labelled, and how it is removed.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerSummary, NetworkCreateRequest};
use bollard::query_parameters::{
    ListContainersOptions, RemoveContainerOptions, UploadToContainerOptions,
};
use bytes::Bytes;
use futures::future::try_join_all;
use lab_model::fault::IpNet;

use super::ClusterError;
use super::error::optional;
use super::kind::{POD_RANGE, SERVICE_RANGE};
use crate::host::{Engine, Home, remove_folder};

/// The label whose value is the name of the home that made a thing.
const OWNER_LABEL: &str = "lab.home";
/// The label that kind puts on nodes. It offers no way to add another.
const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";
/// How long the engine may take to list a container whose creation a killed kind had asked for.
const CREATION_LAG: Duration = Duration::from_secs(1);
const REMOVAL_SECONDS: usize = 60;

/// The files that describe a home's cluster.
pub(super) struct StateFiles {
    pub(super) folder: PathBuf,
    pub(super) kubeconfig: PathBuf,
    /// Written last, so it marks a finished cluster.
    pub(super) description: PathBuf,
}

impl StateFiles {
    pub(super) fn of(home: &Home) -> Self {
        let folder = home.state().join("cluster");
        Self {
            kubeconfig: folder.join("kubeconfig"),
            description: folder.join("cluster.json"),
            folder,
        }
    }
}

pub(super) fn owned_by(name: &str) -> HashMap<String, String> {
    HashMap::from([(OWNER_LABEL.to_owned(), name.to_owned())])
}

/// Removes this home's containers, volumes, network and cluster state, and nothing of another's.
pub async fn remove_all(home: &Home, engine: &Engine) -> Result<(), ClusterError> {
    let state = StateFiles::of(home);
    if state.folder.exists() {
        tracing::info!("removing the cluster");
        // From here on, a later command takes the cluster for unfinished, whatever is left of it.
        if fs::remove_file(&state.description).is_err() {
            tokio::time::sleep(CREATION_LAG).await;
        }
    }
    let mut containers = node_containers(home, engine).await?;
    containers.extend(labelled(engine, OWNER_LABEL, &home.name()).await?);
    let ids = containers.iter().filter_map(|container| container.id.as_deref());
    try_join_all(ids.map(|id| remove_container(engine, id))).await?;
    optional(engine.docker().remove_network(&home.name()).await)?;
    Ok(remove_folder(&state.folder)?)
}

/// The containers of this home's nodes, running or not.
pub(super) async fn node_containers(
    home: &Home,
    engine: &Engine,
) -> Result<Vec<ContainerSummary>, ClusterError> {
    labelled(engine, CLUSTER_LABEL, &home.name()).await
}

async fn labelled(
    engine: &Engine,
    label: &str,
    value: &str,
) -> Result<Vec<ContainerSummary>, ClusterError> {
    let filters = HashMap::from([("label".to_owned(), vec![format!("{label}={value}")])]);
    let options = ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
    Ok(engine.docker().list_containers(Some(options)).await?)
}

async fn remove_container(engine: &Engine, id: &str) -> Result<(), ClusterError> {
    let with_volumes = RemoveContainerOptions { force: true, v: true, link: false };
    let remove = async || engine.docker().remove_container(id, Some(with_volumes.clone())).await;
    // The engine may still be at a removal that a killed lab asked for.
    let is_busy = |it: &_| matches!(it, Error::DockerResponseServerError { status_code: 409, .. });
    let each_second = ConstantBuilder::new().with_max_times(REMOVAL_SECONDS);
    optional(remove.retry(each_second).sleep(tokio::time::sleep).when(is_busy).await)?;
    Ok(())
}

/// Makes the network of this home's nodes.
pub(super) async fn create_network(home: &Home, engine: &Engine) -> Result<(), ClusterError> {
    // An internal network breaks kind. Without masquerading, at least no answer could come back
    // to a packet that left before its node was sealed.
    let masquerade = ("com.docker.network.bridge.enable_ip_masquerade".into(), "false".into());
    let request = NetworkCreateRequest {
        name: home.name(),
        labels: Some(owned_by(&home.name())),
        options: Some(HashMap::from([masquerade])),
        ..Default::default()
    };
    let id = engine.docker().create_network(request).await?.id;
    let network = engine.docker().inspect_network(&id, None).await?;
    let ranges = network.ipam.and_then(|ipam| ipam.config).unwrap_or_default();
    let clashes = |subnet: &String| [POD_RANGE, SERVICE_RANGE].iter().any(|r| overlap(r, subnet));
    match ranges.into_iter().filter_map(|range| range.subnet).find(clashes) {
        Some(subnet) => Err(ClusterError::Overlap { subnet }),
        None => Ok(()),
    }
}

/// Whether two ranges in CIDR notation share an address.
fn overlap(one: &str, other: &str) -> bool {
    let both = one.parse::<IpNet>().ok().zip(other.parse::<IpNet>().ok());
    both.is_some_and(|(one, other)| one.contains(&other) || other.contains(&one))
}

/// A container that exists for one job. If the job is cancelled, [`remove_all`] finds it.
pub(super) struct Throwaway<'a> {
    pub(super) engine: &'a Engine,
    pub(super) settings: ContainerCreateBody,
    /// A tar archive to unpack at its root.
    pub(super) files: Bytes,
}

impl Throwaway<'_> {
    /// Creates the container, gives its id to `job`, and removes it however that ends.
    pub(super) async fn with<T, F>(self, job: impl FnOnce(String) -> F) -> Result<T, ClusterError>
    where
        F: Future<Output = Result<T, ClusterError>>,
    {
        let docker = self.engine.docker();
        let labels = Some(owned_by(&self.engine.home().name()));
        let id = docker
            .create_container(None, ContainerCreateBody { labels, ..self.settings })
            .await?
            .id;
        let result = async {
            let at_root = UploadToContainerOptions { path: "/".to_owned(), ..Default::default() };
            docker.upload_to_container(&id, Some(at_root), bollard::body_full(self.files)).await?;
            job(id.clone()).await
        }
        .await;
        let removal = remove_container(self.engine, &id).await;
        result.and_then(|value| removal.map(|()| value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_overlap_if_one_holds_the_other() {
        assert!(overlap(POD_RANGE, "10.244.3.0/24"));
        assert!(overlap(SERVICE_RANGE, "10.0.0.0/8"));
        assert!(!overlap(POD_RANGE, "10.245.0.0/16"));
        assert!(!overlap(POD_RANGE, "fc00::/64"));
    }
}
