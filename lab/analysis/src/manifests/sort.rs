//! Which objects are applied, and in what order.

use std::collections::HashSet;

use serde_json::Value;

use super::object::Object;

/// A kind of object that the lab applies.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Its `apiVersion`.
    pub version: &'static str,
    /// Its name.
    pub name: &'static str,
    /// Whether its objects are in a namespace.
    pub is_namespaced: bool,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

const fn namespaced(version: &'static str, name: &'static str) -> Kind {
    Kind { version, name, is_namespaced: true }
}

/// Each comes after those that it needs.
pub const KINDS: [Kind; 15] = [
    namespaced("v1", "ServiceAccount"),
    Kind { is_namespaced: false, ..namespaced(RBAC, "ClusterRole") },
    Kind { is_namespaced: false, ..namespaced(RBAC, "ClusterRoleBinding") },
    namespaced(RBAC, "Role"),
    namespaced(RBAC, "RoleBinding"),
    namespaced("v1", "Secret"),
    namespaced("v1", "ConfigMap"),
    namespaced("v1", "PersistentVolumeClaim"),
    namespaced("v1", "Service"),
    namespaced("policy/v1", "PodDisruptionBudget"),
    namespaced("v1", "Pod"),
    namespaced("batch/v1", "Job"),
    namespaced("apps/v1", "StatefulSet"),
    namespaced("apps/v1", "DaemonSet"),
    namespaced("apps/v1", "Deployment"),
];

const ENTRANCES: [&str; 7] =
    ["Ingress", "Gateway", "HTTPRoute", "GRPCRoute", "Route", "IngressRoute", "HTTPProxy"];

pub(super) fn rank(object: &Object) -> Option<usize> {
    KINDS.iter().position(|it| (it.version, it.name) == (object.version(), object.kind()))
}

/// The objects to apply, and a line for each of the others.
pub(super) fn applied(all: &[Object]) -> (Vec<Object>, Vec<String>) {
    let (mut applied, mut skipped, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    // The lab makes each namespace that is used.
    for object in all.iter().rev().filter(|it| it.kind() != "Namespace") {
        let hooks = object.text("/metadata/annotations/helm.sh~1hook");
        let reason = if object.kind().is_empty() {
            format!("{} (it has no `kind`)", object.place)
        } else if rank(object).is_none() {
            format!("{object} (the lab applies no such kind of `{}`)", object.version())
        } else if !hooks.is_empty() && !hooks.contains("-install") {
            format!("{object} (Helm's `{hooks}` hook)")
        } else if object.name().is_empty() {
            format!("the {} at {} (it has no name)", object.kind(), object.place)
        } else if !seen.insert((object.kind(), object.namespace(), object.name())) {
            format!("{object} at {} (a later one replaces it)", object.place)
        } else {
            applied.push(object.clone());
            continue;
        };
        skipped.push(reason);
    }
    applied.reverse();
    applied.sort_by_key(rank);
    skipped.reverse();
    (applied, skipped)
}

/// The load balancers and routes that may lead to `server` from outside the cluster.
pub(super) fn list_entrances(all: &[Object], server: &Object) -> Vec<String> {
    let services = all.iter().filter(|object| object.kind() == "Service");
    let is_own = |service: &Object| service.selects_pods_of(server);
    let entrances = all.iter().filter_map(|object| {
        if object.kind() == "Service" {
            let is_entrance = object.spec()["type"] == "LoadBalancer" && is_own(object);
            return is_entrance.then(|| format!("the LoadBalancer {object}"));
        }
        ENTRANCES.contains(&object.kind()).then_some(())?;
        let backends =
            services.clone().filter(|service| contains_string(object.spec(), service.name()));
        let backends: Vec<_> = backends.collect();
        (backends.is_empty() || backends.into_iter().any(is_own)).then(|| object.to_string())
    });
    entrances.collect()
}

fn contains_string(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| contains_string(item, text)),
        Value::Object(fields) => fields.values().any(|field| contains_string(field, text)),
        scalar => scalar == text,
    }
}
