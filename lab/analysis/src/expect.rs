//! Predictions, as a cell states them. A band that is left out follows from the settings.

use std::{fmt, ops::Not};

use lab_model::event::Outcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::band::{Band, BandOr};

/// What a cell predicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
#[serde(expecting = "a prediction, such as `{ kind: none }`")]
pub enum Expect {
    /// Requests fail only where the run's own events allow it: between a backend's closing and
    /// their node's dropping it, while a gate is open, and in the aftermath of those.
    Events {
        /// Whether some request must fail.
        #[serde(default, skip_serializing_if = "Not::not")]
        certain: bool,
        /// Whose requests may fail.
        #[serde(default, skip_serializing_if = "Nodes::is_all")]
        nodes: Nodes,
        /// If given, requests may fail only in these ways.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        outcomes: Vec<Outcome>,
    },
    /// No request fails.
    None {
        /// If given, only these outcomes are forbidden.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        outcomes: Vec<Outcome>,
    },
    /// Nothing: the cell only measures.
    Measured {},
    /// Requests fail only between two edges.
    Window {
        /// Whose requests may fail.
        #[serde(default, skip_serializing_if = "Nodes::is_all")]
        nodes: Nodes,
        /// When the failures begin.
        start: Edge,
        /// When they end. Without it they may go on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        end: Option<Edge>,
        /// Whether some request must fail.
        #[serde(default, skip_serializing_if = "Not::not")]
        certain: bool,
        /// Whether each deleted replica has a window, and not only the target.
        #[serde(default, skip_serializing_if = "Not::not")]
        each: bool,
        /// If given, requests may fail only in these ways.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        outcomes: Vec<Outcome>,
        /// How long a node takes to drop a deleted replica.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        propagation: Option<Propagation>,
    },
    /// The Service loses all its endpoints, and each node all its backends.
    Removal {
        /// When, after the fault.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        band: Option<Band>,
        /// The nodes' share of a derived band.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        propagation: Option<Propagation>,
    },
    /// The Service and each node drop the target.
    Leaves {
        /// When, after the fault.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        band: Option<Band>,
        /// The nodes' share of a derived band.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        propagation: Option<Propagation>,
    },
    /// The target gets SIGTERM, or every replica if there is no target.
    Restarts {
        /// When, after the fault. With `never`, no replica does before the heal.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        band: Option<BandOr<Never>>,
    },
    /// Every replica stays an endpoint, and no connect is refused.
    Stays {},
    /// A rollout makes no progress until the heal, and does after it.
    Stalls {},
    /// Each client's kept connection closes.
    Ends {
        /// What the band counts from.
        from: Moment,
        /// When. With `never`, the same connection serves after the heal.
        band: BandOr<Never>,
    },
}

impl Default for Expect {
    fn default() -> Self {
        Self::Events { certain: false, nodes: Nodes::All, outcomes: Vec::new() }
    }
}

/// The nodes whose clients may see failures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Nodes {
    /// Any.
    #[default]
    All,
    /// Only the one whose kube-proxy is frozen.
    Paused,
}

impl Nodes {
    fn is_all(&self) -> bool {
        *self == Self::All
    }
}

/// One end of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    /// What the band counts from.
    pub from: Moment,
    /// When it comes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub band: Option<Band>,
}

/// An event of a run that a band can count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    /// The beginning of the first act.
    Fault,
    /// The end of the fault.
    Heal,
    /// The end of kube-proxy's freeze.
    Resume,
    /// The watch event with the replica's deletion.
    Deletion,
    /// The close of the replica's listener.
    Intake,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fault => "the fault",
            Self::Heal => "the heal",
            Self::Resume => "kube-proxy's resuming",
            Self::Deletion => "the deletion",
            Self::Intake => "the listener's close",
        })
    }
}

/// How long a change of endpoints takes to reach a node's rules.
pub type Propagation = BandOr<Calibration>;

/// In place of a band: the change must not come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Never {
    /// `never`.
    Never,
}

/// In place of a band: measure it first, on the same cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Calibration {
    /// `calibration`.
    Calibration,
}
