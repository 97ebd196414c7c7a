//! The cluster as the events so far describe it. Each question about it answers with what is
//! still missing, so that a wait that runs out can say what never came.

mod conditions;
mod fold;
mod mesh;
mod rate_limit;
mod scene;
#[cfg(test)]
mod tests;
mod traffic;
mod unread;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, SocketAddr},
};

use lab_analysis::{Cell, manifests::Object};
use lab_image::workload::SERVICE_PORT;
use lab_model::{
    Instant, NetnsId, NodeName, Pid, Placement, PodName, Span,
    event::{PodState, Role, Route},
    protocol::Target,
};

use self::{mesh::Mesh, rate_limit::RateLimit, traffic::Traffic, unread::Unread};
use super::{RunError, progress::Progress};

pub(super) type Missing = String;

pub(super) struct World {
    pub(super) service: SocketAddr,
    mesh: Option<Mesh>,
    unread: Unread,
    replicas: usize,
    redis: usize,
    /// How many pods call, unless each node has one.
    callers: Option<usize>,
    dependencies: usize,
    pub(super) target_port: u16,
    /// The replicas' grace period.
    pub(super) grace: Span,
    /// What the kernel calls the first process of the user's replicas.
    pub(super) program: Option<String>,
    /// How late the clients' proxies follow the endpoints.
    proxy_delay: Span,
    endpoints_changed: Instant,
    pub(super) rate_limit: RateLimit,
    /// In this many requests a client uses each connection that it keeps.
    pool_turn: u64,
    pods: BTreeMap<PodName, PodState>,
    ready_since: BTreeMap<PodName, Instant>,
    names: BTreeMap<PodName, (NetnsId, Pid)>,
    exited: BTreeSet<PodName>,
    endpoints: BTreeSet<IpAddr>,
    backends: BTreeMap<NodeName, BTreeSet<IpAddr>>,
    /// The node and its agent's error, by container id.
    attach_errors: HashMap<String, (NodeName, String)>,
    /// Those of the connections that have not been seen to end, by client address and port.
    routes: HashMap<SocketAddr, Route>,
    /// Which node has sent a connection to which backend.
    reached: BTreeSet<(NodeName, IpAddr)>,
    clients: BTreeMap<PodName, Progress>,
    traffic: Traffic,
    /// The 4xx statuses that count as served.
    pub(super) accepted_statuses: BTreeSet<u16>,
}

impl World {
    pub(super) fn new(
        cell: &Cell,
        service: SocketAddr,
        nodes: impl Iterator<Item = NodeName>,
    ) -> Self {
        let (cluster, app) = (&cell.cluster, cell.app.as_deref());
        let count = |workload: &Object| workload.replicas(cluster.workers).into();
        Self {
            service,
            mesh: cell.mesh.as_ref().map(|it| Mesh::new(it.mode)),
            unread: Unread::default(),
            replicas: cell.server.replicas.into(),
            redis: cell.server.declaration.redis.is_some().into(),
            callers: (app.and_then(|it| it.client.as_ref()).map(count))
                .or((cell.clients.from == Placement::ControlPlane).then_some(1)),
            dependencies: app.and_then(|it| it.dependency.as_ref()).map_or(0, count),
            target_port: app.map_or(SERVICE_PORT, |it| it.target_port),
            grace: cell.server.grace.span(),
            program: None,
            proxy_delay: cell.clients.deregistration_delay.span(),
            endpoints_changed: Instant::default(),
            pool_turn: 2 * u64::from(cell.count_requests_per_rotation().max(1)),
            rate_limit: RateLimit::new(cluster),
            pods: BTreeMap::new(),
            ready_since: BTreeMap::new(),
            names: BTreeMap::new(),
            exited: BTreeSet::new(),
            endpoints: BTreeSet::new(),
            backends: nodes.map(|node| (node, BTreeSet::new())).collect(),
            attach_errors: HashMap::new(),
            routes: HashMap::new(),
            reached: BTreeSet::new(),
            clients: BTreeMap::new(),
            traffic: Traffic::default(),
            accepted_statuses: BTreeSet::new(),
        }
    }

    /// Takes note that a Deployment has been scaled.
    pub(super) fn want(&mut self, role: Role, count: u16) {
        *if role == Role::Redis { &mut self.redis } else { &mut self.replicas } = count.into();
    }

    pub(super) fn note_attach_error(&mut self, container: String, node: NodeName, why: String) {
        self.attach_errors.insert(container, (node, why));
    }

    /// Fails if an agent could not attach to a container that still runs.
    pub(super) fn require_attached(&self) -> Result<(), RunError> {
        let staying = self.pods.values().filter(|pod| !pod.deleting);
        let mut containers = staying.flat_map(|pod| pod.container.iter().chain(&pod.proxy));
        match containers.find_map(|container| self.attach_errors.get(container)).cloned() {
            Some((node, why)) => Err(RunError::Refused { node, why }),
            None => Ok(()),
        }
    }

    pub(super) fn container(&self, pod: &PodName) -> Option<(NodeName, Target)> {
        let state = self.pods.get(pod)?;
        Some((state.node.clone()?, Target::Container(state.container.clone()?)))
    }

    pub(super) fn since_endpoints_changed(&self) -> Span {
        Instant::now() - self.endpoints_changed
    }

    pub(super) fn role(&self, pod: &PodName) -> Option<Role> {
        Some(self.pods.get(pod)?.role)
    }

    pub(super) fn client_in(&self, netns: NetnsId) -> Option<&PodName> {
        let mut clients = self.pods.values().filter(|it| it.role == Role::Client).map(|it| &it.pod);
        clients.find(|pod| self.names.get(pod).is_some_and(|it| it.0 == netns))
    }

    pub(super) fn pods_of(&self, role: Role) -> Vec<PodName> {
        self.pods.values().filter(|it| it.role == role).map(|it| it.pod.clone()).collect()
    }

    /// The replicas and the mesh's pods that have restarted, and are not on their way out.
    pub(super) fn restarted(&self) -> Vec<PodName> {
        let matters = |it: &&PodState| {
            matches!(it.role, Role::Server | Role::Dependency) || it.role.mesh_image().is_some()
        };
        let staying = self.pods.values().filter(matters).filter(|it| !it.deleting);
        staying.filter(|it| it.restarts > 0).map(|it| it.pod.clone()).collect()
    }
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> Missing) -> Result<(), Missing> {
    if holds { Ok(()) } else { Err(otherwise()) }
}
