//! Creates a cluster, or finds the one that was kept.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bollard::models::ContainerSummaryStateEnum;
use futures::future::try_join_all;
use lab_image::bundle::Bundle;
use lab_image::node::{AtPath, process::find};
use lab_model::ClusterSettings;
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::resources::{StateFiles, create_network, node_containers, remove_all};
use super::{ClusterError, Node, Tools, api, kind, readiness};
use crate::atomic_file;
use crate::host::{Engine, Home, private_folder};

/// A running cluster. It lives on when this is dropped, until [`remove_all`].
#[derive(Clone)]
pub struct Cluster {
    description: Description,
    engine: Engine,
    kube: kube::Client,
    kubeconfig: PathBuf,
    nodes: Vec<Node>,
}

/// What later commands need to know of a kept cluster.
#[derive(Clone, Serialize, Deserialize)]
struct Description {
    settings: ClusterSettings,
    pins: BTreeMap<String, String>,
    /// The pins of its mesh, if it has one.
    mesh: BTreeMap<String, String>,
}

impl Cluster {
    /// Creates this home's cluster, in place of any earlier one, and waits until every node is
    /// Ready, runs kube-proxy and has the bundle. Later commands find it once it is
    /// [`Self::finish`]ed. After a failure or a cancellation, call [`remove_all`].
    pub async fn create(
        home: &Home,
        engine: &Engine,
        tools: &Tools,
        settings: &ClusterSettings,
        bundle: &Bundle,
    ) -> Result<Self, ClusterError> {
        remove_all(home, engine).await?;
        let node_count = usize::from(settings.workers) + 1;
        tracing::info!("creating a {node_count}-node cluster in {} mode", settings.mode);
        let state = StateFiles::of(home);
        private_folder(&state.folder)?;
        create_network(home, engine).await?;
        let awaiting_api = CancellationToken::new();
        // Before the workers join, or each would start kube-proxy twice.
        let reserve = async {
            awaiting_api.cancelled().await;
            let name = format!("{}-control-plane", home.name());
            let control_plane = Node::new(name.as_str().into(), engine.docker().clone());
            readiness::reserve_cpu_for_proxy(&control_plane, settings.proxy_millicores).await
        };
        tokio::try_join!(kind::create(home, engine, tools, settings, &awaiting_api), reserve)?;

        tracing::info!("waiting for the nodes and kube-proxy");
        let kube = api::client(engine, &state.kubeconfig).await?;

        let mut pins = tools.pins();
        pins.insert("engine".to_owned(), engine.description());
        pins.insert("kubernetes".to_owned(), kube.apiserver_version().await?.git_version);
        let description = Description { settings: settings.clone(), pins, mesh: BTreeMap::new() };
        let nodes = running_nodes(home, engine).await?;
        let cluster =
            Self { description, engine: engine.clone(), kube, kubeconfig: state.kubeconfig, nodes };
        let ready =
            readiness::wait_until_ready(&cluster.kube, node_count, settings.proxy_millicores);
        tokio::try_join!(ready, cluster.install(bundle))?;
        Ok(cluster)
    }

    /// Makes the settings that a node forgets when it restarts.
    pub(super) async fn tune_nodes(&self) -> Result<(), ClusterError> {
        let Some(timeout) = self.description.settings.syn_sent_timeout else { return Ok(()) };
        // Each network namespace has its own.
        let file = "/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_syn_sent";
        let script = format!("echo {} >{file}", timeout.duration().as_secs());
        let tune = async |node: &Node| node.run(&["sh", "-c", &script]).await;
        try_join_all(self.nodes.iter().map(tune)).await.map(drop)
    }

    /// Notes that it is whole, with the pins of the mesh that was installed in it.
    pub fn finish(
        mut self,
        home: &Home,
        mesh: BTreeMap<String, String>,
    ) -> Result<Self, ClusterError> {
        self.description.mesh = mesh;
        let (path, json) = (StateFiles::of(home).description, serde_json::json!(self.description));
        atomic_file::write(&path, json.to_string()).at(&path)?;
        Ok(self)
    }

    /// The cluster that an earlier command left, if it was finished and all its nodes still run.
    pub async fn kept(home: &Home, engine: &Engine) -> Result<Option<Self>, ClusterError> {
        let state = StateFiles::of(home);
        let json = fs::read(&state.description).unwrap_or_default();
        let Ok(description) = serde_json::from_slice::<Description>(&json) else { return Ok(None) };
        let nodes = running_nodes(home, engine).await?;
        if nodes.len() != usize::from(description.settings.workers) + 1 {
            return Ok(None);
        }
        let kube = api::client(engine, &state.kubeconfig).await?;
        Ok(Some(Self {
            description,
            engine: engine.clone(),
            kube,
            kubeconfig: state.kubeconfig,
            nodes,
        }))
    }

    /// Whether it was created with these settings, and has the mesh with these pins.
    pub fn is(&self, settings: &ClusterSettings, mesh: &BTreeMap<String, String>) -> bool {
        self.description.settings == *settings && self.description.mesh == *mesh
    }

    /// A program of the host that reaches this cluster, and none of the user's settings.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if let Some(namespace) = self.engine.network_namespace() {
            command = Command::new(find("nsenter").unwrap_or_else(|| "nsenter".into()));
            command.arg(format!("--net={}", namespace.path().display())).arg(program);
        }
        command.env_clear().env("KUBECONFIG", &self.kubeconfig);
        command.envs(self.kubeconfig.parent().map(|folder| ("HOME", folder)));
        command
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// A client with an administrator's rights.
    pub fn kube(&self) -> kube::Client {
        self.kube.clone()
    }

    /// Its own kubeconfig, which only this user can read.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The start of a command line with which a user reaches it.
    pub fn kubectl_hint(&self) -> String {
        let quoted = self.kubeconfig.to_string_lossy().replace('\'', r"'\''");
        let kubectl = format!("kubectl --kubeconfig '{quoted}'");
        match self.engine.network_namespace() {
            Some(namespace) => format!("nsenter --net={} {kubectl}", namespace.path().display()),
            None => kubectl,
        }
    }

    /// The nodes by name, which puts the control plane first.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The nodes that take ordinary pods: the control plane only if it is alone.
    pub fn workers(&self) -> &[Node] {
        &self.nodes[usize::from(self.nodes.len() > 1)..]
    }

    /// The versions that it was made of, for the record.
    pub fn pins(&self) -> BTreeMap<String, String> {
        let Description { pins, mesh, .. } = self.description.clone();
        pins.into_iter().chain(mesh).collect()
    }
}

async fn running_nodes(home: &Home, engine: &Engine) -> Result<Vec<Node>, ClusterError> {
    let mut nodes: Vec<_> = (node_containers(home, engine).await?.into_iter())
        .filter(|container| container.state == Some(ContainerSummaryStateEnum::RUNNING))
        .filter_map(|container| container.names?.into_iter().next())
        .map(|name| Node::new(name.trim_start_matches('/').into(), engine.docker().clone()))
        .collect();
    nodes.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(nodes)
}
