//! From the names that users give to namespaces and addresses, and back.

mod kubernetes;

use std::{collections::BTreeMap, net::IpAddr, path::Path};

use bollard::errors::Error::DockerResponseServerError;
use lab_model::{
    NodeName, PodName,
    fault::IpNet,
    protocol::{Command, Target},
};

use self::kubernetes::Kubernetes;
use super::{
    LOCAL, Peer, Place, Purpose,
    aim::{DEFAULT_NAMESPACE, is_name},
};
use crate::{
    cluster::{Cluster, ClusterError},
    host::{Engine, Home},
    run::RunError,
};

/// Where `ip netns` keeps its namespaces.
const NAMED: &str = "/run/netns";

/// The engine and the cluster, each only if something of it was named.
#[derive(Default)]
pub(super) struct Directory {
    engine: Option<Engine>,
    kubernetes: Option<Kubernetes>,
}

/// A target, with the agent that can reach it and what to tell that.
#[derive(Clone)]
pub(super) struct Located {
    pub(super) name: PodName,
    /// Unlike the name, this differs between a pod and its successor.
    pub(super) id: String,
    pub(super) node: NodeName,
    pub(super) attach: Command,
}

/// What a target flag matches at present.
pub(super) struct Candidate {
    pub(super) located: Located,
    /// False for a pod that has ended or uses its node's network namespace.
    pub(super) is_attachable: bool,
    /// Whether it is a pod that has started a container.
    pub(super) has_run: bool,
}

impl Located {
    fn process(name: PodName, id: String, node: &str, target: Target) -> Self {
        Self { attach: Command::Attach { pod: name.clone(), target }, name, id, node: node.into() }
    }

    fn file(name: &str, file: Option<&Path>) -> Self {
        let attach = Command::AttachNamespace { name: name.into(), file: file.map(Into::into) };
        Self { name: name.into(), id: name.into(), node: LOCAL.into(), attach }
    }

    fn from_netns(name: &str) -> Self {
        let directory = if name.contains('/') { "" } else { NAMED };
        Self::file(name, Some(&Path::new(directory).join(name)))
    }
}

fn bad(name: impl ToString, why: impl ToString) -> RunError {
    RunError::BadAim { name: name.to_string(), why: why.to_string() }
}

impl Directory {
    /// Starts nothing, and reads no kubeconfig but the lab's own.
    pub(super) async fn for_aims(places: &[Place], peers: &[Peer]) -> Result<Self, RunError> {
        let first_pods =
            places.iter().find_map(|it| if let Place::Pods(pods) = it { Some(pods) } else { None });
        let wants_cluster =
            first_pods.is_some() || peers.iter().any(|it| !matches!(it, Peer::Range(_)));
        let wants_engine = places.iter().any(|it| matches!(it, Place::Container(_)));
        if !wants_cluster && !wants_engine {
            return Ok(Self::default());
        }
        let home = Home::from_env()?;
        let engine = Engine::running(&home).await?;
        let cluster = match &engine {
            Some(engine) if wants_cluster => Cluster::kept(&home, engine).await?,
            _ => None,
        };
        let namespace =
            first_pods.and_then(|it| it.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
        let kubernetes =
            cluster.map(|cluster| Kubernetes { cluster, peers_namespace: namespace.into() });
        Ok(Self { engine: engine.filter(|_| wants_engine), kubernetes })
    }

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        self.kubernetes.as_ref().map(|it| &it.cluster)
    }

    pub(super) async fn locate(
        &self,
        places: &[Place],
        purpose: Purpose,
    ) -> Result<Vec<Located>, RunError> {
        let mut located = Vec::new();
        for place in places {
            match place {
                Place::Host => located.push(Located::file("host", None)),
                Place::Netns(name) => located.push(Located::from_netns(name)),
                Place::Process(pid) => {
                    let name = format!("pid {}", pid.0);
                    located.push(Located::process(
                        name.as_str().into(),
                        name,
                        LOCAL,
                        Target::Process(*pid),
                    ));
                }
                Place::Container(name) => located.push(self.container(name).await?),
                Place::Pods(pods) => {
                    located.extend(self.kubernetes(pods)?.locate(pods, purpose).await?)
                }
            }
        }
        Ok(located)
    }

    /// Leaves out processes, whose ids are reused for unrelated ones.
    pub(super) async fn list_candidates(
        &self,
        places: &[Place],
    ) -> Result<Vec<Candidate>, RunError> {
        let mut candidates = Vec::new();
        for place in places {
            let located = match place {
                Place::Pods(pods) => {
                    candidates.extend(self.kubernetes(pods)?.list_candidates(pods).await?);
                    continue;
                }
                Place::Netns(name) if !name.starts_with("/proc/") => Located::from_netns(name),
                Place::Container(name) => match self.container(name).await {
                    Err(RunError::BadAim { .. }) => continue,
                    other => other?,
                },
                Place::Netns(_) | Place::Process(_) | Place::Host => continue,
            };
            candidates.push(Candidate { located, is_attachable: true, has_run: false });
        }
        Ok(candidates)
    }

    /// Whether `located` is a pod that the API server still has.
    pub(super) async fn has_pod(&self, located: &Located) -> Result<bool, RunError> {
        match (&located.attach, &self.kubernetes) {
            (Command::Attach { target: Target::Pod { uid, .. }, .. }, Some(kubernetes)) => {
                kubernetes.has_pod(located.name.as_str(), uid).await
            }
            _ => Ok(false),
        }
    }

    pub(super) async fn resolve(&self, peers: &[Peer]) -> Result<Vec<IpNet>, RunError> {
        let mut ranges = Vec::new();
        for peer in peers {
            ranges.extend(match peer {
                Peer::Range(range) => vec![*range],
                Peer::Pods(pods) => self.kubernetes(pods)?.pod_addresses(pods).await?,
                Peer::Service(name) => self.kubernetes(name)?.service_addresses(name).await?,
            });
        }
        ranges.sort();
        ranges.dedup();
        Ok(ranges)
    }

    /// Whose each address is at present.
    pub(super) async fn names(&self) -> Result<BTreeMap<IpAddr, String>, RunError> {
        let mut names = BTreeMap::new();
        if let Some(engine) = &self.engine {
            for container in
                engine.docker().list_containers(None).await.map_err(ClusterError::from)?
            {
                let Some(name) = container.names.iter().flatten().next() else { continue };
                let networks =
                    container.network_settings.and_then(|it| it.networks).unwrap_or_default();
                let addresses =
                    networks.into_values().flat_map(|it| [it.ip_address, it.global_ipv6_address]);
                let addresses = addresses.flatten().filter_map(|it| it.parse::<IpAddr>().ok());
                names.extend(addresses.map(|it| (it, name.trim_start_matches('/').to_owned())));
            }
        }
        if let Some(kubernetes) = &self.kubernetes {
            names.extend(kubernetes.names().await?);
        }
        Ok(names)
    }

    fn kubernetes(&self, name: impl ToString) -> Result<&Kubernetes, RunError> {
        let why =
            "pods and Services are looked for only in the cluster of `lab up`, and none is up";
        self.kubernetes.as_ref().ok_or_else(|| bad(name, why))
    }

    /// The agent finds it by its id, since the engine may number processes differently.
    async fn container(&self, name: &str) -> Result<Located, RunError> {
        if !is_name(name) {
            return Err(bad(name, "that is not a container's name or id"));
        }
        let engine =
            self.engine.as_ref().ok_or_else(|| bad(name, "no Docker engine is running"))?;
        let found = match engine.docker().inspect_container(name, None).await {
            Err(DockerResponseServerError { status_code: 400..500, message }) => {
                return Err(bad(name, message));
            }
            other => other.map_err(ClusterError::from)?,
        };
        if found.host_config.and_then(|it| it.network_mode).is_some_and(|mode| mode == "host") {
            return Err(bad(name, "it shares the network namespace of the engine's host"));
        }
        let id = found.id.filter(|_| found.state.is_some_and(|it| it.running == Some(true)));
        let id = id.ok_or_else(|| bad(name, "the container is not running"))?;
        Ok(Located::process(name.into(), id.clone(), LOCAL, Target::Container(id)))
    }
}
