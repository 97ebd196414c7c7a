//! Watching a cell's pods and EndpointSlices. Each change is stamped as it arrives.

mod follower;
mod pulse;

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::api::{
    core::v1::{ContainerStatus, Pod},
    discovery::v1::EndpointSlice,
};
use kube::{Api, Client, Resource, ResourceExt};
use lab_model::event::{ApiEvent, Event, PodState};
use tokio::{sync::mpsc::UnboundedSender, task::JoinSet};

use self::follower::Follower;
use crate::{
    deploy::{CONTAINER_ANNOTATION, Instance, ROLE_LABEL},
    mesh,
};

const PROXY_CONTAINER: &str = "istio-proxy";
const REDIRECTION: &str = "ambient.istio.io/redirection";

/// An object's name, and the object unless it is gone.
type Change<K> = (String, Option<K>);

/// The watches run until the result is dropped.
pub(super) fn start(
    kube: &Client,
    instance: &Instance,
    has_mesh: bool,
    events: &UnboundedSender<Event>,
) -> JoinSet<()> {
    let pods = |(name, pod): Change<Pod>| match pod {
        Some(pod) => pod_state(pod).map(|it| ApiEvent::Pod(it.into())),
        None => Some(ApiEvent::PodGone(name.into())),
    };
    let mut ready = BTreeMap::new();
    let slices = move |(name, slice): Change<EndpointSlice>| {
        match slice {
            Some(slice) => ready.insert(name, ready_addresses(slice)),
            None => ready.remove(&name),
        };
        Some(ApiEvent::Endpoints(ready.values().flatten().copied().collect()))
    };
    let mut watches = JoinSet::new();
    watches.spawn(Follower::run(
        instance.api(kube),
        instance.pods_selector(),
        events.clone(),
        pods,
    ));
    watches.spawn(Follower::run(
        instance.api(kube),
        instance.slices_selector(),
        events.clone(),
        slices,
    ));
    if has_mesh {
        watches.spawn(Follower::run(
            Api::namespaced(kube.clone(), mesh::SYSTEM),
            String::new(),
            events.clone(),
            pods,
        ));
    }
    watches
}

/// A StatefulSet gives a pod's name to its successor, so such a name gets a part of the pod's uid.
fn life_name(object: &impl Resource) -> String {
    let is_reused = object.owner_references().iter().any(|it| it.kind == "StatefulSet");
    match object.uid().filter(|_| is_reused) {
        Some(uid) => format!("{}~{uid:.6}", object.name_any()),
        None => object.name_any(),
    }
}

fn pod_state(pod: Pod) -> Option<PodState> {
    let ours = |label: &String| serde_json::from_value(label.as_str().into()).ok();
    let role = pod.labels().get(ROLE_LABEL).and_then(ours).or(mesh::role_of(pod.labels()))?;
    let redirected = pod.annotations().get(REDIRECTION).is_some_and(|it| it == "enabled");
    let name = life_name(&pod).into();
    let chosen = pod.annotations().get(CONTAINER_ANNOTATION).cloned();
    let status = pod.status.unwrap_or_default();
    let conditions = status.conditions.unwrap_or_default();
    let is_main = |it: &&ContainerStatus| chosen.as_ref().is_none_or(|name| it.name == *name);
    let mut containers =
        status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let main = containers.clone().find(is_main).cloned().unwrap_or_default();
    let proxy = containers.find(|it| it.name == PROXY_CONTAINER);
    let of_mesh = proxy.or(role.mesh_image().map(|_| &main));
    let mesh_digest = of_mesh.map(|it| it.image_id.clone()).filter(|it| !it.is_empty());
    let (container, proxy) = (running_id(&main), proxy.and_then(running_id));
    let state = main.state.unwrap_or_default();
    // What the user's program said may hold a secret, and this goes into the record.
    let crash = main.last_state.filter(|_| chosen.is_none()).and_then(|it| it.terminated?.message);
    let unscheduled =
        conditions.iter().find(|it| it.type_ == "PodScheduled").and_then(|it| it.message.clone());

    Some(PodState {
        pod: name,
        role,
        node: pod.spec.and_then(|spec| spec.node_name).map(Into::into),
        ip: status.pod_ip.and_then(|ip| ip.parse().ok()),
        ready: conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True"),
        deleting: pod.metadata.deletion_timestamp.is_some(),
        restarts: main.restart_count.unsigned_abs(),
        container,
        proxy,
        mesh_digest,
        redirected,
        waiting: state
            .waiting
            .and_then(|it| crash.or(it.message.filter(|_| chosen.is_none())).or(it.reason))
            .or(unscheduled),
    })
}

/// The runtime's id of a container, while that runs.
pub(super) fn running_id(container: &ContainerStatus) -> Option<String> {
    container.state.as_ref()?.running.as_ref()?;
    Some(container.container_id.as_ref()?.split_once("://")?.1.to_owned())
}

fn ready_addresses(slice: EndpointSlice) -> Vec<IpAddr> {
    let endpoints = slice.endpoints.into_iter();
    // The API says that an unset condition means ready.
    let ready =
        endpoints.filter(|it| it.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true));
    ready.flat_map(|it| it.addresses).filter_map(|address| address.parse().ok()).collect()
}
