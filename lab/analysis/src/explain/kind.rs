//! The kinds of cause.

use std::fmt;

use serde::Serialize;

/// A kind of cause. It prints as its name in JSON and CSV.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each has its title below")]
pub enum Kind {
    ClosedBackend,
    LateProxy,
    NotListening,
    NoBackend,
    Crashed,
    Stalled,
    Throttled,
    RedisAway,
    Answered,
    OutlivedPod,
    ClosedByShutdown,
    CloseCrossed,
    ClosedWithoutResponse,
    StaleEntry,
    FaultReset,
    FaultDropped,
    FaultSilenced,
    Backoff,
    MeshDenied,
    MeshAnswered,
    SidecarStopped,
    ProxyStopped,
    Unexplained,
}

impl Kind {
    /// What happened to the requests, in a few words.
    pub fn title(self) -> &'static str {
        match self {
            Self::ClosedBackend => "sent to a closed backend before the node dropped it",
            Self::LateProxy => "sent to a closed backend by a proxy that had not yet dropped it",
            Self::NotListening => "sent to a new backend that did not listen yet",
            Self::NoBackend => "found no backend left",
            Self::Crashed => "sent to a backend that crashed",
            Self::Stalled => "timed out at a stalled backend",
            Self::Throttled => "timed out at a throttled backend",
            Self::RedisAway => "timed out at a backend that could not reach its dependency",
            Self::Answered => "answered with an error",
            Self::OutlivedPod => "sent on a connection that outlived its pod",
            Self::ClosedByShutdown => "sent on a connection that a shutdown closed",
            Self::CloseCrossed => "crossed by the server's close of its connection",
            Self::ClosedWithoutResponse => "closed by a running server with no response",
            Self::StaleEntry => "steered to a dropped backend by a stale conntrack entry",
            Self::FaultReset => "reset by the injected fault",
            Self::FaultDropped => "dropped by the injected fault",
            Self::FaultSilenced => "sent on a kept connection that the injected fault had silenced",
            Self::Backoff => "failed by the client, in backoff",
            Self::MeshDenied => "denied by the mesh",
            Self::MeshAnswered => "answered by the mesh in the server's place",
            Self::SidecarStopped => "cut by a sidecar that stopped before its server",
            Self::ProxyStopped => "cut by a ztunnel that stopped",
            Self::Unexplained => "unexplained",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
