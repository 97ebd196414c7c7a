//! Changes that the API server reports.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{NodeName, PodName, role::Role};

/// A change to the cell's objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiEvent {
    /// A pod appeared or changed.
    Pod(Box<PodState>),
    /// A pod's object was removed.
    PodGone(PodName),
    /// The Service's ready endpoints, over all its EndpointSlices, are now these.
    Endpoints(Vec<IpAddr>),
    /// A watch broke. What changes until it has listed its objects again cannot be timed.
    WatchBroke {
        /// What it watches.
        of: String,
        /// The error.
        why: String,
    },
    /// A watch has listed its objects, and follows them from here on.
    Listed {
        /// What it watches.
        of: String,
    },
}

/// What matters of a pod's object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodState {
    /// Its name.
    pub pod: PodName,
    /// Its part.
    pub role: Role,
    /// Its node, once scheduled.
    pub node: Option<NodeName>,
    /// Its address, once it has one.
    pub ip: Option<IpAddr>,
    /// Whether its Ready condition is true.
    pub ready: bool,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// How often its main container has been restarted.
    #[serde(default)]
    pub restarts: u32,
    /// The runtime's id of its main container, while that runs.
    pub container: Option<String>,
    /// Why it is not running, in the words of the scheduler or kubelet.
    pub waiting: Option<String>,
    /// The runtime's id of its container with a mesh's proxy, while that runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// The digest of its image of Istio's, if it runs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh_digest: Option<String>,
    /// Whether istio-cni says that it has redirected the pod's traffic to ztunnel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redirected: bool,
}
