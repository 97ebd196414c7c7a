//! Removing Redis behind a black hole, so that no FIN or reset tells the replicas.

use lab_model::{act::Act, event::Role, fault::FaultKind};

use super::{Recipe, Symptom, link_fault, needs};
use crate::{Cell, Plan, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { symptom: Symptom::Silent, needs: needs::redis, ..Recipe::fault(plan) };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let mut plan = link_fault::cut(cell, FaultKind::Blackhole, &scene.redis, &scene.replicas);
    plan.acts.push(Act::Scale { role: Role::Redis, replicas: 0 });
    plan.heal.push(Act::Scale { role: Role::Redis, replicas: 1 });
    plan
}
