//! What each event changes.

use std::net::{IpAddr, SocketAddr};

use lab_model::{
    NodeName,
    event::{ApiEvent, Body, Event, NodeEvent, PodEvent, PodState, Request, Route},
};

use super::World;

impl World {
    pub(in crate::run) fn apply(&mut self, event @ Event { stamp, body }: &Event) {
        self.apply_to_mesh(event);
        match body {
            Body::Api(ApiEvent::Pod(state)) => {
                if state.ready {
                    self.ready_since.entry(state.pod.clone()).or_insert(stamp.latest);
                } else {
                    self.ready_since.remove(&state.pod);
                }
                let previous = self.pods.insert(state.pod.clone(), PodState::clone(state));
                let previous_address = previous.and_then(|previous| previous.ip);
                if let Some(address) = state.ip.filter(|_| state.ip != previous_address) {
                    self.forget_connections_to(address);
                }
            }
            Body::Api(ApiEvent::PodGone(pod)) => drop(self.pods.remove(pod)),
            Body::Api(ApiEvent::Endpoints(ready)) => {
                let ready = ready.iter().copied().collect();
                if self.endpoints != ready {
                    (self.endpoints, self.endpoints_changed) = (ready, stamp.latest);
                }
                self.rate_limit.note_service_change(stamp.latest);
            }
            Body::Node { node, what: NodeEvent::Commit { backends, .. } } => {
                if self.mesh.is_none() {
                    self.set_backends(node.clone(), backends);
                }
                self.rate_limit.note_commit(stamp.latest, node, backends);
            }
            Body::Pod { netns, what: PodEvent::Named { pod, pid } } => {
                self.names.insert(pod.clone(), (*netns, *pid));
            }
            Body::Pod { netns, what: PodEvent::Exited { pid, .. } } => {
                let owner = self.names.iter().find(|(_, it)| **it == (*netns, *pid));
                self.exited.extend(owner.map(|(pod, _)| pod.clone()));
            }
            Body::Pod {
                what: PodEvent::Closed(flow) | PodEvent::ConnectFailed { flow, .. },
                ..
            } => {
                self.routes.remove(&flow.local);
            }
            Body::Request(request) => {
                let progress = self.clients.entry(request.client.clone()).or_default();
                progress.add(stamp.earliest, request, self.pool_turn);
                self.note_answer(request);
                self.note_reuse(stamp.earliest, request);
                if let Some((node, route)) = self.chosen_by_proxy(request) {
                    self.add_route(node, route);
                }
            }
            Body::Node { node, what: NodeEvent::Routed(route) }
                if route.service == self.service =>
            {
                self.add_route(node.clone(), *route);
            }
            _ => {}
        }
    }

    /// A pod has just got `address`, so those connections were to an earlier pod.
    fn forget_connections_to(&mut self, address: IpAddr) {
        self.reached.retain(|(_, backend)| *backend != address);
        self.routes.retain(|_, route| route.backend.ip() != address);
    }

    pub(super) fn set_backends(&mut self, node: NodeName, backends: &[SocketAddr]) {
        self.backends.insert(node, backends.iter().map(SocketAddr::ip).collect());
    }

    fn chosen_by_proxy(&self, request: &Request) -> Option<(NodeName, Route)> {
        let (backend, pod) = (request.backend?, self.pods.get(&request.client)?);
        let client = SocketAddr::new(pod.ip?, request.port?);
        Some((pod.node.clone()?, Route { client, service: self.service, backend }))
    }

    pub(super) fn add_route(&mut self, node: NodeName, route: Route) {
        self.note_route(&node, route.backend.ip());
        self.traffic.add_route(&route);
        self.routes.insert(route.client, route);
        self.reached.insert((node, route.backend.ip()));
    }
}
