//! What happens in a node's own network namespace.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::{Deserialize, Serialize};

use crate::{Span, estimate::ClockEstimate};

/// An event of a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeEvent {
    /// The node switched to a new generation of rules.
    Commit {
        /// The kernel's number for it.
        generation: u32,
        /// Where these rules can send the Service's new connections.
        backends: Vec<SocketAddr>,
    },
    /// A SYN left for a backend. One that is sent again is routed again.
    Routed(Route),
    /// Conntrack entries that pointed at former backends were deleted: this many.
    StaleEntriesDeleted(u64),
    /// kube-proxy's own `network_programming_duration_seconds`, from its start until now.
    ProgrammingMetric {
        /// How many changes it has timed.
        count: u64,
        /// Their times together.
        sum: Span,
    },
    /// A restraint was lifted. The stamp runs from its start to its end.
    Released {
        /// Whether the kernel confirmed it: the process was still stopped, or had been throttled.
        held: bool,
    },
    /// Its kernel is not the runner's, and this put the run's stamps on the runner's clock.
    Clock(ClockEstimate),
    /// The agent has reported all that came before. Counts run from its start, by probe.
    Health(BTreeMap<String, ProbeCount>),
}

/// Where DNAT sent a connection, from its conntrack entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The caller.
    pub client: SocketAddr,
    /// What it called.
    pub service: SocketAddr,
    /// What it got.
    pub backend: SocketAddr,
}

/// How one probe has fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeCount {
    /// Events that it saw. This stays exact when they cannot be delivered.
    pub seen: u64,
    /// Of those, the ones for which there was no room.
    pub lost: u64,
    /// How often the kernel skipped it, because it was already running on that CPU.
    pub missed: u64,
}
