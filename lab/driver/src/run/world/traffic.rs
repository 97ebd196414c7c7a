//! Which replicas the clients' connections reach.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    net::{IpAddr, SocketAddr},
};

use lab_analysis::{Member, Scene};
use lab_model::{
    Instant,
    event::{Request, Route},
};

use super::{Missing, World, ensure};

/// Enough that random balancing rarely misses a replica, and few enough that a replica which
/// session affinity has left is soon forgotten.
const RECENT_CONNECTION_COUNT: usize = 32;

#[derive(Default)]
pub(super) struct Traffic {
    /// By client address, the oldest first.
    recent_backends: HashMap<IpAddr, VecDeque<IpAddr>>,
    /// By backend, when the runner last learned of a new connection.
    last_connect: HashMap<IpAddr, Instant>,
    /// By backend, when the last request on a kept connection began.
    last_reuse: HashMap<IpAddr, Instant>,
}

impl Traffic {
    pub(super) fn add_route(&mut self, route: &Route) {
        let backends = self.recent_backends.entry(route.client.ip()).or_default();
        if backends.len() == RECENT_CONNECTION_COUNT {
            backends.pop_front();
        }
        backends.push_back(route.backend.ip());
        self.last_connect.insert(route.backend.ip(), Instant::now());
    }

    pub(super) fn list_recent_backends(&self) -> BTreeSet<IpAddr> {
        self.recent_backends.values().flatten().copied().collect()
    }
}

impl World {
    pub(super) fn note_reuse(&mut self, began: Instant, request: &Request) -> Option<()> {
        let port = request.shared.and(request.port)?;
        let client = SocketAddr::new(self.pods.get(&request.client)?.ip?, port);
        self.traffic.last_reuse.insert(self.routes.get(&client)?.backend.ip(), began);
        Some(())
    }

    /// Whether one of `targets` has had a request after `since`, and on a kept connection if they
    /// have any in `scene`.
    pub(in crate::run) fn has_traffic(
        &self,
        scene: &Scene,
        targets: &[&Member],
        since: Instant,
    ) -> Result<(), Missing> {
        let has_kept = targets.iter().any(|target| scene.count_connected_clients(target) > 0);
        let Traffic { last_connect, last_reuse, .. } = &self.traffic;
        let last_request = if has_kept { last_reuse } else { last_connect };
        let is_used = |target: &&Member| last_request.get(&target.ip) > Some(&since);
        ensure(targets.iter().any(is_used), || "the trigger's target had no traffic".into())
    }
}
