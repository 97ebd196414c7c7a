//! Beginning a rolling update while Redis is down.

use lab_model::{act::Act, event::Role};

use super::{Recipe, needs, rolling_update};
use crate::{Cell, Condition, Plan, Proof, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { needs: needs::redis, lasts: rolling_update::RECIPE.lasts, ..Recipe::fault(plan) };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let redis = |replicas| Act::Scale { role: Role::Redis, replicas };
    let mut stopping = Plan::stopping(cell, &scene.replicas);
    // Then Redis stops in less time than the first new replica needs to start.
    stopping.before.extend(scene.redis.iter().map(|it| Condition::Settled(it.pod.clone())));
    Plan {
        acts: vec![redis(0), Act::Roll],
        hold: Some(cell.trigger.hold()),
        heal: vec![redis(1)],
        proof: Proof::Created,
        ..stopping
    }
}
