//! The clients.

use std::{collections::BTreeMap, fmt, mem};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Period;

/// What clients speak. To the gRPC stack they always speak gRPC, on one channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// HTTP/1.1.
    #[default]
    Http1,
    /// HTTP/2 without TLS.
    H2c,
    /// gRPC's health check.
    Grpc,
    /// Plain TCP: a connect, and if there is a body, any answer to it.
    Tcp,
}

/// How a request finds its replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// The Service's address, and so kube-proxy's rules.
    #[default]
    Service,
    /// A proxy that follows the endpoints, and pools connections to each.
    Proxy,
}

/// Where the clients run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// One on each node.
    #[default]
    EveryNode,
    /// Only one, on the node that has no replica and is never drained.
    ControlPlane,
}

/// The open-loop clients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClientSettings {
    /// The time from one request's start to the next, answered or not.
    pub every: Period,
    /// When a request is given up.
    pub timeout: Period,
    /// What it speaks.
    pub protocol: Protocol,
    /// How many connections it keeps and uses in turn. With 0, each request has a new one.
    pub connections: u16,
    /// With `connections` above 0, the share of the requests that each use a new connection.
    #[serde(skip_serializing_if = "super::is_default")]
    pub new_connection_share: f64,
    /// The HTTP method. The default is GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The path and query. The default is `/` for manifests. The query is not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Headers, or gRPC's metadata. Their values are not recorded.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// What each request carries. It is not recorded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub body: String,
    /// The statuses that count as served. The default is 200 to 399.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<u16>,
    /// The service that gRPC's health check asks about.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub health_service: String,
    /// An HTTP/1.1 connection that has been idle for this long is not used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<Period>,
    /// An HTTP/2 connection is pinged after this much silence, and given up after as much again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keepalive: Option<Period>,
    /// The local port of every connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_port: Option<u16>,
    /// How a request finds its replica.
    #[serde(skip_serializing_if = "super::is_default")]
    pub via: Via,
    /// How late the proxy follows the endpoints.
    #[serde(skip_serializing_if = "super::is_default")]
    pub deregistration_delay: Period,
    /// Where they run.
    #[serde(skip_serializing_if = "super::is_default")]
    pub from: Placement,
    /// A workload of the manifests that takes the built-in clients' place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self {
            every: Period::millis(20),
            timeout: Period::seconds(2),
            protocol: Protocol::default(),
            connections: 0,
            new_connection_share: 0.0,
            method: None,
            path: None,
            headers: BTreeMap::new(),
            body: String::new(),
            accept: Vec::new(),
            health_service: String::new(),
            idle_timeout: None,
            keepalive: None,
            source_port: None,
            via: Via::default(),
            deregistration_delay: Period::default(),
            from: Placement::default(),
            workload: None,
        }
    }
}

/// The parts of a request that may hold credentials. They reach a client over its agent's pipe,
/// because anyone who can list pods can read a pod's arguments.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestContent {
    path: Option<String>,
    headers: BTreeMap<String, String>,
    body: String,
}

impl fmt::Debug for RequestContent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestContent").finish_non_exhaustive()
    }
}

impl ClientSettings {
    /// Separates the settings that are safe to publish from `path`, `headers` and `body`.
    pub fn split_content(mut self) -> (Self, RequestContent) {
        let content = RequestContent {
            path: self.path.take(),
            headers: mem::take(&mut self.headers),
            body: mem::take(&mut self.body),
        };
        (self, content)
    }

    /// The inverse of [`Self::split_content`].
    pub fn with_content(self, RequestContent { path, headers, body }: RequestContent) -> Self {
        Self { path, headers, body, ..self }
    }

    /// Whether some requests use new connections and the others keep-alive connections.
    pub fn has_mixed_traffic(&self) -> bool {
        self.connections > 0 && self.new_connection_share > 0.0 && self.new_connection_share < 1.0
    }

    /// Whether an answer with this HTTP status counts as served.
    pub fn accepts(&self, status: u16) -> bool {
        match &self.accept[..] {
            [] => (200..400).contains(&status),
            listed => listed.contains(&status),
        }
    }
}
