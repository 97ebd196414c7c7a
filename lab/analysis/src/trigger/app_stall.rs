//! Blocking one replica's only thread, so that it answers neither clients nor kubelet.

use lab_model::act::Instruction;

use super::{Recipe, Symptom, needs};
use crate::{Cell, Plan, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { symptom: Symptom::Hanging, needs: needs::built_in_server, ..Recipe::fault(plan) };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let (target, hold) = (scene.target(), cell.trigger.hold());
    let instructing = Plan::instructing(cell, [target], Instruction::Stall(hold), hold);
    Plan { target: Some(target.pod.clone()), ..instructing }
}
