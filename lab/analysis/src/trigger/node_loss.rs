//! Losing a node, as its callers and the control plane see that: its replicas and its kubelet go
//! silent, with no FIN or reset. Its client and kube-proxy go on, as a view from one more node.

use lab_model::{
    act::{Act, Process, Restraint},
    fault::FaultKind,
};

use super::{Recipe, Symptom, link_fault, needs};
use crate::{Cell, Plan, Proof, Scene};

pub(super) const RECIPE: Recipe =
    Recipe { symptom: Symptom::Silent, needs: needs::two_workers, ..Recipe::fault(plan) };

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let target = scene.target();
    let lost = scene.replicas.iter().filter(|it| it.node == target.node);
    let mut cut = link_fault::cut(cell, FaultKind::Blackhole, lost, &scene.clients);
    let process = Process::Kubelet(target.node.clone());
    cut.acts.push(Act::Restrain {
        process,
        restraint: Restraint::Freeze,
        hold: cell.trigger.hold(),
    });
    Plan {
        target: Some(target.pod.clone()),
        proof: Proof::All(vec![cut.proof, Proof::Held]),
        ..cut
    }
}
