//! Deleting one replica, and watching until its replacement serves.

use lab_model::act::Act;

use super::{Recipe, dependency, needs};
use crate::{Cell, Plan, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { takes: &["trigger.target"], needs: needs::managed_workload, ..Recipe::shutdown(plan) };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let (target, shutdown) = match scene.dependencies.first() {
        Some(oldest) => (oldest, dependency::plan_shutdown(cell, &scene.dependencies[..1])),
        None => (scene.target(), Plan::stopping(cell, [scene.target()])),
    };
    Plan { acts: vec![Act::DeletePod(target.pod.clone())], ..shutdown }
}
