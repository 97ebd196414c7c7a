//! Restarting the pods of one part of the mesh.

use lab_model::{MeshImage, MeshMode, Placement, Span, act::Act, event::Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Recipe, needs, node_drain};
use crate::{
    Cell, CellError, Condition, Member, Plan, Proof, Scene, Trigger, cell::require, scene::names,
};

/// Unless the cell's values say otherwise, as in Istio's charts.
const GRACE_SECONDS: i64 = 30;

/// A part of the mesh that can be restarted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Component {
    /// Each node's proxy.
    #[default]
    Ztunnel,
    /// Each node's agent.
    IstioCni,
    /// The control plane.
    Istiod,
}

/// A way to restart it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    /// As an upgrade does: one node after another.
    #[default]
    Roll,
    /// Delete all its pods.
    Delete,
    /// Send SIGKILL to all its processes.
    Kill,
    /// Drain one replica's node, and only then delete its pod there.
    Drain,
}

pub(super) const RECIPE: Recipe = Recipe {
    takes: &["trigger.component", "trigger.by", "trigger.image"],
    needs,
    lasts,
    ..Recipe::shutdown(plan)
};

impl Trigger {
    /// The image that it rolls a part of the mesh to, if it does.
    pub fn mesh_image(&self) -> Option<(MeshImage, &str)> {
        Some((self.role().mesh_image()?, self.image.as_deref()?))
    }

    fn role(&self) -> Role {
        match self.component.unwrap_or_default() {
            Component::Ztunnel => Role::Ztunnel,
            Component::IstioCni => Role::Cni,
            Component::Istiod => Role::Istiod,
        }
    }
}

fn needs(cell: &Cell) -> Result<(), CellError> {
    needs::mesh(cell)?;
    let trigger = &cell.trigger;
    let is_ambient = cell.mesh.as_ref().is_some_and(|it| it.mode == MeshMode::Ambient);
    require("trigger.component", is_ambient || trigger.role() == Role::Istiod, || {
        "must be `istiod`, since a mesh of sidecars has no ztunnel or istio-cni".into()
    })?;
    if trigger.by == Some(Restart::Drain) {
        needs::two_workers(cell)?;
        require("trigger.by", trigger.role() != Role::Istiod, || {
            "needs a component that runs on each node".into()
        })?;
        require("trigger.by", cell.clients.from == Placement::ControlPlane, || {
            "needs `clients.from: control-plane`, since a drain leaves a node's own client there"
                .into()
        })?;
    }
    let rolls = trigger.by.unwrap_or_default() == Restart::Roll;
    require("trigger.image", rolls || trigger.image.is_none(), || "needs `by: roll`".into())
}

/// A ztunnel waits for kept connections until its grace period is nearly over.
fn lasts(cell: &Cell) -> Span {
    match (cell.trigger.role(), cell.trigger.by.unwrap_or_default()) {
        (Role::Ztunnel, Restart::Roll | Restart::Delete) => ztunnel_grace(cell) + Span::seconds(10),
        _ => Span::seconds(15),
    }
}

fn ztunnel_grace(cell: &Cell) -> Span {
    let values = cell.mesh.as_ref().and_then(|it| it.values.get("ztunnel"));
    let given = values.and_then(|it| it["terminationGracePeriodSeconds"].as_i64());
    Span::seconds(given.unwrap_or(GRACE_SECONDS).clamp(0, 3600))
}

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let role = cell.trigger.role();
    let (members, image) = (scene.mesh_pods(role), cell.trigger.image.clone());
    let pods = names(members).into_iter();
    let mut plan = Plan { target: None, ..Plan::stopping(cell, members) };
    plan.patience = plan.patience + ztunnel_grace(cell) * members.len() as u32;
    plan.acts = match cell.trigger.by.unwrap_or_default() {
        Restart::Roll if image.is_some() => {
            plan.restore.push(Act::SetMeshImage { role, image: None });
            vec![Act::SetMeshImage { role, image }]
        }
        Restart::Roll => vec![Act::RollMesh(role)],
        Restart::Delete => pods.map(Act::DeletePod).collect(),
        Restart::Kill => {
            plan.done.splice(..0, pods.clone().map(Condition::Restarted));
            pods.map(Act::Kill).collect()
        }
        Restart::Drain => return after_a_drain(cell, scene),
    };
    plan
}

/// One step of an upgrade that goes node by node.
fn after_a_drain(cell: &Cell, scene: &Scene) -> Plan {
    let is_there = |it: &&Member| it.node == scene.target().node;
    let mut plan = node_drain::plan(cell, scene);
    plan.acts.extend(names(scene.replicas.iter().filter(is_there)).into_iter().map(Act::AwaitExit));
    for pod in names(scene.mesh_pods(cell.trigger.role()).iter().filter(is_there)) {
        plan.acts.push(Act::DeletePod(pod.clone()));
        plan.done.insert(0, Condition::Exited(pod.clone()));
        plan.proof = Proof::All(vec![plan.proof, Proof::Signalled(pod)]);
    }
    Plan { patience: plan.patience + ztunnel_grace(cell), ..plan }
}
