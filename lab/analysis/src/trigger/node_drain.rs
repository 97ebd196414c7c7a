//! Evicting the replicas of one node.

use lab_model::act::Act;

use super::{Recipe, needs};
use crate::{Cell, Plan, Scene};

pub(super) const RECIPE: Recipe = Recipe {
    needs: |cell| needs::two_workers(cell).and(needs::movable_replicas(cell)),
    ..Recipe::shutdown(plan)
};

pub(super) fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let node = &scene.target().node;
    let (evicted, others): (Vec<_>, Vec<_>) =
        scene.replicas.iter().partition(|it| it.node == *node);
    // The replacements crowd the other nodes. Deleting as many there fills this one again.
    let refill = others.iter().take(evicted.len()).map(|it| Act::DeletePod(it.pod.clone()));
    Plan {
        acts: vec![Act::Drain(node.clone())],
        restore: [Act::Uncordon(node.clone())].into_iter().chain(refill).collect(),
        ..Plan::stopping(cell, evicted)
    }
}
