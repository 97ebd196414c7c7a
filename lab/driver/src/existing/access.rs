//! The rights that the lab needs, as manifests for an administrator to apply.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::objects::{Tenure, namespace};
use crate::deploy::GUEST_KINDS;

const ACCOUNT: &str = "lab";
const RBAC: &str = "rbac.authorization.k8s.io";

/// An API group, a resource, and its verbs.
type Right = (&'static str, &'static str, &'static [&'static str]);

/// To apply an object takes both of the first two.
const OWNING: &[&str] = &["create", "patch", "deletecollection"];

const IN_NAMESPACE: &[Right] = &[
    // A Role reaches only its own.
    ("", "namespaces", &["get"]),
    ("", "pods", &["list", "watch", "patch", "delete", "deletecollection"]),
    // A WebSocket opens with a GET, and newer API servers ask for `create` as well.
    ("", "pods/exec", &["get", "create"]),
    ("", "services", OWNING),
    ("apps", "deployments", OWNING),
    ("apps", "daemonsets", OWNING),
    ("apps", "replicasets", &["deletecollection"]),
    ("discovery.k8s.io", "endpointslices", &["list", "watch", "deletecollection"]),
];
const IN_CLUSTER: &[Right] = &[("", "nodes", &["list"])];

const DISTURBING_IN_NAMESPACE: &[Right] = &[
    ("", "pods/eviction", &["create"]),
    ("discovery.k8s.io", "endpointslices", &["create", "patch"]),
];
const DISTURBING_IN_CLUSTER: &[Right] = &[("", "nodes", &["patch", "watch"])];

/// Beside making and removing their objects. The last two tell why a pod does not start.
const FOR_MANIFESTS: &[Right] =
    &[("apps", "statefulsets", &["patch"]), ("", "pods/log", &["get"]), ("", "events", &["list"])];

/// A namespace that outlasts runs, and a ServiceAccount that can run cells in it, as YAML.
pub fn manifests(name: &str, disturbs_nodes: bool, runs_manifests: bool) -> String {
    let (mut local_rights, mut global_rights) = (IN_NAMESPACE.to_vec(), IN_CLUSTER.to_vec());
    if disturbs_nodes {
        local_rights.extend(DISTURBING_IN_NAMESPACE);
        global_rights.extend(DISTURBING_IN_CLUSTER);
    }
    if runs_manifests {
        local_rights.extend(FOR_MANIFESTS);
        local_rights.extend(GUEST_KINDS.map(|(version, _, resource)| -> Right {
            (
                version.split_once('/').map_or("", |it| it.0),
                resource,
                &["create", "deletecollection"],
            )
        }));
    }
    let grant = |kind: &str, metadata: Value, rules: Value| {
        let version = format!("{RBAC}/v1");
        [
            json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules }),
            json!({
                "apiVersion": version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": { "apiGroup": RBAC, "kind": kind, "name": metadata["name"] },
                "subjects": [{ "kind": "ServiceAccount", "name": ACCOUNT, "namespace": name }],
            }),
        ]
    };
    let (local, global) =
        (json!({ "name": ACCOUNT, "namespace": name }), json!({ "name": format!("lab:{name}") }));
    let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": local });
    let objects = [
        [namespace(name, Tenure::Kept), account],
        grant("Role", local, rules(local_rights)),
        grant("ClusterRole", global, rules(global_rights)),
    ];
    serde_saphyr::to_string_multiple(objects.as_flattened()).expect("manifests are plain data")
}

/// One for each resource.
fn rules(rights: Vec<Right>) -> Value {
    let mut merged = BTreeMap::<_, BTreeSet<&str>>::new();
    for (group, resource, verbs) in rights {
        merged.entry((group, resource)).or_default().extend(verbs);
    }
    Value::from_iter(merged.into_iter().map(|((group, resource), verbs)| {
        json!({ "apiGroups": [group], "resources": [resource], "verbs": verbs })
    }))
}
