//! Adding one replica, and watching until every node has sent it a packet.

use lab_model::{act::Act, event::Role};

use super::{Recipe, needs};
use crate::{Cell, Condition, Plan, Proof, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { needs: needs::movable_replicas, ..Recipe::shutdown(plan) };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let scale = |replicas| vec![Act::Scale { role: Role::Server, replicas }];
    let mut plan = Plan {
        acts: scale(cell.server.replicas + 1),
        restore: scale(cell.server.replicas),
        proof: Proof::Created,
        ..Plan::recovering(cell)
    };
    // Kept connections never find a new replica.
    if scene.held.is_empty() {
        plan.done.push(Condition::Reached);
    }
    plan
}
