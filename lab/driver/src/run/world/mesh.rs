//! The mesh, as the events so far describe it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lab_analysis::{Member, MeshScene};
use lab_model::{
    Instant, MeshImage, MeshMode, PodName, Stamp, TUNNEL_PORT,
    event::{Body, Event, Flow, PodEvent, PodState, ProxyEvent, Role},
    fault::Direction,
};

use super::{Missing, World, ensure};

pub(super) struct Mesh {
    mode: MeshMode,
    /// The proxies that have answered on their admin port.
    answered: BTreeSet<PodName>,
    /// When the lab last changed a policy.
    policy_changed: Instant,
    policy_updated: BTreeMap<PodName, Instant>,
    /// The open ones, each with its connect.
    tunnels: HashMap<Flow, Stamp>,
}

impl Mesh {
    pub(super) fn new(mode: MeshMode) -> Self {
        let (answered, policy_changed, policy_updated, tunnels) = Default::default();
        Self { mode, answered, policy_changed, policy_updated, tunnels }
    }
}

impl World {
    pub(in crate::run) fn mesh_mode(&self) -> Option<MeshMode> {
        self.mesh.as_ref().map(|it| it.mode)
    }

    pub(in crate::run) fn is_of_mesh(&self, pod: &PodName) -> bool {
        self.pods.get(pod).is_some_and(|it| it.role.mesh_image().is_some())
    }

    pub(in crate::run) fn expect_policy(&mut self, changed: Instant) {
        self.mesh.iter_mut().for_each(|it| it.policy_changed = changed);
    }

    pub(super) fn enforces(&self, pod: &PodName) -> Result<(), Missing> {
        let is_current = |it: &Mesh| it.policy_updated.get(pod) > Some(&it.policy_changed);
        ensure(self.mesh.as_ref().is_some_and(is_current), || {
            format!("the proxy in {pod} had not taken up the change of policy")
        })
    }

    pub(super) fn apply_to_mesh(&mut self, Event { stamp, body }: &Event) {
        let Some(mesh) = &mut self.mesh else { return };
        match body {
            Body::Pod { what: PodEvent::Connected(flow), .. }
                if flow.remote.port() == TUNNEL_PORT =>
            {
                mesh.tunnels.insert(*flow, *stamp);
            }
            Body::Pod { what: PodEvent::Closed(flow), .. } => _ = mesh.tunnels.remove(flow),
            Body::Proxy { pod, what: ProxyEvent::PolicyUpdated } => {
                mesh.policy_updated.insert(pod.clone(), stamp.latest);
            }
            Body::Proxy { pod, what } => {
                if matches!(what, ProxyEvent::Backends(_)) {
                    mesh.answered.insert(pod.clone());
                }
                self.apply_choice(pod, what);
            }
            _ => {}
        }
    }

    /// Only a client's sidecar, or its node's ztunnel, chooses its backends.
    fn apply_choice(&mut self, pod: &PodName, what: &ProxyEvent) {
        let chooses =
            |it: &&PodState| matches!(it.role, Role::Client | Role::Ztunnel) && !it.deleting;
        let Some(node) = self.pods.get(pod).filter(chooses).and_then(|it| it.node.clone()) else {
            return;
        };
        match what {
            ProxyEvent::Backends(backends) => self.set_backends(node, backends),
            ProxyEvent::Routed(route) => self.add_route(node, *route),
            ProxyEvent::Request(request) if request.direction == Direction::Outbound => {
                self.reached.extend(request.backend.map(|it| (node, it.ip())));
            }
            _ => {}
        }
    }

    /// The mesh's pods, if it is ready on every node and has every other pod in it.
    pub(super) fn mesh_scene(&self, clients: &[Member]) -> Result<Option<MeshScene>, Missing> {
        let Some(mesh) = &self.mesh else { return Ok(None) };
        let mut wanted = vec![(Role::Istiod, self.pods_of(Role::Istiod).len().max(1))];
        if mesh.mode == MeshMode::Ambient {
            wanted.extend([Role::Cni, Role::Ztunnel].map(|role| (role, self.backends.len())));
        }
        let pods = wanted.into_iter().map(|(role, count)| Ok((role, self.members(role, count)?)));
        let pods = pods.collect::<Result<_, Missing>>()?;

        let mut digests = BTreeMap::<_, BTreeSet<_>>::new();
        for state @ PodState { pod, role, proxy, redirected, .. } in self.pods.values() {
            let is_inside =
                if mesh.mode == MeshMode::Sidecar { proxy.is_some() } else { *redirected };
            ensure(is_inside || role.mesh_image().is_some(), || {
                format!("{pod} was not in the mesh")
            })?;
            ensure(proxy.is_none() || mesh.answered.contains(pod), || {
                format!("the proxy in {pod} had not answered on its admin port")
            })?;
            if let Some(digest) = state.mesh_digest.clone() {
                digests
                    .entry(role.mesh_image().unwrap_or(MeshImage::Proxy))
                    .or_default()
                    .insert(digest);
            }
        }
        let is_clients = |flow: &Flow| clients.iter().any(|it| it.ip == flow.local.ip());
        let open = mesh.tunnels.iter().filter(|(flow, _)| is_clients(flow));
        let mut tunnels: Vec<_> = open.map(|(flow, stamp)| (*stamp, *flow)).collect();
        tunnels.sort_by_key(|(stamp, _)| stamp.earliest);
        Ok(Some(MeshScene { mode: mesh.mode, pods, digests, tunnels }))
    }
}
