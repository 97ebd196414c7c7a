//! What the kernel saw of the clients' connections, by the client's address and port.

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, SocketAddr},
};

use foldhash::fast::RandomState;
use lab_model::{
    NetnsId, PodName, Stamp,
    event::{Body, Event, Flow, NodeEvent, PodEvent, ProxyEvent, Route},
};

use super::sightings::Sightings;
use crate::{Member, Scene};

const SYN: u8 = 0x02;

/// One step in the life of a client's connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sight<'a> {
    /// A SYN left the client, for the first time or again.
    Syn,
    /// The client's node sent a SYN to this backend.
    Routed(&'a SocketAddr),
    /// The connect succeeded.
    Connected,
    /// The connect failed with this errno, which is 0 if the client gave up.
    ConnectFailed(u32),
    /// It stopped being established in this pod.
    Closed(&'a PodName),
    /// This pod's TCP sent a reset.
    ResetSent(&'a PodName),
    /// A reset came in to this pod.
    ResetReceived(&'a PodName),
}

/// A connection has few steps, but any number of the other things, so those are kept apart.
#[derive(Debug, Default)]
pub(super) struct Connections<'a> {
    client_ips: HashSet<IpAddr, RandomState>,
    owners: HashMap<NetnsId, &'a PodName, RandomState>,
    pub(super) clients: HashMap<&'a PodName, &'a Member, RandomState>,
    /// The backends of the scene's kept connections.
    pub(super) held: HashMap<SocketAddr, SocketAddr, RandomState>,
    /// Most events are steps, so these are not copied. `sights` reads them.
    pub(super) steps: Sightings<&'a Event>,
    pub(super) hits: Sightings<(&'a Stamp, &'a PodName)>,
    /// Those of the hits that took a SYN or its answer.
    pub(super) syn_hits: Sightings<&'a Event>,
    pub(super) retransmissions: Sightings<(&'a Stamp, &'a PodName)>,
    /// The last request that was served, only for connections that were hit.
    pub(super) served: HashMap<SocketAddr, Stamp, RandomState>,
}

impl<'a> Connections<'a> {
    /// For a run with this many events, and these namespaces' pods.
    pub(super) fn new(
        scene: &'a Scene,
        events: usize,
        owners: impl Iterator<Item = (NetnsId, &'a PodName)>,
    ) -> Self {
        Self {
            client_ips: scene.clients.iter().map(|it| it.ip).collect(),
            owners: owners.collect(),
            clients: scene.clients.iter().map(|it| (&it.pod, it)).collect(),
            held: scene.held.iter().map(|it| (it.client, it.backend)).collect(),
            steps: Sightings::with_capacity(events),
            ..Self::default()
        }
    }

    pub(super) fn fold_route(&mut self, event: &'a Event, route: &Route) {
        self.steps.add(route.client, event);
    }

    pub(super) fn fold_pod(&mut self, event: &'a Event, pod: &'a PodName, what: &PodEvent) {
        let client = |&Flow { local, remote }| {
            [local, remote].into_iter().find(|end| self.client_ips.contains(&end.ip()))
        };
        match what {
            PodEvent::Hit { segment, .. } => {
                if segment.flags & SYN != 0 {
                    self.syn_hits.add(segment.flow.remote, event);
                }
                self.hits.add(segment.flow.remote, (&event.stamp, pod));
            }
            PodEvent::Retransmitted { flow, .. } => {
                let Some(address) = client(flow) else { return };
                self.retransmissions.add(address, (&event.stamp, pod));
            }
            _ => {
                let Some(address) = step(pod, what).and_then(|it| client(it.0)) else { return };
                self.steps.add(address, event);
            }
        }
    }

    /// Ends the folding.
    pub(super) fn group(&mut self) {
        self.steps.group();
        self.hits.group();
        self.syn_hits.group();
        self.retransmissions.group();
    }

    /// What some of the `steps` show.
    pub(super) fn sights(
        &self,
        steps: &[&'a Event],
    ) -> impl DoubleEndedIterator<Item = (Stamp, Sight<'a>)> {
        steps.iter().filter_map(|&Event { stamp, body }| match body {
            Body::Pod { netns, what } => Some((*stamp, step(self.owners.get(netns)?, what)?.1)),
            Body::Node { what: NodeEvent::Routed(route), .. }
            | Body::Proxy { what: ProxyEvent::Routed(route), .. } => {
                Some((*stamp, Sight::Routed(&route.backend)))
            }
            _ => None,
        })
    }
}

/// Which connection took a step in a pod, and what step.
fn step<'a, 'e>(pod: &'a PodName, event: &'e PodEvent) -> Option<(&'e Flow, Sight<'a>)> {
    Some(match event {
        PodEvent::SynSent(flow) => (flow, Sight::Syn),
        PodEvent::Connected(flow) => (flow, Sight::Connected),
        PodEvent::ConnectFailed { flow, errno } => (flow, Sight::ConnectFailed(*errno)),
        PodEvent::Closed(flow) => (flow, Sight::Closed(pod)),
        PodEvent::ResetSent(segment) => (&segment.flow, Sight::ResetSent(pod)),
        PodEvent::ResetReceived(segment) => (&segment.flow, Sight::ResetReceived(pod)),
        _ => return None,
    })
}
