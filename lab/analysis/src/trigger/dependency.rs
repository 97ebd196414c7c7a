//! Stopping pods of the workload that `trigger.target` names, where that is not the server.

use lab_model::Span;

use crate::{Cell, Member, Plan};

/// No replica leaves, so the plan has no `target`. The timeout covers that workload's grace period.
pub(super) fn plan_shutdown(cell: &Cell, pods: &[Member]) -> Plan {
    let workload = cell.app.as_ref().and_then(|app| app.dependency.as_ref());
    let grace = workload.map_or(Span(0), |workload| workload.get_grace_period().span());
    let plan = Plan::stopping(cell, pods);
    Plan { target: None, patience: plan.patience + grace * pods.len() as u32, ..plan }
}
