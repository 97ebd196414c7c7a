//! Stopping Redis or a pod of the manifests for a time; or stopping one kube-proxy, and deleting a replica meanwhile.

use lab_model::{
    Period,
    act::{Act, Process, Restraint},
};

use super::{Aim, Recipe, Symptom, needs};
use crate::{Cell, CellError, Plan, Proof, Scene, cell::require};

const DEFAULT_LEAD: Period = Period::millis(500);

pub(super) const RECIPE: Recipe = Recipe {
    takes: &["trigger.hold", "trigger.target", "trigger.lead"],
    server_target: Some(&Aim::Server),
    symptom: Symptom::Silent,
    needs,
    ..Recipe::fault(plan)
};

fn needs(cell: &Cell) -> Result<(), CellError> {
    let trigger = &cell.trigger;
    let is_own_workload = cell.aimed_workload().is_some()
        || (trigger.target == Some(Aim::Server) && !cell.server.manifests.is_empty());
    if trigger.target == Some(Aim::Redis) || is_own_workload {
        require("trigger.lead", trigger.lead.is_none(), || {
            "is only for `target: kube-proxy`".into()
        })?;
        return if is_own_workload { Ok(()) } else { needs::redis(cell) };
    }
    require("trigger.target", trigger.target == Some(Aim::KubeProxy), || {
        "must be `kube-proxy` or `redis`, or a workload of the manifests".into()
    })?;
    require("trigger.lead", lead(cell) < trigger.hold(), || "must be shorter than the hold".into())
}

fn lead(cell: &Cell) -> Period {
    cell.trigger.lead.unwrap_or(DEFAULT_LEAD)
}

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let hold = cell.trigger.hold();
    let freeze = |process| Act::Restrain { process, restraint: Restraint::Freeze, hold };
    let redis = scene.redis.as_ref().filter(|_| cell.trigger.target == Some(Aim::Redis));
    let replica = (cell.trigger.target == Some(Aim::Server)).then(|| scene.target());
    if let Some(frozen) = scene.dependencies.first().or(redis).or(replica) {
        return Plan {
            target: replica.map(|replica| replica.pod.clone()),
            acts: vec![freeze(Process::Pod(frozen.pod.clone()))],
            hold: Some(hold),
            proof: Proof::Held,
            ..Plan::recovering(cell)
        };
    }
    // The control plane comes first, and is the only node if there are no workers.
    let (node, target) = (scene.nodes.get(1).unwrap_or(&scene.nodes[0]), scene.target());
    let stopping = Plan::stopping(cell, [target]);
    Plan {
        paused: Some(node.clone()),
        acts: vec![
            freeze(Process::KubeProxy(node.clone())),
            Act::Wait(lead(cell)),
            Act::DeletePod(target.pod.clone()),
        ],
        hold: Some(hold),
        proof: Proof::All(vec![Proof::Held, stopping.proof]),
        ..stopping
    }
}
