//! Having one replica fail its liveness probe, and watching until kubelet has restarted it.

use lab_model::{
    Health, Latch, Span, Stack,
    act::{Act, Instruction},
};

use super::{Recipe, needs, recipe::shutdown_time};
use crate::{Cell, CellError, Plan, Proof, Scene, cell::require};

pub(super) const RECIPE: Recipe = Recipe { needs, lasts, ..Recipe::shutdown(plan) };

fn needs(cell: &Cell) -> Result<(), CellError> {
    needs::built_in_server(cell)?;
    let server = &cell.server;
    require("server.livenessProbe", server.liveness_probe.is_some(), || {
        "must be set, or nothing restarts the replica; `{}` takes its defaults".into()
    })?;
    let has_flag = server.stack == Stack::Grpc || server.declaration.flag == Some(Health::Liveness);
    require("server.declaration.flag", has_flag, || {
        "must be `liveness`, which this trigger raises".into()
    })
}

fn lasts(cell: &Cell) -> Span {
    let declaration = &cell.server.declaration;
    let poll = declaration.poll.interval.span();
    let latch = match declaration.liveness {
        _ if cell.server.stack == Stack::Grpc => Span(0),
        Latch::Debounce { fail_after, .. } => poll * fail_after,
        Latch::Window { fail_after, .. } => fail_after.span() + poll,
    };
    let probe = cell.server.liveness_probe.as_ref().map(|it| it.period.span() * it.threshold);
    latch + probe.unwrap_or_default() + shutdown_time(cell)
}

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let pod = &scene.target().pod;
    let restarting = Plan::restarting(cell, pod);
    Plan {
        acts: vec![Act::Instruct { pods: vec![pod.clone()], instruction: Instruction::RaiseFlag }],
        patience: restarting.patience + lasts(cell) * 2,
        proof: Proof::Instructed(vec![pod.clone()]),
        ..restarting
    }
}
