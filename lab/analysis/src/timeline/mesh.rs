//! What a mesh's proxies did, and joining that to the requests. A proxy makes connections of its
//! own, so past it a request is known by its client's address and its time, not by its port.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, SocketAddr},
};

use lab_model::{
    Instant, MeshMode, NodeName, Order, PodName, Source, Stamp, TUNNEL_PORT,
    event::{Event, Flow, PodEvent, ProxiedConnection, ProxiedRequest, ProxyEvent, Role, Route},
    fault::Direction,
};

use super::{Call, Timeline, sightings::within};
use crate::MeshScene;

/// A line of a proxy's log, with the pod that the proxy runs in.
pub type Logged<'a, T> = (Stamp, (&'a PodName, &'a T));

type Hits<'a> = Vec<(&'a Stamp, ())>;

/// The mesh in one run. Lists are in time order.
#[derive(Debug)]
pub struct MeshLife<'a> {
    /// Where its proxies run.
    pub mode: MeshMode,
    /// Each tunnel from a client, the scene's included.
    pub tunnels: Vec<Tunnel>,
    /// A connection that kube-proxy's rules steered, which the mesh therefore did not.
    pub bypassed: Option<&'a Route>,
    /// By the connection that they came on, each list backwards.
    sent: HashMap<SocketAddr, Vec<(&'a Stamp, &'a ProxiedRequest)>>,
    /// The first that a replica's sidecar got on each connection.
    first_received: HashMap<SocketAddr, Stamp>,
    /// These three are by the client's address.
    received: HashMap<IpAddr, Vec<Logged<'a, ProxiedRequest>>>,
    ended: HashMap<IpAddr, Vec<Logged<'a, ProxiedConnection>>>,
    hits: HashMap<IpAddr, BTreeMap<&'a PodName, Hits<'a>>>,
}

/// A connection between two ztunnels, seen from the client's pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tunnel {
    /// Its ends.
    pub flow: Flow,
    /// When its connect succeeded.
    pub opened: Stamp,
    /// When it stopped being established.
    pub closed: Option<Stamp>,
}

impl<'a> MeshLife<'a> {
    pub(super) fn new(scene: &MeshScene) -> Self {
        let open =
            scene.tunnels.iter().map(|&(opened, flow)| Tunnel { flow, opened, closed: None });
        let (sent, first_received, received, ended, hits) = Default::default();
        Self {
            mode: scene.mode,
            tunnels: open.collect(),
            bypassed: None,
            sent,
            first_received,
            received,
            ended,
            hits,
        }
    }

    /// The requests of a client that the replicas' sidecars began to handle in that time.
    pub fn received(&self, client: IpAddr, during: Stamp) -> &[Logged<'a, ProxiedRequest>] {
        within(self.received.get(&client).map_or(&[], Vec::as_slice), during)
    }

    /// The first request that a replica's sidecar handled on a connection.
    pub fn first_received(&self, caller: SocketAddr) -> Option<Stamp> {
        self.first_received.get(&caller).copied()
    }

    /// The connections of a client whose end a ztunnel logged in that time.
    pub fn ended(&self, client: IpAddr, during: Stamp) -> &[Logged<'a, ProxiedConnection>] {
        within(self.ended.get(&client).map_or(&[], Vec::as_slice), during)
    }

    pub(super) fn fold_pod(&mut self, stamp: &'a Stamp, pod: &'a PodName, event: &PodEvent) {
        match *event {
            // One that opened just as the run began is in the scene too.
            PodEvent::Connected(flow)
                if flow.remote.port() == TUNNEL_PORT
                    && !(self.tunnels.iter())
                        .any(|it| it.flow == flow && it.opened.order(stamp) == Order::Unknown) =>
            {
                self.tunnels.push(Tunnel { flow, opened: *stamp, closed: None });
            }
            PodEvent::Closed(flow) if flow.remote.port() == TUNNEL_PORT => {
                if let Some(tunnel) = self.tunnels.iter_mut().rfind(|it| it.flow == flow) {
                    tunnel.closed.get_or_insert(*stamp);
                }
            }
            PodEvent::Hit { segment, .. } => {
                let hits = self.hits.entry(segment.flow.remote.ip()).or_default();
                hits.entry(pod).or_default().push((stamp, ()));
            }
            _ => {}
        }
    }

    /// A sidecar takes up the requests of one connection in the order in which they were sent.
    fn claim(&mut self, call: &Call<'a>) -> Option<(&'a Stamp, &'a ProxiedRequest)> {
        let lines = self.sent.get_mut(&call.address()?)?;
        while lines.pop_if(|(it, _)| it.earliest < call.stamp.earliest).is_some() {}
        lines.pop_if(|(it, _)| it.order(&call.stamp) != Order::After)
    }
}

impl<'a> Timeline<'a> {
    /// The node whose client a proxy chooses backends for.
    fn steered_by(&self, proxy: &PodName) -> Option<&'a NodeName> {
        let of_scene = self.scene.clients.iter().chain(self.scene.mesh_pods(Role::Ztunnel));
        let is_ztunnel = |it: &&super::PodLife<'a>| it.role == Some(Role::Ztunnel);
        (of_scene.filter(|it| it.pod == *proxy).map(|it| &it.node).next())
            .or_else(|| self.pods.get(proxy).filter(is_ztunnel)?.node)
    }

    pub(super) fn fold_proxy(&mut self, event: &'a Event, pod: &'a PodName, what: &'a ProxyEvent) {
        let stamp = &event.stamp;
        let node = self.steered_by(pod).and_then(|node| self.nodes.get_mut(node));
        let Some(mesh) = &mut self.mesh else { return };
        match (what, node) {
            // A proxy's first answer tells how things stand, not when they changed.
            (ProxyEvent::Backends(backends), Some(node)) if stamp.source != Source::List => {
                node.commits.push((*stamp, backends));
            }
            (ProxyEvent::PolicyUpdated, _) => {
                let updates = self.listener_updates.as_mut().and_then(|it| it.get_mut(pod));
                updates.into_iter().for_each(|it| it.push(*stamp));
            }
            (ProxyEvent::Routed(route), Some(node)) => {
                node.first_routed.entry(route.backend).or_insert(*stamp);
                self.connections.fold_route(event, route);
            }
            (ProxyEvent::Request(request), Some(node))
                if request.direction == Direction::Outbound =>
            {
                if let Some(backend) = request.backend {
                    node.first_routed.entry(backend).or_insert(stamp.beginning());
                }
                mesh.sent.entry(request.caller).or_default().push((stamp, request));
            }
            (ProxyEvent::Request(request), _) => {
                mesh.first_received.entry(request.caller).or_insert(*stamp);
                mesh.received
                    .entry(request.caller.ip())
                    .or_default()
                    .push((*stamp, (pod, request)));
            }
            (ProxyEvent::ConnectionEnded(it), _) => {
                mesh.ended.entry(it.caller.ip()).or_default().push((*stamp, (pod, it)));
            }
            _ => {}
        }
    }

    /// Gives each request its sidecar's line, the backend that this names, and the fault's hit.
    pub(super) fn join_mesh(&mut self) {
        let Some(mesh) = &mut self.mesh else { return };
        mesh.sent.values_mut().for_each(|lines| lines.reverse());
        // The beginning of the last success from each client at each address.
        let mut served = HashMap::<(IpAddr, IpAddr), Instant>::new();
        let mut proven = BTreeSet::new();
        for call in &mut self.calls {
            // A connect succeeds at the proxy, so only an answer shows that it reached a replica.
            let connection = (call.address(), call.connection.earliest);
            let is_held = call.address().is_some_and(|it| self.connections.held.contains_key(&it));
            call.kept &= is_held || proven.contains(&connection);
            proven.extend(call.shared.filter(|_| call.succeeded()).map(|_| connection));
            call.proxied = mesh.claim(call);
            if let Some((stamp, line)) = call.proxied {
                call.route = line.backend.map(|it| (stamp.beginning(), it));
            }
            let backend = call.route.map(|it| it.1.ip());
            let retried = call.proxied.is_some_and(|(_, line)| line.attempts > 1);
            let hits =
                mesh.hits.get(&call.client.ip).into_iter().flatten().filter_map(|(&pod, hits)| {
                    let ip = self
                        .pods
                        .get(pod)?
                        .ip
                        .filter(|&it| retried || backend.is_none_or(|chosen| chosen == it))?;
                    // A request also waits behind an earlier lost packet, until that path serves again.
                    let since = served.get(&(call.client.ip, ip)).copied().unwrap_or_default();
                    let own = within(hits, call.stamp).first();
                    let waiting = Stamp { earliest: since, ..call.stamp.beginning() };
                    Some((own.or(within(hits, waiting).last())?.0, pod))
                });
            call.hit = hits.max_by_key(|(stamp, _)| stamp.earliest);
            if let Some(backend) = backend.filter(|_| call.succeeded()) {
                served.insert((call.client.ip, backend), call.stamp.earliest);
            }
        }
    }
}
