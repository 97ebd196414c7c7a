//! Istio's objects in the API: its own workloads, and the configuration of a cell.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::Namespace,
};
use kube::{
    Api, Client, Discovery, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
use lab_model::{Instant, MeshImage, MeshMode, event::Role};
use serde_json::{Value, json};

use crate::deploy::{self, NAMESPACE, ROLE_LABEL};

/// Istio's own namespace.
pub(crate) const SYSTEM: &str = "istio-system";
const OURS: &str = "lab/mesh-object";
const GROUPS: [&str; 4] =
    ["networking.istio.io", "security.istio.io", "telemetry.istio.io", "extensions.istio.io"];
const POLICY: &str = "lab-deny";

/// Each part with its workload's name, a label whose value that is, and its container.
const PARTS: [(Role, &str, &str, &str); 3] = [
    (Role::Istiod, "istiod", "app", "discovery"),
    (Role::Ztunnel, "ztunnel", "app", "istio-proxy"),
    (Role::Cni, "istio-cni-node", "k8s-app", "install-cni"),
];

/// The part of the mesh that a pod with these labels is.
pub(crate) fn role_of(labels: &BTreeMap<String, String>) -> Option<Role> {
    let found =
        PARTS.iter().find(|(_, name, label, _)| labels.get(*label).is_some_and(|it| it == name));
    found.map(|it| it.0)
}

/// Puts the cells' namespace into the mesh, and undoes what a killed lab may have left.
pub(crate) async fn prepare(
    kube: &Client,
    mode: MeshMode,
    installed: &BTreeMap<MeshImage, String>,
) -> kube::Result<()> {
    let labels = match mode {
        MeshMode::Sidecar => json!({ "istio-injection": "enabled" }),
        MeshMode::Ambient => json!({ "istio.io/dataplane-mode": "ambient" }),
    };
    let patch = Patch::Merge(json!({ "metadata": { "labels": labels } }));
    Api::<Namespace>::all(kube.clone()).patch(NAMESPACE, &PatchParams::default(), &patch).await?;
    for (role, ..) in PARTS {
        if let Some(image) = role.mesh_image().and_then(|it| installed.get(&it)) {
            set_image(kube, role, image).await?;
        }
    }
    remove_all(kube).await
}

/// Applies a cell's manifests, with `host` in place of `$(SERVICE)`.
pub(crate) async fn apply_manifests(
    kube: &Client,
    manifests: &[Value],
    host: &str,
) -> kube::Result<()> {
    for manifest in manifests {
        let text = manifest.to_string().replace("$(SERVICE)", host);
        apply(kube, serde_json::from_str(&text).map_err(kube::Error::SerdeError)?).await?;
    }
    Ok(())
}

pub(crate) async fn deny(kube: &Client, account: &str) -> kube::Result<()> {
    let principal = format!("*/ns/{NAMESPACE}/sa/{account}");
    let policy = json!({
        "apiVersion": "security.istio.io/v1",
        "kind": "AuthorizationPolicy",
        "metadata": { "name": POLICY },
        "spec": {
            "selector": { "matchLabels": { ROLE_LABEL: Role::Server } },
            "action": "DENY",
            "rules": [{ "from": [{ "source": { "principals": [principal] } }] }],
        },
    });
    apply(kube, policy).await
}

pub(crate) async fn allow(kube: &Client) -> kube::Result<()> {
    let kind = kube::api::GroupVersionKind::gvk("security.istio.io", "v1", "AuthorizationPolicy");
    let policies = Api::<DynamicObject>::namespaced_with(
        kube.clone(),
        NAMESPACE,
        &ApiResource::from_gvk(&kind),
    );
    let ours = ListParams::default().fields(&format!("metadata.name={POLICY}"));
    policies.delete_collection(&DeleteParams::default(), &ours).await.map(drop)
}

/// Deletes every object of Istio's kinds that a cell has made, in any namespace.
pub(crate) async fn remove_all(kube: &Client) -> kube::Result<()> {
    let discovery = Discovery::new(kube.clone()).filter(&GROUPS).run().await?;
    for (resource, _) in discovery.groups().flat_map(|it| it.resources_by_stability()) {
        let everywhere = Api::<DynamicObject>::all_with(kube.clone(), &resource);
        for object in everywhere.list_metadata(&ListParams::default().labels(OURS)).await? {
            let namespace = object.namespace().unwrap_or_default();
            let api = Api::<DynamicObject>::namespaced_with(kube.clone(), &namespace, &resource);
            api.delete(&object.name_any(), &DeleteParams::default()).await?;
        }
    }
    Ok(())
}

pub(crate) async fn roll(kube: &Client, role: Role) -> kube::Result<()> {
    let annotations = json!({ "lab/version": Instant::now().0.to_string() });
    change(kube, role, |_| json!({ "metadata": { "annotations": annotations } })).await
}

pub(crate) async fn set_image(kube: &Client, role: Role, image: &str) -> kube::Result<()> {
    change(
        kube,
        role,
        |name| json!({ "spec": { "containers": [{ "name": name, "image": image }] } }),
    )
    .await
}

async fn change(
    kube: &Client,
    role: Role,
    template: impl FnOnce(&str) -> Value,
) -> kube::Result<()> {
    let (_, name, _, container) = PARTS.iter().find(|it| it.0 == role).expect("a part of the mesh");
    let resource = match role {
        Role::Istiod => ApiResource::erase::<Deployment>(&()),
        _ => ApiResource::erase::<DaemonSet>(&()),
    };
    let patch = Patch::Strategic(json!({ "spec": { "template": template(container) } }));
    let api = Api::<DynamicObject>::namespaced_with(kube.clone(), SYSTEM, &resource);
    api.patch_metadata(name, &PatchParams::default(), &patch).await.map(drop)
}

async fn apply(kube: &Client, manifest: Value) -> kube::Result<()> {
    let mut object = json!({ "metadata": { "namespace": NAMESPACE, "labels": { OURS: "true" } } });
    json_patch::merge(&mut object, &manifest);
    deploy::apply(kube, object).await.map(drop)
}
