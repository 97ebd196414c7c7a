//! What a client reports.

use std::{fmt, net::SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Instant, PodName};

/// One request, from the client's side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Who sent it.
    pub client: PodName,
    /// Its place in that client's schedule. No number is skipped.
    pub id: u64,
    /// When the schedule wanted it to begin.
    pub due: Instant,
    /// The local port of its connection, if it got one.
    pub port: Option<u16>,
    /// Set if the connect that it relied on began before it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<SharedConnect>,
    /// The backend that the client chose, if it is its own proxy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<SocketAddr>,
    /// How it ended.
    pub outcome: Outcome,
    /// The replica that signed the answer.
    pub answered_by: Option<PodName>,
    /// Set if the client sent it a second time. `port` and `shared` then describe the second
    /// attempt. Boxed, because it is rare and every event has the size of the largest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_attempt: Option<Box<Attempt>>,
}

/// An attempt that the server did not process, so that the client sent the request again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The local port of the attempt's connection.
    pub port: Option<u16>,
    /// Set if that connection's connect began before the request did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<SharedConnect>,
    /// When the next attempt began.
    pub ended: Instant,
}

/// A connect that serves, or fails, more than one request. The request's port is this connect's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedConnect {
    /// When it began.
    pub began: Instant,
    /// Whether it had already failed, so that the request failed at once without a packet.
    pub in_backoff: bool,
}

/// How a request ended.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// With a status that the client accepts.
    Ok,
    /// With another HTTP status.
    Status(u16),
    /// The connect was refused.
    Refused,
    /// The connection was reset or closed before the answer.
    Reset,
    /// There was no route to the host or network.
    Unreachable,
    /// No answer came in time.
    Timeout,
    /// With gRPC's PERMISSION_DENIED.
    Denied,
    /// In some other way.
    Error,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(code) => write!(f, "status {code}"),
            other => other.serialize(f),
        }
    }
}
