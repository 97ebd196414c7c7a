//! Which pod an address belongs to. The CNI can give a deleted pod's address to a new pod.

use std::{collections::HashMap, net::SocketAddr};

use lab_model::{Instant, PodName, Stamp};

use super::{Call, PodLife, Timeline};

impl<'a> Timeline<'a> {
    /// The pod that had `backend`'s address at `time`. Between two owners this is the earlier one,
    /// since no rule can lead to the later one yet.
    pub fn find_pod(
        &self,
        backend: SocketAddr,
        time: Stamp,
    ) -> Option<(&'a PodName, &PodLife<'a>)> {
        let owners = self.pods.iter().filter(|(_, life)| life.ip == Some(backend.ip()));
        let get_start = |(_, life): &(_, &PodLife<'_>)| life.get_address_start();
        let started = owners.clone().filter(|owner| get_start(owner) <= time.latest);
        let owner = started.max_by_key(get_start).or_else(|| owners.min_by_key(get_start));
        owner.map(|(&name, life)| (name, life))
    }

    /// The pod that the connection of `call` was routed to.
    pub fn find_backend(&self, call: &Call<'_>) -> Option<(&'a PodName, &PodLife<'a>)> {
        let (routed, backend) = call.route?;
        self.find_pod(backend, routed)
    }

    /// Whether the connection of `call` was routed to `pod`.
    pub fn is_routed_to(&self, call: &Call<'_>, pod: &PodName) -> bool {
        self.find_backend(call).is_some_and(|(backend, _)| backend == pod)
    }

    /// When `pod` got its address, if another pod of the run had that address before.
    pub fn find_address_reuse(&self, pod: &PodName) -> Option<Instant> {
        let life = self.pods.get(pod)?;
        let (ip, start) = (life.ip?, life.get_address_start());
        let is_predecessor =
            |other: &PodLife<'_>| other.ip == Some(ip) && other.get_address_start() < start;
        self.pods.values().any(is_predecessor).then_some(start)
    }

    /// The end of the first request that `pod` served in the observed interval.
    pub fn find_first_success(&self, pod: &PodName) -> Option<Instant> {
        let first_successes = self.first_successes.get_or_init(|| {
            let mut first_successes = HashMap::default();
            for call in self.calls.iter().filter(|call| call.succeeded()) {
                if let Some((backend, _)) = self.find_backend(call) {
                    first_successes.entry(backend.clone()).or_insert(call.stamp.latest);
                }
            }
            first_successes
        });
        first_successes.get(pod).copied()
    }
}

impl PodLife<'_> {
    /// The first time at which the pod is known to have had its address.
    fn get_address_start(&self) -> Instant {
        if self.in_scene {
            return Instant::default();
        }
        let evidence = self.address_assigned.iter().chain(self.listened.first());
        // A pod that was terminating when the run first saw it had its address in an earlier run.
        evidence.map(|stamp| stamp.earliest).min().unwrap_or(Instant(u64::MAX))
    }
}
