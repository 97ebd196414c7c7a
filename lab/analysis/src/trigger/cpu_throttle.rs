//! Starving one replica of CPU time.

use lab_model::{
    Period,
    act::{Act, Process, Restraint},
};

use super::{CpuMax, Recipe, Symptom, needs};
use crate::{Cell, CellError, Plan, Proof, Scene, cell::within};

/// The least that the kernel allows.
const DEFAULT: CpuMax = CpuMax { quota: Period::millis(1), period: Period::seconds(1) };

pub(super) const RECIPE: Recipe = Recipe {
    takes: &["trigger.hold", "trigger.cpuMax", "trigger.target"],
    symptom: Symptom::Hanging,
    needs,
    ..Recipe::fault(plan)
};

fn needs(cell: &Cell) -> Result<(), CellError> {
    needs::no_aim_but_a_workload(cell)?;
    let CpuMax { quota, period } = cell.trigger.cpu_max.unwrap_or(DEFAULT);
    within("trigger.cpuMax.period", period, DEFAULT.quota..=DEFAULT.period)?;
    within("trigger.cpuMax.quota", quota, DEFAULT.quota..=period)
}

fn plan(cell: &Cell, scene: &Scene) -> Plan {
    let CpuMax { quota, period } = cell.trigger.cpu_max.unwrap_or(DEFAULT);
    let (pod, hold) =
        (&scene.dependencies.first().unwrap_or(scene.target()).pod, cell.trigger.hold());
    let restraint = Restraint::Throttle { quota, period };
    Plan {
        target: scene.dependencies.is_empty().then(|| pod.clone()),
        acts: vec![Act::Restrain { process: Process::Pod(pod.clone()), restraint, hold }],
        hold: Some(hold),
        proof: Proof::Held,
        ..Plan::recovering(cell)
    }
}
