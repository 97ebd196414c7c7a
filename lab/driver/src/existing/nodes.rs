//! Choosing the nodes to measure on.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, NodeSystemInfo};
use kube::{Api, Client, ResourceExt, api::ListParams};
use lab_image::pins::Arch;
use lab_model::NodeName;

use super::ContextError;
use crate::{cluster::is_ready, deploy::CONTROL_PLANE_LABEL};

/// Each node gets a privileged pod and a client, so more than this must be asked for.
const MOST_UNASKED: usize = 10;

/// At least one, in the order of their names.
pub(super) struct Nodes(Vec<Node>);

impl Nodes {
    pub(super) async fn choose(
        kube: &Client,
        selector: Option<&str>,
    ) -> Result<Self, ContextError> {
        let matching = ListParams::default().labels(selector.unwrap_or_default());
        match Api::<Node>::all(kube.clone()).list(&matching).await {
            Err(kube::Error::Api(refusal)) if refusal.code == 400 => {
                Err(ContextError::Nodes(refusal.message))
            }
            listed => Self::among(listed?.items, selector.is_some()).map_err(ContextError::Nodes),
        }
    }

    fn among(mut nodes: Vec<Node>, are_chosen: bool) -> Result<Self, String> {
        nodes.retain(|node| {
            let objection = objection(node);
            objection
                .inspect(|why| tracing::info!("leaving out {}: {why}", node.name_any()))
                .is_none()
        });
        nodes.sort_by_key(ResourceExt::name_any);
        let nodes = Self(nodes);
        match nodes.0.len() {
            _ if nodes.workers() == 0 => Err("no node that could take a replica is left".into()),
            count if count > MOST_UNASKED && !are_chosen => Err(format!(
                "the lab uses at most {MOST_UNASKED} nodes unasked, and there are {count}"
            )),
            _ => Ok(nodes),
        }
    }

    pub(super) fn names(&self) -> Vec<NodeName> {
        self.0.iter().map(|node| node.name_any().into()).collect()
    }

    /// How many take pods that tolerate nothing.
    pub(super) fn workers(&self) -> usize {
        let is_open = |node: &&Node| {
            let mut taints = node.spec.iter().flat_map(|it| &it.taints).flatten();
            taints.all(|it| it.effect == "PreferNoSchedule")
        };
        self.0.iter().filter(is_open).count()
    }

    pub(super) fn control_planes(&self) -> usize {
        self.0.iter().filter(|it| it.labels().contains_key(CONTROL_PLANE_LABEL)).count()
    }

    /// The different values that they have of something, as one text.
    pub(super) fn each(&self, value: fn(&NodeSystemInfo) -> &String) -> String {
        distinct(self.0.iter().filter_map(system).map(value))
    }

    pub(super) fn cpus(&self) -> String {
        let capacities = self.0.iter().filter_map(|it| it.status.as_ref()?.capacity.as_ref());
        distinct(capacities.filter_map(|it| Some(&it.get("cpu")?.0)))
    }
}

fn distinct<'a>(values: impl Iterator<Item = &'a String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(values.map(String::as_str))).join(", ")
}

fn system(node: &Node) -> Option<&NodeSystemInfo> {
    node.status.as_ref()?.node_info.as_ref()
}

fn objection(node: &Node) -> Option<String> {
    let platform = system(node).map(|it| format!("{}/{}", it.operating_system, it.architecture));
    let ours = format!("linux/{}", Arch::HOST.name());
    if !is_ready(node) {
        Some("it is not Ready".into())
    } else if node.spec.as_ref().is_some_and(|it| it.unschedulable == Some(true)) {
        Some("it is cordoned".into())
    } else {
        platform.filter(|it| *it != ours).map(|it| format!("it is {it}, and this lab is {ours}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, change: Value) -> Node {
        let mut node = json!({
            "metadata": { "name": name },
            "status": {
                "conditions": [{ "type": "Ready", "status": "True" }],
                "nodeInfo": { "operatingSystem": "linux", "architecture": Arch::HOST.name() },
            },
        });
        json_patch::merge(&mut node, &change);
        serde_json::from_value(node).unwrap()
    }

    #[test]
    fn only_nodes_that_are_in_service_and_can_run_the_image_are_used() {
        let tainted = json!({ "spec": { "taints": [{ "key": "k", "effect": "NoSchedule" }] } });
        let mut all = vec![
            node("tainted", tainted),
            node("cordoned", json!({ "spec": { "unschedulable": true } })),
            node("lost", json!({ "status": { "conditions": [] } })),
            node("windows", json!({ "status": { "nodeInfo": { "operatingSystem": "windows" } } })),
        ];
        assert!(Nodes::among(all.clone(), true).is_err());
        all.push(node("plain", json!({})));
        let nodes = Nodes::among(all, false).unwrap();
        assert_eq!((nodes.names(), nodes.workers()), (vec!["plain".into(), "tainted".into()], 1));
    }

    #[test]
    fn many_nodes_must_be_asked_for() {
        let many = Vec::from_iter((0..=MOST_UNASKED).map(|it| node(&it.to_string(), json!({}))));
        assert!(Nodes::among(many.clone(), false).is_err());
        assert!(Nodes::among(many, true).is_ok());
    }
}
