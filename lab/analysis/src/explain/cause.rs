//! The causes, each with the stamps that prove it.

use lab_model::{NodeName, PodName, Span, Stamp, fault::FaultKind};

use super::{Ending, Hindrance, Kind, MeshCause};

/// The cause of one failure.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause<'a> {
    /// It went to a pod that had stopped listening, before its node dropped that pod.
    ClosedBackend {
        /// The pod.
        pod: &'a PodName,
        /// Why it stopped.
        ending: Ending,
        /// When it closed its listener.
        closed: Stamp,
        /// The client's node.
        node: &'a NodeName,
        /// When that sent the SYN there.
        sent: Stamp,
        /// When it dropped the pod, if it did.
        dropped: Option<Stamp>,
        /// When the pod listened again, if it did so first.
        reopened: Option<Stamp>,
    },
    /// A proxy sent it to a pod that had stopped listening, before it learnt of that pod's leaving.
    LateProxy {
        /// The pod.
        pod: &'a PodName,
        /// When it left the endpoints.
        unlisted: Stamp,
        /// When it closed its listener.
        closed: Stamp,
        /// When the proxy sent the SYN there.
        sent: Stamp,
    },
    /// It went to a new pod that did not listen yet.
    NotListening {
        /// The pod.
        pod: &'a PodName,
        /// When the node sent the SYN there.
        sent: Stamp,
        /// When the pod began to listen.
        listened: Stamp,
    },
    /// It reused the port of an earlier connection, whose conntrack entry outlived the rule.
    StaleEntry {
        /// The pod that the entry pointed at.
        pod: &'a PodName,
        /// The client's node.
        node: &'a NodeName,
        /// When that sent the earlier connection there.
        earlier: Stamp,
        /// When it dropped the pod.
        dropped: Stamp,
        /// When it sent this one there all the same.
        sent: Stamp,
    },
    /// The injected fault matched a packet of its connection.
    Fault {
        /// The fault.
        kind: FaultKind,
        /// The pod whose rule it was.
        pod: &'a PodName,
        /// The time for which the rule was in force.
        gate: Stamp,
        /// When it matched.
        hit: Stamp,
    },
    /// It waited on a kept connection, whose packets the injected fault dropped.
    Silenced {
        /// The pod whose rule it was.
        pod: &'a PodName,
        /// The time for which the rule was in force.
        gate: Stamp,
        /// When it matched.
        hit: Stamp,
        /// The client's node.
        node: &'a NodeName,
        /// When that had dropped the pod, if it had before the request began.
        dropped: Option<Stamp>,
    },
    /// Its node's rules had no backend to offer.
    NoBackend {
        /// The client's node.
        node: &'a NodeName,
        /// The commit that left none.
        since: Stamp,
        /// When the connect began.
        sent: Stamp,
    },
    /// Its connection led to a process that was no more.
    OutlivedPod {
        /// The pod.
        pod: &'a PodName,
        /// Why it stopped.
        ending: Ending,
        /// When its process exited.
        exited: Stamp,
    },
    /// Its connection was closed under it by a pod that was stopping.
    ClosedByShutdown {
        /// The pod.
        pod: &'a PodName,
        /// Why it stopped.
        ending: Ending,
        /// When it closed its listener, if it had.
        listener: Option<Stamp>,
        /// When it closed or reset the connection, if that was seen.
        closed: Option<Stamp>,
    },
    /// A running pod's close of its kept connection crossed it.
    CloseCrossed {
        /// The pod.
        pod: &'a PodName,
        /// When the connection closed there.
        closed: Stamp,
    },
    /// A running pod took it, and closed the connection with no response.
    ClosedWithoutResponse {
        /// The pod.
        pod: &'a PodName,
        /// When the connection closed there.
        closed: Stamp,
        /// From the request's beginning to `closed`.
        waited: Span,
    },
    /// The client failed it without a packet, since a connect had failed.
    Backoff {
        /// That connect, from its beginning to its failure.
        attempt: Stamp,
        /// Why it failed.
        connect: Box<Cause<'a>>,
    },
    /// The server answered with an error.
    Answered {
        /// The pod, if it is known.
        pod: Option<&'a PodName>,
        /// The status.
        status: u16,
        /// The request.
        at: Stamp,
        /// When the pod had closed its listener, if it was shutting down.
        closed: Option<Stamp>,
        /// What had been done to the pod, if anything.
        hindrance: Option<Hindrance>,
    },
    /// The mesh had a part in it.
    Mesh(MeshCause<'a>),
    /// It timed out at a pod that was kept from running, or from reaching what it depends on.
    Unanswered {
        /// The pod.
        pod: &'a PodName,
        /// What had been done to it.
        hindrance: Hindrance,
        /// When the node sent its connection there.
        sent: Stamp,
    },
}

impl<'a> Cause<'a> {
    /// The pod whose closing this follows from, if any.
    pub fn closing_pod(&self) -> Option<&'a PodName> {
        match *self {
            Self::ClosedBackend { pod, .. }
            | Self::LateProxy { pod, .. }
            | Self::StaleEntry { pod, .. }
            | Self::OutlivedPod { pod, .. }
            | Self::ClosedByShutdown { pod, .. }
            | Self::Mesh(
                MeshCause::ClosedBackend { pod, .. } | MeshCause::SidecarStopped { pod, .. },
            ) => Some(pod),
            Self::Answered { pod, closed, .. } => closed.and(pod),
            Self::Backoff { ref connect, .. } => connect.closing_pod(),
            _ => None,
        }
    }

    /// For a backoff, the cause of the connect that began it. Otherwise itself.
    pub fn root(&self) -> &Self {
        if let Self::Backoff { connect, .. } = self { connect } else { self }
    }

    /// What requests are grouped by.
    pub fn kind(&self) -> Kind {
        match self {
            Self::ClosedBackend { ending, .. }
            | Self::OutlivedPod { ending, .. }
            | Self::ClosedByShutdown { ending, .. }
                if ending.is_crash() =>
            {
                Kind::Crashed
            }
            Self::ClosedBackend { .. } => Kind::ClosedBackend,
            Self::LateProxy { .. } => Kind::LateProxy,
            Self::NotListening { .. } => Kind::NotListening,
            Self::StaleEntry { .. } => Kind::StaleEntry,
            Self::Fault { kind: FaultKind::Rst, .. } => Kind::FaultReset,
            Self::Fault { kind: FaultKind::Blackhole, .. } => Kind::FaultDropped,
            Self::Silenced { .. } => Kind::FaultSilenced,
            Self::NoBackend { .. } => Kind::NoBackend,
            Self::OutlivedPod { .. } => Kind::OutlivedPod,
            Self::ClosedByShutdown { .. } => Kind::ClosedByShutdown,
            Self::CloseCrossed { .. } => Kind::CloseCrossed,
            Self::ClosedWithoutResponse { .. } => Kind::ClosedWithoutResponse,
            Self::Backoff { .. } => Kind::Backoff,
            Self::Answered { .. } => Kind::Answered,
            Self::Unanswered { hindrance, .. } => hindrance.kind,
            Self::Mesh(cause) => cause.kind(),
        }
    }
}
