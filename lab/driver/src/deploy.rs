//! Putting a cell's objects into the cluster, and taking them out.

mod cordon;
mod guest;
mod load;
mod manifests;
mod own;
mod place;
mod volumes;
mod workloads;

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet},
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{
    Api, Client,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
        PostParams,
    },
};
use lab_analysis::Cell;
use lab_model::event::Role;
use serde_json::{Value, json};

pub(crate) use self::{
    cordon::{cordon, uncordon, uncordon_all},
    guest::{GUEST_KINDS, objection_to_manifests},
    load::Load,
    manifests::{
        CONTAINER_ANNOTATION, CONTROL_PLANE_LABEL, Images, Instance, NAMESPACE, ROLE_LABEL, Swap,
    },
    own::Refusal,
    place::Place,
};

/// Makes the namespace, and undoes what a killed lab may have left in the cluster.
pub(crate) async fn prepare(kube: &Client) -> kube::Result<()> {
    apply(kube, manifests::namespace(NAMESPACE)).await?;
    apply(kube, manifests::service_account(NAMESPACE)).await?;
    uncordon_all(kube, &Place::own()).await?;
    remove_all(kube, &Place::own()).await
}

impl Instance {
    /// Makes the Service of the replicas or of Redis, and gives its address.
    pub(crate) async fn expose(
        &self,
        kube: &Client,
        cell: &Cell,
        role: Role,
    ) -> kube::Result<SocketAddr> {
        let service = apply(kube, self.service(cell, role)).await?;
        let spec = &service.data["spec"];
        let address: (IpAddr, u16) =
            serde_json::from_value(json!([spec["clusterIP"], spec["ports"][0]["port"]]))
                .map_err(kube::Error::SerdeError)?;
        Ok(address.into())
    }

    /// Starts what is built in: Redis if it has an image, the replicas, and a client on each node.
    pub(crate) async fn start(
        &self,
        kube: &Client,
        cell: &Cell,
        service: SocketAddr,
    ) -> kube::Result<()> {
        let mut redis = None;
        if let Some(deployment) = self.redis() {
            redis = Some(self.expose(kube, cell, Role::Redis).await?);
            apply(kube, deployment).await?;
        }
        if self.own(Role::Server).is_none() {
            apply(kube, self.servers(&cell.server, redis)).await?;
        }
        if self.own(Role::Client).is_none() {
            apply(kube, self.clients(cell, service)).await?;
        }
        Ok(())
    }

    /// Changes the workload of the replicas or of Redis.
    pub(crate) async fn change(&self, kube: &Client, role: Role, spec: Value) -> kube::Result<()> {
        let built_in = self.name(role);
        let (kind, name) =
            self.own(role).map_or(("Deployment", &*built_in), |it| (it.kind(), it.name()));
        let workloads = api(kube, "apps/v1", kind, Some(self.namespace(role)));
        let patch = Patch::Merge(json!({ "spec": spec }));
        workloads.patch_metadata(name, &PatchParams::default(), &patch).await.map(drop)
    }
}

fn api(kube: &Client, version: &str, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let (group, version) = version.split_once('/').unwrap_or(("", version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(kube.clone(), namespace, &resource),
        None => Api::all_with(kube.clone(), &resource),
    }
}

/// A manifest as an object, and where that goes.
fn route(kube: &Client, manifest: Value) -> kube::Result<(Api<DynamicObject>, DynamicObject)> {
    let object: DynamicObject =
        serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?;
    let types = object.types.as_ref().expect("our manifests have a kind");
    Ok((api(kube, &types.api_version, &types.kind, object.metadata.namespace.as_deref()), object))
}

pub(crate) async fn apply(kube: &Client, manifest: Value) -> kube::Result<DynamicObject> {
    let (api, object) = route(kube, manifest)?;
    let name = object.metadata.name.as_deref().unwrap_or_default();
    api.patch(name, &PatchParams::apply("lab").force(), &Patch::Apply(&object)).await
}

/// Fails if the object is there already.
pub(crate) async fn create(kube: &Client, manifest: Value) -> kube::Result<DynamicObject> {
    let (api, object) = route(kube, manifest)?;
    api.create(&PostParams::default(), &object).await
}

/// Deletes the objects of every cell.
///
/// Deleting the namespace would take seconds, and load the API server during the next cell.
pub(crate) async fn remove_all(kube: &Client, place: &Place) -> kube::Result<()> {
    let ours = ListParams::default().labels(manifests::INSTANCE_LABEL);
    let at_once = DeleteParams::background().grace_period(0);
    // Owners go first, so that they do not replace what they own.
    for resource in [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<ReplicaSet>(&()),
        ApiResource::erase::<DaemonSet>(&()),
        ApiResource::erase::<Pod>(&()),
        ApiResource::erase::<Service>(&()),
        ApiResource::erase::<EndpointSlice>(&()),
    ] {
        let api = Api::<DynamicObject>::namespaced_with(kube.clone(), &place.namespace, &resource);
        api.delete_collection(&at_once, &ours).await?;
    }
    if place.is_guest {
        guest::remove_all(kube, &place.namespace).await
    } else {
        own::remove_all(kube).await
    }
}
