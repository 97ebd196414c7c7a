//! Replacing every pod of a workload through its controller.

use lab_model::{Span, act::Act};

use super::{Recipe, dependency, needs, recipe::shutdown_time};
use crate::{Cell, CellError, Plan, Scene, cell::require};

pub(super) const RECIPE: Recipe = Recipe {
    takes: &["trigger.target"],
    needs: |cell| needs::managed_workload(cell).and_then(|()| check_strategy(cell)),
    lasts: |cell| shutdown_time(cell) + Span::seconds(2 * i64::from(cell.server.replicas)),
    ..Recipe::shutdown(plan)
};

fn check_strategy(cell: &Cell) -> Result<(), CellError> {
    let Some(app) = &cell.app else { return Ok(()) };
    let workload = app.dependency.as_ref().unwrap_or(&app.server);
    let strategy = &workload.spec()["updateStrategy"];
    [
        (strategy["type"] == "OnDelete", "its strategy is OnDelete"),
        (
            strategy["rollingUpdate"]["partition"].as_u64() > Some(0),
            "its strategy has a `partition`",
        ),
        (workload.spec()["paused"] == true, "it is paused"),
    ]
    .into_iter()
    .try_for_each(|(is_blocked, reason)| {
        require("trigger.kind", !is_blocked, || format!("cannot roll {workload}: {reason}"))
    })
}

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    match &scene.dependencies[..] {
        [] => Plan { acts: vec![Act::Roll], ..Plan::stopping(cell, &scene.replicas) },
        pods => Plan { acts: vec![Act::RollDependency], ..dependency::plan_shutdown(cell, pods) },
    }
}
