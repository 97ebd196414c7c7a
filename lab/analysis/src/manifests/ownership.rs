//! Objects in a dump of a cluster that the user did not write: the cluster's own, and those that a
//! controller creates. Applying them would replace parts of the lab's cluster, or duplicate pods.

use super::object::{Object, items};

const SYSTEM_NAMESPACES: [&str; 4] =
    ["kube-system", "kube-public", "kube-node-lease", "local-path-storage"];
/// Names that the lab's cluster uses in those namespaces, and for cluster-wide RBAC.
const COMPONENT_NAMES: [&str; 10] = [
    "kube-proxy",
    "kube-dns",
    "coredns",
    "system:coredns",
    "kindnet",
    "kubeadm-config",
    "kubelet-config",
    "cluster-info",
    "extension-apiserver-authentication",
    "local-path-provisioner",
];
/// An operator does not run in the lab's cluster, so its Deployments and Secrets are applied.
const BUILT_IN_CONTROLLERS: [&str; 6] =
    ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"];

/// Returns the user's objects, and a description of each other object.
pub(super) fn partition(objects: Vec<Object>) -> (Vec<Object>, Vec<String>) {
    // Otherwise the workload under test may itself be an add-on in `kube-system`.
    let is_application_dump = objects.iter().any(|object| {
        object.is_replicated()
            && !is_in_system_namespace(object)
            && !object.text("/metadata/uid").is_empty()
    });
    let (mut retained, mut skipped) = (Vec::new(), Vec::new());
    for object in objects {
        if let Some(controller) = find_controller(&object) {
            skipped.push(format!("{object} (its {controller} creates it)"));
        } else if is_cluster_component(&object)
            || (is_application_dump && is_in_system_namespace(&object))
        {
            skipped.push(format!("{object} (it belongs to the cluster itself)"));
        } else {
            retained.push(object);
        }
    }
    (retained, skipped)
}

fn find_controller(object: &Object) -> Option<&str> {
    let owners = items(&object.value["metadata"]["ownerReferences"]);
    let kind = owners.iter().find(|owner| owner["controller"] == true)?["kind"].as_str()?;
    let is_generated = matches!(object.kind(), "Pod" | "ReplicaSet");
    (is_generated || BUILT_IN_CONTROLLERS.contains(&kind)).then_some(kind)
}

fn is_in_system_namespace(object: &Object) -> bool {
    SYSTEM_NAMESPACES.contains(&object.namespace())
}

fn is_cluster_component(object: &Object) -> bool {
    match (object.kind(), object.name()) {
        ("Service", "kubernetes") if object.namespace() == "default" => true,
        ("ConfigMap", "kube-root-ca.crt") => true,
        ("ClusterRole" | "ClusterRoleBinding", name) => {
            COMPONENT_NAMES.contains(&name)
                || name.starts_with("kubeadm:")
                || object.text("/metadata/labels/kubernetes.io~1bootstrapping") == "rbac-defaults"
        }
        (_, name) => is_in_system_namespace(object) && COMPONENT_NAMES.contains(&name),
    }
}
