//! What a namespace's own counters add to the events: outages that have no event, and events that
//! the kernel counted without running a probe.

use lab_model::event::{KernelCounters, PodEvent};

use super::{Counts, counts};

pub(super) struct KernelComparison {
    first: KernelCounters,
    latest: KernelCounters,
    /// The events since `first`, for all peers.
    observed: KernelCounters,
}

impl KernelComparison {
    pub(super) fn new(first: KernelCounters) -> Self {
        Self { first, latest: first, observed: KernelCounters::default() }
    }

    /// Returns the increase of the counters that have no event.
    pub(super) fn update(&mut self, counters: KernelCounters) -> Counts {
        let previous = std::mem::replace(&mut self.latest, counters);
        Counts::from_iter([
            ("listen_overflow", counters.listen_overflow.saturating_sub(previous.listen_overflow)),
            ("no_route", counters.no_route.saturating_sub(previous.no_route)),
        ])
    }

    pub(super) fn observe(&mut self, event: &PodEvent) {
        let KernelCounters { retransmitted, accepted, .. } = &mut self.observed;
        *retransmitted = retransmitted.saturating_add(counts::count_retransmitted_segments(event));
        *accepted += u64::from(matches!(event, PodEvent::Accepted(_)));
    }

    /// A socket's later event can make up for a skipped one, so this is final only in the total.
    pub(super) fn count_unobserved(&self) -> Counts {
        let subtract_observed = |get_count: fn(&KernelCounters) -> u64| {
            let increase = get_count(&self.latest).saturating_sub(get_count(&self.first));
            increase.saturating_sub(get_count(&self.observed))
        };
        Counts::from_iter([
            (counts::RETRANSMITTED, subtract_observed(|counters| counters.retransmitted)),
            (counts::ACCEPTED, subtract_observed(|counters| counters.accepted)),
        ])
    }
}
