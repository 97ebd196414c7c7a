//! Killing one replica's process, and watching until kubelet has started it again.

use lab_model::act::Act;

use super::{Recipe, needs, pod_deletion};
use crate::{Cell, Plan, Proof, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { needs: needs::no_aim_but_a_workload, plan, ..pod_deletion::RECIPE };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let pod = &scene.dependencies.first().unwrap_or(scene.target()).pod;
    Plan {
        target: scene.dependencies.is_empty().then(|| pod.clone()),
        acts: vec![Act::Kill(pod.clone())],
        proof: Proof::Signalled(pod.clone()),
        ..Plan::restarting(cell, pod)
    }
}
