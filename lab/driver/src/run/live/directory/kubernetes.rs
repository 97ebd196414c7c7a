//! Pods and Services of the cluster that is kept.

use std::net::IpAddr;

use k8s_openapi::api::{
    core::v1::{ContainerStatus, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{Api, ResourceExt, api::ListParams};
use lab_model::{fault::IpNet, protocol::Target};

use super::{Candidate, DEFAULT_NAMESPACE, Located, bad};
use crate::{
    cluster::Cluster,
    run::{
        RunError,
        live::{Pods, Purpose},
        watch::running_id,
    },
};

pub(super) struct Kubernetes {
    pub(super) cluster: Cluster,
    /// For peers that are named without a namespace.
    pub(super) peers_namespace: String,
}

impl Kubernetes {
    pub(super) async fn locate(
        &self,
        wanted: &Pods,
        purpose: Purpose,
    ) -> Result<Vec<Located>, RunError> {
        let mut located = Vec::new();
        for pod in self.pods(wanted, DEFAULT_NAMESPACE).await? {
            let name = full_name(&pod);
            if is_on_node_network(&pod) {
                return Err(bad(name, "it shares its node's own network namespace"));
            }
            if running_container(&pod).is_some() {
                located.extend(locate_pod(&pod));
            } else if purpose == Purpose::Inject {
                tracing::warn!("{name} has no running container, and is left out");
            }
        }
        some(located, wanted, "no such pod is running")
    }

    pub(super) async fn list_candidates(&self, query: &Pods) -> Result<Vec<Candidate>, RunError> {
        let namespace = query.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let pods = self.list_pods(query, namespace).await?;
        let candidates = pods.iter().filter_map(|pod| {
            Some(Candidate {
                located: locate_pod(pod)?,
                is_attachable: !has_ended(pod) && !is_on_node_network(pod),
                has_run: list_containers(pod).any(|container| container.container_id.is_some()),
            })
        });
        Ok(candidates.collect())
    }

    pub(super) async fn has_pod(&self, full_name: &str, uid: &str) -> Result<bool, RunError> {
        let (namespace, name) = full_name.split_once('/').expect("a full name has a namespace");
        let pod = Api::<Pod>::namespaced(self.cluster.kube(), namespace).get_opt(name).await?;
        Ok(pod.and_then(|pod| pod.uid()).is_some_and(|current| current == uid))
    }

    pub(super) async fn pod_addresses(&self, wanted: &Pods) -> Result<Vec<IpNet>, RunError> {
        let pods = self.pods(wanted, &self.peers_namespace).await?;
        let addresses = pods.iter().flat_map(addresses_of_pod).map(IpNet::from);
        some(addresses.collect(), wanted, "no such pod has an address")
    }

    /// A caller sees the Service's own address if kube-proxy picks the backend, and the backend's
    /// if a mesh or the caller does. So the Service stands for both.
    pub(super) async fn service_addresses(&self, wanted: &Pods) -> Result<Vec<IpNet>, RunError> {
        let namespace = wanted.namespace.as_ref().unwrap_or(&self.peers_namespace);
        let service = Api::<Service>::namespaced(self.cluster.kube(), namespace);
        let service = (service.get_opt(&wanted.which).await?)
            .ok_or_else(|| bad(wanted, format!("the namespace {namespace} has no such Service")))?;
        let owned =
            ListParams::default().labels(&format!("kubernetes.io/service-name={}", wanted.which));
        let slices =
            Api::<EndpointSlice>::namespaced(self.cluster.kube(), namespace).list(&owned).await?;
        let endpoints = slices.iter().flat_map(|it| &it.endpoints).flat_map(|it| &it.addresses);
        let addresses =
            addresses_of_service(&service).chain(endpoints.filter_map(|it| it.parse().ok()));
        some(addresses.map(IpNet::from).collect(), wanted, "the Service has no address")
    }

    pub(super) async fn names(&self) -> Result<Vec<(IpAddr, String)>, RunError> {
        let (mut names, all) = (Vec::new(), ListParams::default());
        for pod in Api::<Pod>::all(self.cluster.kube()).list(&all).await? {
            let node = pod.spec.as_ref().and_then(|it| it.node_name.as_ref());
            let name = match node.filter(|_| is_on_node_network(&pod)) {
                Some(node) => format!("node/{node}"),
                None => full_name(&pod),
            };
            names.extend(addresses_of_pod(&pod).map(|it| (it, name.clone())));
        }
        for service in Api::<Service>::all(self.cluster.kube()).list(&all).await? {
            let name = format!("svc/{}", full_name(&service));
            names.extend(addresses_of_service(&service).map(|it| (it, name.clone())));
        }
        Ok(names)
    }

    async fn pods(&self, wanted: &Pods, default_namespace: &str) -> Result<Vec<Pod>, RunError> {
        let namespace = wanted.namespace.as_deref().unwrap_or(default_namespace);
        let pods = self.list_pods(wanted, namespace).await?;
        some(pods, wanted, &format!("the namespace {namespace} has no such pod"))
    }

    async fn list_pods(&self, query: &Pods, namespace: &str) -> Result<Vec<Pod>, RunError> {
        let api = Api::<Pod>::namespaced(self.cluster.kube(), namespace);
        if !query.is_selector() {
            return Ok(Vec::from_iter(api.get_opt(&query.which).await?));
        }
        match api.list(&ListParams::default().labels(&query.which)).await {
            Err(kube::Error::Api(refusal)) if refusal.code == 400 => {
                Err(bad(query, &refusal.message))
            }
            listed => Ok(listed?.items),
        }
    }
}

/// `None` until the pod is scheduled.
fn locate_pod(pod: &Pod) -> Option<Located> {
    let (uid, node) = (pod.uid()?, pod.spec.as_ref()?.node_name.as_ref()?);
    let target = Target::Pod { uid: uid.clone(), container: running_container(pod) };
    Some(Located::process(full_name(pod).into(), uid, node, target))
}

fn some<T>(found: Vec<T>, wanted: &Pods, otherwise: &str) -> Result<Vec<T>, RunError> {
    if found.is_empty() { Err(bad(wanted, otherwise)) } else { Ok(found) }
}

fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

fn is_on_node_network(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|it| it.host_network == Some(true))
}

/// Any will do, since a pod's containers share one network namespace.
fn running_container(pod: &Pod) -> Option<String> {
    list_containers(pod).find_map(running_id)
}

fn list_containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod
        .status
        .iter()
        .flat_map(|status| status.container_statuses.iter().chain(&status.init_container_statuses));
    lists.flatten()
}

fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// A pod that has ended still lists its address, which may be another's by now.
fn addresses_of_pod(pod: &Pod) -> impl Iterator<Item = IpAddr> {
    let status = pod.status.iter().filter(|_| !has_ended(pod));
    status.flat_map(|it| &it.pod_ips).flatten().filter_map(|it| it.ip.parse().ok())
}

fn addresses_of_service(service: &Service) -> impl Iterator<Item = IpAddr> {
    let lists = service.spec.iter().flat_map(|it| it.cluster_ips.iter().chain(&it.external_ips));
    lists.flatten().filter_map(|it| it.parse().ok())
}
