//! Putting the user's own objects into their namespaces, and taking them out.

use std::{collections::BTreeSet, net::SocketAddr, time::Duration};

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
use lab_analysis::{
    Cell,
    manifests::{App, Fitted, KINDS, items_mut, slot},
};
use lab_model::event::Role;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    Instance, api, apply, create,
    manifests::{self, CONTAINER_ANNOTATION, INSTANCE_LABEL, ROLE_LABEL},
    volumes,
};
use crate::cluster::{Cluster, ClusterError};

/// Marks a namespace that may hold objects of the user's.
const GUEST_LABEL: &str = "lab/guest";
const REMOVAL: Duration = Duration::from_secs(60);
const RECHECK: Duration = Duration::from_millis(100);

/// Why the user's objects are not all in the cluster.
pub(crate) enum Refusal {
    /// The API server found one of them invalid.
    Invalid(String),
    Cluster(ClusterError),
}

impl<E: Into<ClusterError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Cluster(error.into())
    }
}

impl Instance {
    /// Makes all of the user's objects, and gives the address of their Service.
    pub(crate) async fn install(
        &self,
        cluster: &Cluster,
        cell: &Cell,
        app: &App,
    ) -> Result<SocketAddr, Refusal> {
        let (kube, mut objects) = (cluster.kube(), app.fitted(cell));
        objects.iter_mut().for_each(|object| self.adopt(object));
        for name in BTreeSet::from_iter(objects.iter().map(|it| it.written.namespace())) {
            let mut namespace = manifests::namespace(name);
            namespace["metadata"]["labels"][GUEST_LABEL] = "true".into();
            apply(&kube, namespace)
                .await
                .map_err(|error| refusal(app, &format!("Namespace/{name}"), error))?;
            apply(&kube, manifests::service_account(name)).await?;
        }
        self.provide_volumes(cluster, &mut objects).await?;
        self.make(&kube, app, objects).await
    }

    /// A guest replaces nothing, since what is there is an administrator's.
    pub(super) async fn make(
        &self,
        kube: &Client,
        app: &App,
        objects: Vec<Fitted<'_>>,
    ) -> Result<SocketAddr, Refusal> {
        let mut address = Value::Null;
        for Fitted { written, value, .. } in objects {
            // Like Helm, creating lets unknown fields and repeated variables pass.
            let made = match create(kube, value.clone()).await {
                Err(kube::Error::Api(status))
                    if status.is_already_exists() && !self.place.is_guest =>
                {
                    apply(kube, value).await
                }
                other => other,
            };
            let made = made.map_err(|it| refusal(app, &written.to_string(), it))?;
            if *written == app.service {
                address = made.data["spec"]["clusterIP"].clone();
            }
        }
        let ip = address.as_str().and_then(|it| it.parse().ok());
        let ip = ip.ok_or_else(|| Refusal::Invalid(format!("{} got no address", app.service)))?;
        Ok(SocketAddr::new(ip, app.port))
    }

    /// Labels an object and its pods as this instance's.
    pub(super) fn adopt(&self, Fitted { written, value, role, container }: &mut Fitted<'_>) {
        self.label(value, *role);
        let Some(path) = written.template_path() else { return };
        let template = slot(value, path);
        self.label(template, *role);
        *slot(template, &["metadata", "annotations", CONTAINER_ANNOTATION]) = container.clone();
        let pod = slot(template, &["spec"]);
        if *role == Some(Role::Server) && written.kind() != "DaemonSet" {
            *slot(pod, &["topologySpreadConstraints"]) = self.spread();
        }
        for key in ["initContainers", "containers"] {
            for image in items_mut(pod, key).iter_mut().filter_map(|it| it.get_mut("image")) {
                *image = json!(image.as_str().map(|it| self.images.guests.name_in_nodes(it)));
            }
        }
    }

    pub(super) fn label(&self, object: &mut Value, role: Option<Role>) {
        *slot(object, &["metadata", "labels", INSTANCE_LABEL]) = self.tag.as_str().into();
        if let Some(role) = role {
            object["metadata"]["labels"][ROLE_LABEL] = json!(role);
        }
    }
}

fn refusal(app: &App, object: &str, error: kube::Error) -> Refusal {
    let why = match error {
        kube::Error::Api(status) if status.code < 500 => status.message,
        kube::Error::SerdeError(error) => error.to_string(),
        other => return other.into(),
    };
    let why = if object.starts_with("Secret/") {
        "its reason might quote a value".into()
    } else {
        app.redact(&why)
    };
    Refusal::Invalid(format!("the API server refuses {object}: {why}"))
}

/// Waits until pods and volumes are gone, since the next cell uses the same names.
pub(super) async fn remove_all(kube: &Client) -> kube::Result<()> {
    let namespaces = Api::<Namespace>::all(kube.clone());
    let guests = namespaces.list_metadata(&ListParams::default().labels(GUEST_LABEL)).await?;
    let ours = ListParams::default().labels(INSTANCE_LABEL);
    let at_once = DeleteParams::background().grace_period(0);
    let names: Vec<_> = guests.iter().map(ResourceExt::name_any).collect();
    // Owners go first, so that they do not replace what they own.
    for kind in KINDS.iter().rev() {
        for name in &names {
            let objects = api(kube, kind.version, kind.name, kind.is_namespaced.then_some(name));
            objects.delete_collection(&at_once, &ours).await?;
        }
    }
    let made_for_them = [
        ("apps/v1", "ReplicaSet"),
        ("v1", "Pod"),
        ("discovery.k8s.io/v1", "EndpointSlice"),
        ("v1", "PersistentVolumeClaim"),
        ("v1", volumes::KIND),
    ];
    let left = made_for_them.iter().flat_map(|(version, kind)| {
        names
            .iter()
            .map(move |name| api(kube, version, kind, (*kind != volumes::KIND).then_some(name)))
    });
    until_gone(left).await?;
    let unmark = Patch::Merge(json!({ "metadata": { "labels": { GUEST_LABEL: null } } }));
    for name in &names {
        namespaces.patch_metadata(name, &PatchParams::default(), &unmark).await?;
    }
    Ok(())
}

/// Deletes the cells' objects of each kind in turn, until none is left.
pub(super) async fn until_gone(
    kinds: impl IntoIterator<Item = Api<DynamicObject>>,
) -> kube::Result<()> {
    let ours = ListParams::default().labels(INSTANCE_LABEL);
    let emptying = async {
        for objects in kinds {
            while !objects.list_metadata(&ours).await?.items.is_empty() {
                objects
                    .delete_collection(&DeleteParams::background().grace_period(0), &ours)
                    .await?;
                sleep(RECHECK).await;
            }
        }
        Ok(())
    };
    timeout(REMOVAL, emptying)
        .await
        .map_err(|_| kube::Error::Service("the last cell's pods and volumes do not go".into()))?
}
