//! The mix of new and keep-alive connections in a cell's traffic.

use lab_model::{Protocol, Span, Via};

use super::Cell;

const NEW_CONNECTION_SHARE: f64 = 0.5;
/// With 3 clients and 6 replicas, a given replica has none of them in 1 of 80 cases.
const MAX_CONNECTIONS: u16 = 8;
/// Below common servers' keep-alive timeouts, of which gunicorn's 2 s is the shortest.
const MAX_IDLE_TIME: Span = Span::seconds(1);

impl Cell {
    /// The number of requests in which a client uses each of its kept connections once.
    pub fn count_requests_per_rotation(&self) -> u32 {
        let clients = &self.clients;
        let kept_share =
            if clients.has_mixed_traffic() { 1.0 - clients.new_connection_share } else { 1.0 };
        let pool_count = if clients.via == Via::Proxy { self.server.replicas } else { 1 };
        (f64::from(clients.connections) * f64::from(pool_count) / kept_share).ceil() as u32
    }

    /// For manifests, sets `clients.connections` and `clients.newConnectionShare` where the user
    /// gave none. They depend on other keys of `clients`, so this must run again after an override.
    pub(crate) fn apply_default_traffic(&mut self) {
        if self.app.is_none() {
            return;
        }
        let has_connections = self.is_given("clients", "connections");
        let has_share = self.is_given("clients", "newConnectionShare");
        let clients = &mut self.clients;
        let is_proxied = clients.via == Via::Proxy;
        // Plain TCP cannot announce a close, so a kept connection fails whenever its pod exits.
        let is_mixed = !has_connections
            && clients.workload.is_none()
            && clients.source_port.is_none()
            && (clients.protocol != Protocol::Tcp || is_proxied);
        if !has_share {
            clients.new_connection_share = if is_mixed { NEW_CONNECTION_SHARE } else { 0.0 };
        }
        if has_connections {
            return;
        }
        let request_count = MAX_IDLE_TIME.0 as f64 / clients.every.span().0 as f64;
        let kept_request_count = (request_count * (1.0 - clients.new_connection_share)) as u16;
        clients.connections = match (is_mixed, is_proxied) {
            (false, _) => 0,
            // A proxy has a pool for each replica.
            (true, true) => 1,
            (true, false) => kept_request_count.clamp(1, MAX_CONNECTIONS),
        };
    }
}
