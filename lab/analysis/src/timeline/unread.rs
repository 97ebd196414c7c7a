//! What connections show of a node whose rules cannot be read.

use lab_model::{Instant, NodeName, PodName, Stamp};

use super::{Call, Timeline};

impl<'a> Timeline<'a> {
    /// Whether a node's rules could not be read.
    pub fn is_unread(&self, node: &NodeName) -> bool {
        self.nodes.get(node).is_some_and(|it| it.is_unread)
    }

    /// Whether its choices of a backend were not seen either, as where no NAT makes them.
    pub fn is_blind(&self, node: &NodeName) -> bool {
        self.nodes.get(node).is_some_and(|it| it.is_unread && it.first_routed.is_empty())
    }

    /// The beginning of the last connect before `until` that a node sent to a replica. The node had
    /// not dropped the replica then, so this is a lower bound for when it did.
    pub fn last_connection(
        &self,
        node: &NodeName,
        pod: &PodName,
        until: Option<Instant>,
    ) -> Option<Stamp> {
        let backend = self.backend(pod)?;
        // From its Ready on, a successor at the same address draws connections too.
        let successors = self.newcomers().filter(|(_, it)| it.ip == Some(backend.ip()));
        let until = successors.filter_map(|(_, it)| Some(it.ready?.earliest)).chain(until).min();
        let chose_it = |call: &&Call<'a>| {
            let went_there = match call.route {
                Some((_, chosen)) => chosen == backend,
                None => call.request.answered_by.as_ref() == Some(pod),
            };
            // A proxy chooses for itself, and so does the conntrack entry of a port that is reused.
            went_there
                && call.request.backend.is_none()
                && self.earlier_route(call).is_none_or(|(_, earlier)| earlier != backend)
        };
        let own = self.calls_from(node).filter(chose_it);
        let connects = own.map(|call| call.connection.beginning());
        connects.filter(|it| until.is_none_or(|end| it.latest < end)).max_by_key(|it| it.latest)
    }
}
