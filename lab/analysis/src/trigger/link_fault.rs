//! Cutting replicas off from the clients, or what they depend on from the replicas, for a time.

use lab_model::{
    MeshMode,
    act::{Act, LinkCut},
    fault::FaultKind,
};

use super::{Aim, Recipe, Symptom, needs};
use crate::{Cell, CellError, Member, Plan, Proof, Scene, cell::require, scene::names};

pub(super) const RESET: Recipe = Recipe {
    takes: &["trigger.hold", "trigger.target", "trigger.port"],
    server_target: Some(&Aim::Servers),
    needs,
    ..Recipe::fault(|cell, scene| plan(cell, scene, FaultKind::Rst))
};

pub(super) const BLACKHOLE: Recipe = Recipe {
    symptom: Symptom::Silent,
    plan: |cell, scene| plan(cell, scene, FaultKind::Blackhole),
    ..RESET
};

fn needs(cell: &Cell) -> Result<(), CellError> {
    let has_sidecars = cell.mesh.as_ref().is_some_and(|it| it.mode == MeshMode::Sidecar);
    require("trigger.port", cell.trigger.port.is_none() || !has_sidecars, || {
        "cannot go with sidecars, whose redirect changes the port before the rule sees it".into()
    })?;
    match &cell.trigger.target {
        _ if cell.aimed_workload().is_some() => Ok(()),
        Some(Aim::Redis) => needs::redis(cell),
        aim => require("trigger.target", *aim != Some(Aim::KubeProxy), || {
            "must be `servers`, `server` or `redis`".into()
        }),
    }
}

fn plan(cell: &Cell, scene: &Scene, kind: FaultKind) -> Plan {
    match cell.trigger.target {
        _ if !scene.dependencies.is_empty() => {
            cut(cell, kind, &scene.dependencies, &scene.replicas)
        }
        Some(Aim::Redis) => cut(cell, kind, &scene.redis, &scene.replicas),
        Some(Aim::Server) => cut(cell, kind, [scene.target()], &scene.clients),
        _ => cut(cell, kind, &scene.replicas, &scene.clients),
    }
}

/// A plan that cuts `pods` off from `peers` for the cell's hold.
pub(super) fn cut<'a>(
    cell: &Cell,
    kind: FaultKind,
    pods: impl IntoIterator<Item = &'a Member>,
    peers: &[Member],
) -> Plan {
    let (pods, hold, port) = (names(pods), cell.trigger.hold(), cell.trigger.port.map(Into::into));
    Plan {
        acts: vec![Act::CutLinks(LinkCut {
            kind,
            pods: pods.clone(),
            peers: names(peers),
            port,
            hold,
        })],
        hold: Some(hold),
        proof: Proof::Ledger(pods),
        ..Plan::recovering(cell)
    }
}
