//! A prediction, as a sentence that is true when it holds.

use std::fmt;

use lab_model::event::Outcome;

use super::{Failures, Prediction, Window};
use crate::expect::Nodes;

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Events(failures) => write!(
                f,
                "requests fail only between a pod's closing and their node's dropping it, during an injected fault of a link or the mesh, or in the aftermath of those{failures}"
            ),
            Self::None(outcomes) if outcomes.is_empty() => f.write_str("no request fails"),
            Self::None(outcomes) => write!(f, "no request ends as {}", either(outcomes)),
            Self::Measured => f.write_str("the cell only measures"),
            Self::Window(window) => window.fmt(f),
            Self::Removal(band) => {
                write!(f, "the Service and every node lose all replicas {band} after the fault")
            }
            Self::Leaves(band) => {
                write!(f, "the Service and every node drop the target {band} after the fault")
            }
            Self::Restarts(Some(band)) => {
                write!(f, "each replica that the fault hits gets SIGTERM {band} after it")
            }
            Self::Restarts(None) => f.write_str("no replica gets SIGTERM during the fault"),
            Self::Stays => f.write_str("every replica stays ready, and no connect is refused"),
            Self::Stalls => f.write_str("the rollout stalls until the heal, and goes on after it"),
            Self::Ends(from, Some(band)) => {
                write!(f, "each client's connection closes {band} after {from}")
            }
            Self::Ends(from, None) => {
                write!(f, "no connection closes from {from} on, and each serves after the heal")
            }
        }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = if self.each { "for each deleted replica, " } else { "" };
        write!(f, "{each}failures begin {} after {}", self.start.1, self.start.0)?;
        if let Some((from, band)) = self.end {
            write!(f, " and end {band} after {from}")?;
        }
        self.failures.fmt(f)
    }
}

/// The clauses that follow the sentence, if any.
impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes == Nodes::Paused {
            f.write_str(", only on the paused node")?;
        }
        if !self.outcomes.is_empty() {
            write!(f, ", only as {}", either(&self.outcomes))?;
        }
        f.write_str(if self.certain { "; every run has some" } else { "" })
    }
}

fn either(outcomes: &[Outcome]) -> String {
    outcomes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
