//! Having one replica say that it cannot serve, to see how its callers learn of that.

use lab_model::{
    Stack,
    act::{Act, Instruction},
};

use super::{Recipe, needs};
use crate::{Cell, Plan, Scene, cell::require, scene::names};

pub(super) const RECIPE: Recipe = Recipe {
    takes: &["trigger.hold", "trigger.serves"],
    needs: |cell| {
        needs::built_in_server(cell)?;
        require("server.stack", cell.server.stack == Stack::Http, || {
            "must be `http` for this trigger".into()
        })
    },
    ..Recipe::fault(plan)
};

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let (target, hold) = (scene.target(), cell.trigger.hold());
    let instruction =
        Instruction::CannotServe { hold, serves: cell.trigger.serves.unwrap_or(false) };
    Plan {
        target: Some(target.pod.clone()),
        // Kept connections that have fled would otherwise never come back.
        restore: vec![Act::Instruct {
            pods: names(&scene.clients),
            instruction: Instruction::Reconnect,
        }],
        ..Plan::instructing(cell, [target], instruction, hold)
    }
}
