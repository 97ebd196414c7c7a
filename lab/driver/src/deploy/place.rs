//! Where in a cluster a cell's objects go.

use lab_model::NodeName;
use serde_json::{Value, json};

use super::NAMESPACE;

/// A namespace, and the nodes that its pods may run on.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) namespace: String,
    /// Whether the rest of the cluster is somebody else's.
    pub(crate) is_guest: bool,
    /// With none, all.
    pub(crate) nodes: Vec<NodeName>,
    /// For the lab's own images.
    pub(crate) pull_policy: &'static str,
}

impl Place {
    /// In a cluster that the lab has made.
    pub(crate) fn own() -> Self {
        Self {
            namespace: NAMESPACE.into(),
            is_guest: false,
            nodes: Vec::new(),
            pull_policy: "Never",
        }
    }

    pub(crate) fn guest(namespace: &str) -> Self {
        Self { namespace: namespace.into(), is_guest: true, ..Self::own() }
    }

    /// Keeps a pod on the nodes. A term can name only one.
    pub(crate) fn confine(&self, pod: &mut Value) {
        let term = |node| json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": [node] }] });
        if !self.nodes.is_empty() {
            pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({ "nodeSelectorTerms": Value::from_iter(self.nodes.iter().map(term)) });
        }
    }
}
