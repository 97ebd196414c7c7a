//! What is compared: one number for each run.

use std::{collections::BTreeMap, fmt};

use super::statistics::{Bounds, Sample, Statistic};
use crate::{
    censoring::list_step_times,
    judge::{Findings, Step, StepTime, Unit, Verdict, Way},
};

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Measure {
    Failed,
    Masked,
    /// What the prediction is about, where that is not failed requests.
    Value(Unit),
    /// Names of nodes differ from cluster to cluster, so of a step that each takes this is the last.
    Time {
        way: Way,
        nth: usize,
        step: Step,
        per_node: bool,
    },
}

pub(super) type Samples = BTreeMap<Measure, Sample>;

pub(super) fn samples(verdict: &Verdict) -> Samples {
    let mut all = Samples::new();
    for (run, times) in verdict.runs.iter().zip(list_step_times(&verdict.runs)) {
        for (measure, bounds) in measures(run, &times, verdict.unit) {
            all.entry(measure).or_default().add(run.environment, bounds);
        }
    }
    all
}

fn measures(run: &Findings, times: &[StepTime], unit: Unit) -> BTreeMap<Measure, Bounds> {
    let masked: usize = run.masked.iter().map(|group| group.requests).sum();
    let mut all = BTreeMap::from([
        (Measure::Failed, Bounds::exactly(run.failures as f64)),
        (Measure::Masked, Bounds::exactly(masked as f64)),
    ]);
    if unit != Unit::Requests {
        // To leave out a run whose change never came would keep only the fast ones.
        let unseen = Bounds { at_least: 0.0, at_most: f64::INFINITY };
        all.insert(Measure::Value(unit), run.value.map_or(unseen, Bounds::exactly));
    }
    // When a first packet is due is the clients' chance, and runs end without waiting for it.
    for time in times.iter().filter(|it| it.step != Step::FirstPacket) {
        let (way, nth, step, per_node) = (time.way, time.nth, time.step, time.node.is_some());
        let at_least = time.earliest_ns.as_millis();
        let at_most = time.latest_ns.map_or(f64::INFINITY, |it| it.as_millis());
        let last = all.entry(Measure::Time { way, nth, step, per_node });
        let last = last.or_insert(Bounds { at_least, at_most });
        *last =
            Bounds { at_least: last.at_least.max(at_least), at_most: last.at_most.max(at_most) };
    }
    all
}

impl Measure {
    /// A later SIGTERM or exit may well be what was wanted.
    pub(super) fn more_is_worse(self) -> bool {
        matches!(self, Self::Failed | Self::Masked | Self::Time { per_node: true, .. })
    }

    pub(super) fn unit(self) -> String {
        match self {
            Self::Failed | Self::Masked => "requests".into(),
            Self::Value(unit) => unit.to_string(),
            Self::Time { .. } => "ms".into(),
        }
    }

    /// Counts are often mostly zero, so they get their mean. Times get each quantile that both
    /// sides can support, or else their mean.
    pub(super) fn statistics(self, sides: [Option<&Sample>; 2]) -> Vec<Statistic> {
        let present = || sides.into_iter().flatten();
        let wanted: &[_] = match self {
            Self::Masked if present().all(Sample::is_all_zero) => return Vec::new(),
            Self::Time { per_node: true, .. } | Self::Value(Unit::Seconds) => &Statistic::QUANTILES,
            Self::Time { .. } => &[Statistic::Median],
            _ => &[],
        };
        let supported = |it: &Statistic| present().all(|side| side.runs() >= it.runs_needed());
        let quantiles: Vec<_> = wanted.iter().copied().filter(supported).collect();
        if quantiles.is_empty() { vec![Statistic::Mean] } else { quantiles }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Failed => f.write_str("failed in a run"),
            Self::Masked => f.write_str("masked in a run"),
            Self::Value(_) => f.write_str("the prediction's value"),
            Self::Time { way, nth, step, per_node } => {
                let number = if nth > 1 { format!(" {nth}") } else { String::new() };
                let node = if per_node { " the last node" } else { "" };
                write!(f, "{way} replica{number}: {}{node}", step.label())
            }
        }
    }
}
