//! Everything that can be observed, each thing with its stamp.

mod api;
mod line;
mod node;
mod pod;
mod proxy;
mod request;

pub use api::{ApiEvent, PodState};
pub use node::{NodeEvent, ProbeCount, Route};
pub use pod::{Flow, KernelCounters, PodEvent, Segment};
pub use proxy::{ProxiedConnection, ProxiedRequest, ProxyEvent};
pub use request::{Attempt, Outcome, Request, SharedConnect};
use serde::{Deserialize, Serialize};

pub use crate::role::Role;
use crate::{NetnsId, NodeName, PodName, Stamp, act::Act};

/// One observation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When.
    pub stamp: Stamp,
    /// What.
    pub body: Body,
}

/// What was observed, by where it was seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// The runner carried out one of the plan's `acts`. A link fault's stamp is its gate.
    Act(Act),
    /// The fault was ended: by its deadline, or by the first of the plan's `heal`.
    Heal,
    /// The API server told of a change.
    Api(ApiEvent),
    /// Something happened in a node's own network namespace, or to its agent.
    Node {
        /// The node.
        node: NodeName,
        /// What happened.
        what: NodeEvent,
    },
    /// Something happened in a pod's network namespace.
    Pod {
        /// The namespace. [`PodEvent::Named`] tells whose it is, perhaps only later.
        netns: NetnsId,
        /// What happened.
        what: PodEvent,
    },
    /// A mesh's proxy changed, or logged something.
    Proxy {
        /// The pod that it runs in.
        pod: PodName,
        /// What happened.
        what: ProxyEvent,
    },
    /// A client's request ended. The stamp runs from its beginning to its end.
    Request(Request),
}
