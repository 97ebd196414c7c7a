//! Removing one replica through the Deployment.

use lab_model::{Period, PodName, act::Act, event::Role};

use super::{Recipe, needs};
use crate::{Cell, Plan, Scene, cell::require};

/// kubelet syncs an annotated pod, and would hold SIGTERM back until its next relist.
const RELIST: Period = Period::seconds(2);

pub(super) const RECIPE: Recipe = Recipe {
    needs: |cell| {
        needs::movable_replicas(cell)?;
        require("server.replicas", cell.server.replicas >= 2, || {
            "must be at least 2, so that one is left".into()
        })
    },
    ..Recipe::shutdown(plan)
};

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let scale = |replicas| vec![Act::Scale { role: Role::Server, replicas }];
    // A StatefulSet always gives up its last pod.
    let is_ordered = cell.app.as_ref().is_some_and(|app| app.server.kind() == "StatefulSet");
    let last = scene.replicas.iter().max_by_key(|it| ordinal(&it.pod)).filter(|_| is_ordered);
    let target = last.unwrap_or(scene.target());
    Plan {
        prepare: vec![Act::PreferForDeletion(target.pod.clone()), Act::Wait(RELIST)],
        acts: scale(cell.server.replicas - 1),
        restore: scale(cell.server.replicas),
        ..Plan::stopping(cell, [target])
    }
}

/// Of a StatefulSet's pod, which is named `SET-ORDINAL`.
fn ordinal(pod: &PodName) -> Option<u32> {
    pod.in_api().rsplit('-').next()?.parse().ok()
}
