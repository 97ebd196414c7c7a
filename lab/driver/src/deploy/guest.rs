//! The user's own objects in an existing cluster, where all of them go into the lab's namespace.

use std::{collections::BTreeSet, net::SocketAddr};

use kube::{
    Client,
    api::{DeleteParams, ListParams},
};
use lab_analysis::{
    Cell,
    manifests::{App, Fitted, Object, items, items_mut, slot},
};
use serde_json::Value;

use super::{Instance, Refusal, api, manifests::INSTANCE_LABEL, own::until_gone};

/// The kinds that reach no further than their namespace, each with its `apiVersion` and resource.
/// An owner comes before what it owns.
pub(crate) const GUEST_KINDS: [(&str, &str, &str); 9] = [
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("batch/v1", "Job", "jobs"),
    ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
    ("v1", "Pod", "pods"),
    ("v1", "Service", "services"),
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "Secret", "secrets"),
    ("v1", "ServiceAccount", "serviceaccounts"),
];

/// Why a cell's manifests cannot be put into an existing cluster, if they cannot.
pub(crate) fn objection_to_manifests(cell: &Cell, app: &App) -> Option<String> {
    let objects = app.fitted(cell);
    if !cell.server.load.is_empty() {
        return Some("`--load` cannot reach these nodes, which pull their images".into());
    }
    if BTreeSet::from_iter(objects.iter().map(|it| it.written.namespace())).len() > 1 {
        return Some("the manifests use several namespaces, and the lab has one".into());
    }
    objects.iter().find_map(|it| Some(format!("{} {}", it.written, reach(it.written)?)))
}

/// What an object needs beyond the namespace.
fn reach(object: &Object) -> Option<&'static str> {
    let pod = object.pod();
    let is_on_host = |container: &Value| {
        container["securityContext"]["privileged"] == true
            || items(&container["ports"]).iter().any(|it| it["hostPort"].as_u64() > Some(0))
    };
    let uses_host = ["hostNetwork", "hostPID", "hostIPC"].iter().any(|key| pod[key] == true)
        || items(&pod["volumes"]).iter().any(|it| it.get("hostPath").is_some())
        || object.all_containers().any(is_on_host);
    if !GUEST_KINDS.iter().any(|(_, kind, _)| *kind == object.kind()) {
        Some("is of a kind that the lab does not make in an existing cluster")
    } else if !items(&object.spec()["volumeClaimTemplates"]).is_empty() {
        Some("claims storage, which the lab does not in an existing cluster")
    } else if uses_host {
        Some("reaches into its node, which the lab does not allow in an existing cluster")
    } else {
        pod.get("runtimeClassName").map(|_| "has a runtime class, which the lab would take away")
    }
}

impl Instance {
    /// Makes all of the user's objects, and gives the address of their Service.
    pub(crate) async fn install_as_guest(
        &self,
        kube: &Client,
        cell: &Cell,
        app: &App,
    ) -> Result<SocketAddr, Refusal> {
        let mut objects = app.fitted(cell);
        for object in &mut objects {
            self.adopt(object);
            self.move_in(object);
        }
        self.make(kube, app, objects).await
    }

    fn move_in(&self, Fitted { written, value, .. }: &mut Fitted<'_>) {
        *slot(value, &["metadata", "namespace"]) = self.place.namespace.as_str().into();
        let Some(path) = written.template_path() else { return };
        let pod = slot(slot(value, path), &["spec"]);
        *slot(pod, &["imagePullSecrets"]) = written.pod()["imagePullSecrets"].clone();
        self.place.confine(pod);
        for key in ["initContainers", "containers"] {
            for container in items_mut(pod, key) {
                *slot(container, &["imagePullPolicy"]) = "IfNotPresent".into();
            }
        }
    }
}

/// Waits until the pods are gone, since the next cell uses the same names.
pub(super) async fn remove_all(kube: &Client, namespace: &str) -> kube::Result<()> {
    let ours = ListParams::default().labels(INSTANCE_LABEL);
    for (version, kind, _) in GUEST_KINDS {
        let objects = api(kube, version, kind, Some(namespace));
        match objects.delete_collection(&DeleteParams::background().grace_period(0), &ours).await {
            // An account without the rights for manifests has made none.
            Err(kube::Error::Api(status)) if status.is_forbidden() => {}
            other => _ = other?,
        }
    }
    until_gone([api(kube, "v1", "Pod", Some(namespace))]).await
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    const NGINX: &str = include_str!("../../../../examples/nginx.yaml");

    fn objection(manifests: &str) -> Option<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, manifests).unwrap();
        let given = json!({ "trigger": { "kind": "pod-deletion" }, "server": { "manifests": [file.path()] } });
        let cell = Cell::from_flags(&given).unwrap();
        objection_to_manifests(&cell, cell.app.as_ref().unwrap())
    }

    #[test]
    fn manifests_that_reach_beyond_one_namespace_are_refused() {
        assert_eq!(objection(NGINX), None);
        let pod = |spec| {
            format!("apiVersion: v1, kind: Pod, metadata: {{ name: a }}, spec: {{ {spec} }}")
        };
        let secret =
            |it| format!("apiVersion: v1, kind: Secret, metadata: {{ name: a, namespace: {it} }}");
        for (more, why) in [
            (pod("hostPID: true"), "its node"),
            (pod("volumes: [{ hostPath: { path: / } }]"), "its node"),
            (pod("containers: [{ ports: [{ hostPort: 80 }] }]"), "its node"),
            (pod("initContainers: [{ securityContext: { privileged: true } }]"), "its node"),
            (pod("runtimeClassName: gvisor"), "runtime class"),
            (
                "apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: a }".into(),
                "of a kind",
            ),
            ([secret("a"), secret("b")].join(" }\n---\n{ "), "several"),
        ] {
            let objection = objection(&format!("{NGINX}---\n{{ {more} }}"));
            assert!(objection.as_ref().is_some_and(|it| it.contains(why)), "{more}: {objection:?}");
        }
    }
}
