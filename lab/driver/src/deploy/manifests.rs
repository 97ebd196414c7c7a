//! The names, labels and Services of a cell's objects.

use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use lab_analysis::{
    Cell,
    manifests::{App, Object},
};
use lab_image::workload::SERVICE_PORT;
use lab_model::{Protocol, Stack, event::Role};
use serde_json::{Value, json};

use super::Place;
use crate::cluster::Guests;

pub(crate) const NAMESPACE: &str = "lab";
pub(crate) const ROLE_LABEL: &str = "lab/role";
/// Names the container that stands for a pod of the user's.
pub(crate) const CONTAINER_ANNOTATION: &str = "lab/container";
pub(crate) const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
pub(super) const INSTANCE_LABEL: &str = "lab/instance";
pub(super) const REDIS_PORT: u16 = 6379;

/// What a cell's pods run.
pub(crate) struct Images {
    pub(crate) workload: String,
    /// The words that start `lab` in that image.
    pub(crate) command: Vec<String>,
    pub(crate) redis: Option<String>,
    pub(crate) guests: Guests,
    pub(crate) mesh_swap: Option<Swap>,
}

/// The two images between which a trigger rolls a part of the mesh.
pub(crate) struct Swap {
    pub(crate) installed: String,
    pub(crate) other: String,
}

/// One deployment of a cell. Its random tag keeps it apart from one that is still going away.
pub(crate) struct Instance {
    pub(super) tag: String,
    /// The user's manifests, if they take the built-in server's place.
    pub(super) app: Option<Arc<App>>,
    pub(crate) images: Images,
    pub(crate) place: Place,
}

pub(super) fn namespace(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } })
}

/// Pods are refused until the controller has made this, and then tried again only later.
pub(super) fn service_account(namespace: &str) -> Value {
    let metadata = json!({ "name": "default", "namespace": namespace });
    json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })
}

impl Instance {
    pub(crate) fn new(images: Images, app: Option<Arc<App>>, place: Place) -> Self {
        let tag = std::iter::repeat_with(fastrand::lowercase).take(4).collect();
        Self { tag, app, images, place }
    }

    /// Where to look for its objects. A guest may look only into its own namespace.
    pub(crate) fn api<K>(&self, kube: &Client) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        match self.place.is_guest {
            true => Api::namespaced(kube.clone(), &self.place.namespace),
            false => Api::all(kube.clone()),
        }
    }

    /// The workload of the user's that plays this part, if one does.
    pub(super) fn own(&self, role: Role) -> Option<&Object> {
        let app = self.app.as_ref()?;
        match role {
            Role::Server => Some(&app.server),
            Role::Client => app.client.as_ref(),
            Role::Dependency => app.dependency.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn namespace(&self, role: Role) -> &str {
        self.own(role)
            .filter(|_| !self.place.is_guest)
            .map_or(&self.place.namespace, Object::namespace)
    }

    /// Spreads the replicas over the nodes, as far as that is possible.
    pub(super) fn spread(&self) -> Value {
        json!([{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": { "matchLabels": self.labels(Role::Server) },
        }])
    }

    pub(crate) fn pods_selector(&self) -> String {
        format!("{INSTANCE_LABEL}={}", self.tag)
    }

    /// Selects the EndpointSlices of the replicas, which inherit their Service's labels.
    pub(crate) fn slices_selector(&self) -> String {
        format!("{},{ROLE_LABEL}={}", self.pods_selector(), Role::Server)
    }

    /// The host name of the replicas' Service.
    pub(crate) fn host(&self) -> String {
        format!("{}.{}.svc.cluster.local", self.name(Role::Server), self.place.namespace)
    }

    pub(super) fn service(&self, cell: &Cell, role: Role) -> Value {
        let (port, target_port) =
            if role == Role::Redis { (REDIS_PORT, REDIS_PORT) } else { (80, SERVICE_PORT) };
        // A mesh takes the protocol from the port's name.
        let name = match (role, cell.server.stack, cell.clients.protocol) {
            (Role::Redis, ..) => "tcp",
            (_, Stack::Grpc, _) => "grpc",
            (_, _, Protocol::H2c) => "http2",
            _ => "http",
        };
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": self.metadata(role),
            "spec": { "selector": self.labels(role), "ports": [{ "name": name, "port": port, "targetPort": target_port }] },
        })
    }

    pub(super) fn name(&self, role: Role) -> String {
        format!("{role}-{}", self.tag)
    }

    pub(super) fn labels(&self, role: Role) -> Value {
        json!({ INSTANCE_LABEL: self.tag, ROLE_LABEL: role })
    }

    pub(super) fn metadata(&self, role: Role) -> Value {
        json!({ "name": self.name(role), "namespace": self.place.namespace, "labels": self.labels(role) })
    }
}
