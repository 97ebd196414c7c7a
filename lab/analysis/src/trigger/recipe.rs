//! The form in which each kind of trigger describes itself.

use lab_model::Span;

use super::{Aim, Symptom};
use crate::{Cell, CellError, Plan, Scene};

/// All that is particular to one kind of trigger.
pub(super) struct Recipe {
    /// The optional keys that it takes.
    pub(super) takes: &'static [&'static str],
    /// The `target` that replaces the name of the server's own workload.
    pub(super) server_target: Option<&'static Aim>,
    pub(super) symptom: Symptom,
    /// What it needs of the rest of the cell.
    pub(super) needs: fn(&Cell) -> Result<(), CellError>,
    pub(super) plan: fn(&Cell, &Scene) -> Plan,
    /// About how long a run takes beyond the hold.
    pub(super) lasts: fn(&Cell) -> Span,
}

impl Recipe {
    /// For one that ends with its hold.
    pub(super) const fn fault(plan: fn(&Cell, &Scene) -> Plan) -> Self {
        Self {
            takes: &["trigger.hold"],
            server_target: None,
            symptom: Symptom::Loud,
            needs: |_| Ok(()),
            plan,
            lasts: |_| Span(0),
        }
    }

    /// For one that makes replicas shut down.
    pub(super) const fn shutdown(plan: fn(&Cell, &Scene) -> Plan) -> Self {
        Self { takes: &[], lasts: shutdown_time, ..Self::fault(plan) }
    }
}

/// From a replica's deletion to its exit, if it has no work left.
pub(super) fn shutdown_time(cell: &Cell) -> Span {
    (cell.server.pre_stop.span() + cell.server.shutdown_hold.span()).min(cell.server.grace.span())
}
