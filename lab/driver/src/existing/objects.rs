//! The namespace and the agents' DaemonSet, as manifests.

use std::env;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::deploy::Place;

/// The lab's namespace in an existing cluster, unless the user names another.
pub const DEFAULT_NAMESPACE: &str = "lab";
pub(super) const AGENTS: &str = "lab-agent";
/// Every agent's pod has this label, as has their DaemonSet.
pub(super) const AGENT_LABEL: &str = "lab/agent";
const TENURE_LABEL: &str = "lab/namespace";
const CGROUPS: &str = "/sys/fs/cgroup";

/// How long a namespace is the lab's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tenure {
    /// The lab made it, and removes it.
    Passing,
    /// An administrator made it for the lab.
    Kept,
}

impl Tenure {
    /// `None` if the namespace is somebody else's.
    pub(super) fn of(namespace: &Namespace) -> Option<Self> {
        let label = namespace.labels().get(TENURE_LABEL)?;
        [Self::Passing, Self::Kept].into_iter().find(|it| it.word() == label)
    }

    fn word(self) -> &'static str {
        match self {
            Self::Passing => "passing",
            Self::Kept => "kept",
        }
    }
}

pub(super) fn namespace(name: &str, tenure: Tenure) -> Value {
    let labels =
        json!({ TENURE_LABEL: tenure.word(), "pod-security.kubernetes.io/enforce": "privileged" });
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })
}

/// The folder of a node in which guards note what they must undo. It outlasts an agent's pod.
pub(super) fn undo_folder(namespace: &str) -> String {
    format!("/run/lab-undo-{namespace}")
}

/// Its pods only wait. An agent is a process that the runner starts in one, and ends with its pipe.
pub(super) fn daemon_set(place: &Place, image: &str) -> Value {
    let labels = json!({ AGENT_LABEL: "true" });
    let log = env::var("LAB_LOG").map(|filter| json!({ "name": "LAB_LOG", "value": filter }));
    let container = json!({
        "name": "agent",
        "image": image,
        "imagePullPolicy": place.pull_policy,
        "command": ["sleep", "infinity"],
        "env": Value::from_iter(log),
        "securityContext": { "privileged": true },
        "resources": { "requests": { "cpu": "50m", "memory": "64Mi" } },
        "volumeMounts": [
            { "name": "cgroups", "mountPath": CGROUPS },
            { "name": "undo", "mountPath": "/run/lab-undo" },
        ],
    });
    let mut pod = json!({
        // The node's rules and its pods' processes are in these.
        "hostNetwork": true,
        "hostPID": true,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "tolerations": [{ "operator": "Exists" }],
        "containers": [container],
        "volumes": [
            { "name": "cgroups", "hostPath": { "path": CGROUPS } },
            { "name": "undo", "hostPath": { "path": undo_folder(&place.namespace), "type": "DirectoryOrCreate" } },
        ],
    });
    place.confine(&mut pod);
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": { "name": AGENTS, "namespace": place.namespace, "labels": labels },
        "spec": {
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": pod },
        },
    })
}
