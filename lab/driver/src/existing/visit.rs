//! One command's stay in an existing cluster: looking it over, and then settling in.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use lab_analysis::Cell;
use lab_image::bundle::Bundle;
use lab_model::NodeName;
use tokio::time::{Instant, sleep};

use super::{
    Context, ContextError, Survey, Tenancy,
    agent_pod::AgentPod,
    disturbance::Disturbance,
    fit::{Dataplane, Objection, Terms},
    image,
    nodes::Nodes,
    objects::{self, AGENTS},
};
use crate::{
    deploy::Place,
    pod::{containers, waiting},
};

const RECHECK: Duration = Duration::from_millis(200);
/// For a pull and a start.
const START_UP: Duration = Duration::from_secs(180);
/// For the pods to be made at all, which an admission policy may forbid.
const ADMISSION: Duration = Duration::from_secs(30);
const IMAGE_TROUBLES: [&str; 4] =
    ["ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "CrashLoopBackOff"];

/// A cluster in which nothing has been changed yet.
pub(crate) struct Prospect {
    pub(crate) tenancy: Tenancy,
    context: String,
    nodes: Nodes,
    terms: Terms,
    place: Place,
    build: String,
    image: String,
}

/// One whose nodes each run an agent's pod.
pub(crate) struct Visit<'a> {
    prospect: &'a Prospect,
    pub(crate) pods: Vec<AgentPod>,
    /// The nodes whose rules cannot be read.
    pub(crate) unread: BTreeSet<NodeName>,
    dataplane: Dataplane,
}

impl Prospect {
    /// `build` is that of this lab.
    pub(crate) async fn look_over(context: &Context, build: String) -> Result<Self, ContextError> {
        let tenancy = Tenancy::new(&context.name, &context.namespace).await?;
        let version = tenancy.kube.apiserver_version().await?.git_version;
        tenancy.tenure().await?;
        let nodes = Nodes::choose(&tenancy.kube, context.nodes.as_deref()).await?;
        let names = nodes.names();
        let terms = Terms {
            version,
            nodes: names.len(),
            workers: nodes.workers(),
            control_planes: nodes.control_planes(),
            disturbs_nodes: context.disturbs_nodes,
            is_unsealed: context.is_unsealed,
        };
        let pull_policy = if context.image.is_some() { "IfNotPresent" } else { "Never" };
        let place = Place { nodes: names, pull_policy, ..Place::guest(&context.namespace) };
        let image = image::reference(context.image.as_deref(), &build);
        Ok(Self { tenancy, context: context.name.clone(), nodes, terms, place, build, image })
    }

    /// Why a cell cannot run here, as far as that is known yet.
    pub(crate) fn admit(&self, cell: &Cell) -> Result<(), Objection> {
        self.terms.admit(cell)
    }

    /// Says what running these cells will touch.
    pub(crate) fn announce(&self, cells: &[Cell]) {
        let (Self { context, image, .. }, Place { namespace, nodes, .. }) = (self, &self.place);
        let nodes = Vec::from_iter(nodes.iter().map(NodeName::as_str)).join(", ");
        tracing::info!(
            "in the context `{context}` (Kubernetes {}) the lab will touch:",
            self.terms.version
        );
        tracing::info!(
            "  the namespace `{namespace}`, with each cell's Service, replicas and clients"
        );
        tracing::info!(
            "  these nodes, each with a privileged pod of {image} and eBPF probes: {nodes}"
        );
        let disturbing = cells
            .iter()
            .flat_map(|cell| Disturbance::of(cell).into_iter().map(|it| (&cell.name, it.words())));
        for (cell, words) in BTreeSet::from_iter(disturbing) {
            tracing::info!("  beyond its namespace: {cell} {words}");
        }
        if cells.iter().any(|it| it.app.is_some()) {
            tracing::info!("  whatever the pods of your manifests call");
        }
        if cells.iter().any(|it| it.environments > 1) {
            tracing::info!("there is one cluster, so each cell has one environment");
        }
    }

    /// If this succeeds, [`Tenancy::vacate`] must follow.
    pub(crate) async fn occupy(&self) -> Result<(), ContextError> {
        self.tenancy.occupy(objects::daemon_set(&self.place, &self.image)).await
    }

    /// Waits for the agents' pods, and has each tell what its node is.
    pub(crate) async fn settle(&self, bundle: &Bundle) -> Result<Visit<'_>, ContextError> {
        tracing::info!("waiting for a pod on each node");
        let pods = self.running_pods().await?;
        let surveys = try_join_all(pods.iter().map(|pod| self.survey(pod, bundle))).await?;
        let proxy = surveys[0].proxy;
        if let Some((pod, _)) = pods.iter().zip(&surveys).find(|(_, it)| it.proxy != proxy) {
            let (one, other) = (&pods[0].node, &pod.node);
            return Err(ContextError::Nodes(format!(
                "kube-proxy is not the same on {one} and {other}"
            )));
        }
        let unread = pods.iter().zip(&surveys).filter(|(_, it)| !it.are_rules_read);
        let unread = BTreeSet::from_iter(unread.map(|(pod, _)| pod.node.clone()));
        let dataplane = Dataplane { proxy, are_rules_read: unread.is_empty() };
        let visit = Visit { prospect: self, pods, unread, dataplane };
        tracing::info!("{}", visit.describe_dataplane());
        Ok(visit)
    }

    async fn running_pods(&self) -> Result<Vec<AgentPod>, ContextError> {
        let began = Instant::now();
        loop {
            let pods = self.tenancy.agent_pods().await?;
            let running = pods.iter().filter_map(|pod| AgentPod::new(&self.tenancy.pods(), pod));
            let mut running = BTreeMap::from_iter(running.map(|pod| (pod.node.clone(), pod)));
            let Some(node) = self.place.nodes.iter().find(|it| !running.contains_key(it)) else {
                return Ok(self.place.nodes.iter().filter_map(|it| running.remove(it)).collect());
            };
            if let Some((node, why)) = pods.iter().find_map(image_trouble) {
                return Err(self.bad_image(node, why));
            }
            let patience = if pods.is_empty() { ADMISSION } else { START_UP };
            if began.elapsed() > patience {
                let why = match pods.is_empty() {
                    true => "an admission policy may forbid privileged pods",
                    false => "the node may lack room for it",
                };
                let what = format!("the DaemonSet `{AGENTS}` had no running pod on {node}; {why}");
                return Err(ContextError::Overdue { seconds: patience.as_secs(), what });
            }
            sleep(RECHECK).await;
        }
    }

    async fn survey(&self, pod: &AgentPod, bundle: &Bundle) -> Result<Survey, ContextError> {
        let said = pod.run(&[bundle.command(), vec!["survey".into()]].concat()).await?;
        let survey = serde_json::from_str::<Survey>(&said).ok().filter(|it| it.build == self.build);
        survey.ok_or_else(|| {
            self.bad_image(pod.node.clone(), "it holds another build of the lab".into())
        })
    }

    fn bad_image(&self, node: NodeName, why: String) -> ContextError {
        ContextError::Image { node, image: self.image.clone(), why }
    }
}

fn image_trouble(pod: &Pod) -> Option<(NodeName, String)> {
    let waiting = waiting(containers(pod).next()?)?;
    let reason = waiting.reason.as_deref().filter(|it| IMAGE_TROUBLES.contains(it))?;
    let node = pod.spec.as_ref()?.node_name.as_deref()?;
    Some((node.into(), waiting.message.as_deref().unwrap_or(reason).into()))
}

impl Visit<'_> {
    pub(crate) fn kube(&self) -> Client {
        self.prospect.tenancy.kube.clone()
    }

    pub(crate) fn place(&self) -> &Place {
        &self.prospect.place
    }

    pub(crate) fn image(&self) -> &str {
        &self.prospect.image
    }

    /// The cell as it will run here, or why it cannot.
    pub(crate) fn fit(&self, cell: &Cell) -> Result<Cell, Objection> {
        self.prospect.terms.fit(cell, &self.dataplane)
    }

    /// The versions that it is made of, for the record.
    pub(crate) fn pins(&self) -> BTreeMap<String, String> {
        let Prospect { nodes, terms, .. } = self.prospect;
        let pins = [
            ("kubernetes", terms.version.clone()),
            ("kubelet", nodes.each(|it| &it.kubelet_version)),
            ("node_runtime", nodes.each(|it| &it.container_runtime_version)),
            ("node_system", nodes.each(|it| &it.os_image)),
        ];
        pins.map(|(key, value)| (key.into(), value)).into()
    }

    /// What it is, for the record.
    pub(crate) fn environment(&self) -> Vec<(&'static str, String)> {
        let Prospect { context, nodes, terms, .. } = self.prospect;
        vec![
            (
                "cluster",
                format!("existing, in the context {context}; {} of its nodes", terms.nodes),
            ),
            ("dataplane", self.describe_dataplane()),
            (
                "settings",
                "of the cell's `cluster`, only what stands here was seen in the cluster".into(),
            ),
            ("kernel", nodes.each(|it| &it.kernel_version)),
            ("cpus", nodes.cpus()),
        ]
    }

    fn describe_dataplane(&self) -> String {
        let proxy =
            self.dataplane.proxy.map_or("no kube-proxy answered".into(), |it| it.to_string());
        match self.unread.len() {
            0 => proxy,
            unread => format!(
                "{proxy}; the rules of {unread} of {} nodes cannot be read",
                self.pods.len()
            ),
        }
    }
}
