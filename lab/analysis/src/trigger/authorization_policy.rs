//! Having the replicas' proxies deny a service account for a time.

use lab_model::act::Act;

use super::{Recipe, needs};
use crate::{Cell, CellError, Condition, Plan, Proof, Scene, cell::require, scene::names};

const CLIENTS_ACCOUNT: &str = "default";

pub(super) const RECIPE: Recipe =
    Recipe { takes: &["trigger.hold", "trigger.account"], needs, ..Recipe::fault(plan) };

fn needs(cell: &Cell) -> Result<(), CellError> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    let is_name = |it: &String| !it.is_empty() && it.chars().all(is_allowed);
    require("trigger.account", cell.trigger.account.as_ref().is_none_or(is_name), || {
        "must be the name of a service account".into()
    })?;
    needs::mesh(cell)
}

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let account = cell.trigger.account.as_deref().unwrap_or(CLIENTS_ACCOUNT);
    let mut plan = Plan::recovering(cell);
    plan.done.insert(0, Condition::Enforced(names(scene.enforcers())));
    Plan {
        acts: vec![Act::Deny(account.into())],
        hold: Some(cell.trigger.hold()),
        heal: vec![Act::Allow],
        proof: Proof::Enforced,
        ..plan
    }
}
