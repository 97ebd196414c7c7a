//! Having the clients send nothing for a time, or go on as they are, to see what becomes of their
//! connections.

use lab_model::{Period, act::Instruction};

use super::Recipe;
use crate::{Cell, Plan, Scene, cell::require};

pub(super) const RECIPE: Recipe = Recipe {
    needs: |cell| {
        require("clients.workload", cell.clients.workload.is_none(), || {
            "cannot be told to pause".into()
        })
    },
    ..Recipe::fault(plan)
};

/// A pause of no length proves that the clients were there.
pub(super) const STEADY: Recipe = Recipe {
    plan: |cell, scene| {
        let nothing = Instruction::Pause(Period::default());
        Plan::instructing(cell, &scene.clients, nothing, cell.trigger.hold())
    },
    ..RECIPE
};

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let hold = cell.trigger.hold();
    Plan::instructing(cell, &scene.clients, Instruction::Pause(hold), hold)
}
