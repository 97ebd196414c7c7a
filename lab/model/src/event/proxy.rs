//! What a mesh's proxy holds, and what it logs.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::{Deserialize, Serialize};

use super::Route;
use crate::fault::Direction;

/// An event of a sidecar or a ztunnel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxyEvent {
    /// It now sends the Service's traffic to these.
    Backends(Vec<SocketAddr>),
    /// It has changed what it enforces: a sidecar its listeners, a ztunnel its policies.
    PolicyUpdated,
    /// A sidecar handled a request. The stamp runs from its beginning to its end.
    Request(Box<ProxiedRequest>),
    /// A ztunnel chose a backend for a client's connection.
    Routed(Route),
    /// A connection through a ztunnel ended, or was refused.
    ConnectionEnded(Box<ProxiedConnection>),
    /// A ztunnel's counts of connections so far, by metric, reporter and flags.
    Counters(BTreeMap<String, u64>),
    /// Any other line of its log.
    Said(String),
}

/// One line of a sidecar's access log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProxiedRequest {
    /// Whether it came to the pod, or from it.
    pub direction: Direction,
    /// The far end of the connection on which it came.
    pub caller: SocketAddr,
    /// Where its last attempt went.
    pub backend: Option<SocketAddr>,
    /// How often it was sent on.
    pub attempts: u32,
    /// The HTTP status, or 0 if none was sent.
    pub status: u16,
    /// Envoy's response flags, such as `UF`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub flags: String,
    /// Envoy's response code details, which say who made the answer and why.
    pub details: String,
}

/// One line of a ztunnel's access log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProxiedConnection {
    /// Whether it came to the pod, or from it.
    pub direction: Direction,
    /// Who made it.
    pub caller: SocketAddr,
    /// Where it led.
    pub backend: SocketAddr,
    /// Why it ended, unless it did so in good order.
    pub error: Option<String>,
}

impl ProxiedRequest {
    /// Whether the sidecar made the answer itself, in place of passing one on.
    pub fn is_own_answer(&self) -> bool {
        self.status != 0 && self.details != "via_upstream"
    }

    /// Whether an authorization policy refused it.
    pub fn is_denial(&self) -> bool {
        self.details.starts_with("rbac_access_denied")
    }
}

impl ProxiedConnection {
    /// Whether an authorization policy refused or closed it.
    pub fn is_denial(&self) -> bool {
        self.error.as_ref().is_some_and(|it| it.contains("due to policy"))
    }
}
