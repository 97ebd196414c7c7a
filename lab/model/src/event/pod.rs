//! What happens in a pod's network namespace.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{
    Pid, PodName,
    fault::{Direction, Gate, Tally},
};

/// A connection, seen from inside the namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flow {
    /// This end.
    pub local: SocketAddr,
    /// The other end, as this end knows it.
    pub remote: SocketAddr,
}

/// A TCP segment's header. Payloads are never read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Its connection.
    pub flow: Flow,
    /// Its sequence number, which NAT leaves alone.
    pub seq: u32,
    /// Its acknowledgement number.
    pub ack: u32,
    /// The byte with FIN, SYN, RST and ACK.
    pub flags: u8,
}

/// The kernel's own counts for a network namespace, since its creation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelCounters {
    /// `TcpRetransSegs`.
    pub retransmitted: u64,
    /// `TcpPassiveOpens`.
    pub accepted: u64,
    /// `TcpExtListenOverflows`.
    pub listen_overflow: u64,
    /// `IpOutNoRoutes` and `Ip6OutNoRoutes`.
    pub no_route: u64,
}

fn get_one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

/// An event of a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PodEvent {
    /// The namespace is this pod's. It is told again when its main container restarts.
    Named {
        /// The pod.
        pod: PodName,
        /// The first process of its main container, or 0 if it was attached by its file.
        pid: Pid,
    },
    /// This port got its first listener that can accept the Service's connections.
    Listening(u16),
    /// The last such listener on this port closed.
    ListenerClosed(u16),
    /// A SYN left, for the first time or again.
    SynSent(Flow),
    /// A connect succeeded.
    Connected(Flow),
    /// A listener's connection was established. Cells do not ask for this.
    Accepted(Flow),
    /// A connect failed.
    ConnectFailed {
        /// The connection.
        flow: Flow,
        /// The socket's error, or 0 if the caller gave up.
        errno: u32,
    },
    /// A connection stopped being established, whichever end began that.
    Closed(Flow),
    /// TCP sent segments again.
    Retransmitted {
        /// The connection.
        #[serde(flatten)]
        flow: Flow,
        /// How many.
        #[serde(default = "get_one", skip_serializing_if = "is_one")]
        segments: u32,
    },
    /// A listener sent a SYN-ACK again. Cells do not ask for this.
    SynAckRetransmitted(Flow),
    /// The namespace's counters at this time. Cells do not ask for this.
    KernelCounters(KernelCounters),
    /// The kernel dropped a packet. Cells do not ask for this.
    Dropped {
        /// Its connection. The ports are 0 unless it is TCP or UDP.
        flow: Flow,
        /// The kernel's reason, such as `netfilter_drop`.
        reason: String,
    },
    /// TCP sent a reset.
    ResetSent(Segment),
    /// A fault's REJECT rule sent a reset.
    ResetForged(Segment),
    /// A reset came in.
    ResetReceived(Segment),
    /// A fault's rule matched a packet, which was then rejected or black-holed.
    Hit {
        /// Which way it was going.
        direction: Direction,
        /// The packet. For one that is not TCP, only the flow is set.
        segment: Segment,
    },
    /// A segment large enough to be a configuration came from istiod, or an acknowledgement left.
    Xds(Direction),
    /// A process was sent a signal that asks it to stop, pause or go on.
    Signalled {
        /// The process.
        pid: Pid,
        /// The signal's number.
        signal: u8,
    },
    /// The last thread of a process exited.
    Exited {
        /// The process.
        pid: Pid,
        /// Its wait status.
        status: u32,
    },
    /// Its built-in server or client has taken an instruction.
    Instructed,
    /// The rules are in place and their gate is set. The stamp bounds the setting.
    GateSet(Gate),
    /// The fault is over, and this is what it counted.
    Tallied(Box<Tally>),
    /// The fault's rules were removed and were seen to be gone.
    Healed,
    /// The file, process or pod that named the namespace no longer keeps it alive, so the agent
    /// has released it. The stamp bounds the deletion. Cells do not ask for this.
    NamespaceDeleted,
}

impl PodEvent {
    /// The connection that the event belongs to.
    pub fn get_flow(&self) -> Option<Flow> {
        match self {
            Self::SynSent(flow)
            | Self::Connected(flow)
            | Self::Accepted(flow)
            | Self::ConnectFailed { flow, .. }
            | Self::Closed(flow)
            | Self::Retransmitted { flow, .. }
            | Self::SynAckRetransmitted(flow)
            | Self::Dropped { flow, .. } => Some(*flow),
            Self::ResetSent(segment)
            | Self::ResetForged(segment)
            | Self::ResetReceived(segment)
            | Self::Hit { segment, .. } => Some(segment.flow),
            Self::Named { .. }
            | Self::Listening(_)
            | Self::ListenerClosed(_)
            | Self::KernelCounters(_)
            | Self::Xds(_)
            | Self::Signalled { .. }
            | Self::Exited { .. }
            | Self::Instructed
            | Self::GateSet(_)
            | Self::Tallied(_)
            | Self::Healed
            | Self::NamespaceDeleted => None,
        }
    }
}
