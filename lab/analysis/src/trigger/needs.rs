//! What several triggers need of the rest of a cell.

use crate::{Cell, CellError, cell::require};

pub(super) fn redis(cell: &Cell) -> Result<(), CellError> {
    require("server.declaration.redis", cell.server.declaration.redis.is_some(), || {
        "must be set for a fault on Redis; `{}` takes its defaults".into()
    })
}

pub(super) fn mesh(cell: &Cell) -> Result<(), CellError> {
    require("trigger.kind", cell.mesh.is_some(), || {
        "needs a mesh, such as `mesh: { mode: sidecar }`".into()
    })
}

pub(super) fn two_workers(cell: &Cell) -> Result<(), CellError> {
    require("cluster.workers", cell.cluster.workers >= 2, || {
        "must be at least 2, so that another node is left".into()
    })
}

pub(super) fn built_in_server(cell: &Cell) -> Result<(), CellError> {
    require("trigger.kind", cell.server.manifests.is_empty(), || {
        "instructs the built-in server, and so cannot run on manifests".into()
    })
}

pub(super) fn movable_replicas(cell: &Cell) -> Result<(), CellError> {
    let is_daemon_set = cell.app.as_ref().is_some_and(|app| app.server.kind() == "DaemonSet");
    require("trigger.kind", !is_daemon_set, || "neither drains nor scales a DaemonSet".into())
}

/// For a trigger that stops one pod: a replica, or one of the workload that `target` names.
pub(super) fn no_aim_but_a_workload(cell: &Cell) -> Result<(), CellError> {
    require(
        "trigger.target",
        cell.trigger.target.is_none() || cell.aimed_workload().is_some(),
        || "means nothing to this kind of trigger, unless it is a workload of the manifests".into(),
    )
}

/// For a trigger after which a controller must replace the pods of `target`.
pub(super) fn managed_workload(cell: &Cell) -> Result<(), CellError> {
    no_aim_but_a_workload(cell)?;
    let workload = cell.app.as_ref().and_then(|app| app.dependency.as_ref());
    require("trigger.target", workload.is_none_or(|workload| workload.kind() != "Pod"), || {
        "is a bare Pod, which no controller would replace".into()
    })
}
