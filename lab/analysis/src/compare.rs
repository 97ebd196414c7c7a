//! How two sets of records differ, and how sure that is.

mod gate;
mod measure;
mod pairing;
pub mod statistics;
mod text;

use std::{collections::BTreeMap, path::Path};

use serde::Serialize;

pub use self::{
    gate::{Gate, GateResult},
    pairing::{Pairing, PairingError},
};
use self::{
    measure::{Measure, Samples},
    statistics::{Estimate, Interval, Statistic},
};
use crate::{
    FileError,
    judge::{Decision, Observer, Verdict},
    judge_file_with,
    record::Head,
};

/// The chance that any interval of a family misses its true difference.
const RISK: f64 = 0.05;

/// One record, ready to be compared.
#[derive(Debug, Serialize)]
pub struct Side {
    /// The cell's name.
    pub name: String,
    /// The path of its record.
    pub record: String,
    /// Its decision.
    pub decision: Decision,
    /// How many runs count. The others are left out.
    pub runs: usize,
    /// How many are void.
    pub voided: usize,
    /// Over how many clusters the counted runs are spread.
    pub environments: usize,
    /// The failed requests of the counted runs.
    pub failures: usize,
    /// The failed requests of the void runs.
    pub void_failures: usize,
    #[serde(skip)]
    failure_ratio: String,
    #[serde(skip)]
    headline: String,
    #[serde(skip)]
    conditions: BTreeMap<String, String>,
    #[serde(skip)]
    samples: Samples,
}

/// The comparison of two records. As JSON, this is a line of `lab compare --json`.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The baseline.
    pub a: Side,
    /// The candidate.
    pub b: Side,
    /// Each setting, pin or property of the host that differs, with its two values.
    pub changed: BTreeMap<String, [Option<String>; 2]>,
    /// One for each measure and statistic.
    pub rows: Vec<Row>,
    /// What `--gate` makes of this pair.
    pub gate: Gate,
}

/// One statistic of one measure, on both sides.
#[derive(Debug, Serialize)]
pub struct Row {
    /// What is measured in each run.
    pub measure: String,
    /// Its unit.
    pub unit: String,
    /// How the runs are summed up.
    pub statistic: Statistic,
    /// Whether more of it is worse, so that it can be a regression.
    pub gated: bool,
    /// Its value in A.
    pub a: Option<Estimate>,
    /// Its value in B.
    pub b: Option<Estimate>,
    /// Where B less A lies. `None` if a side has too few runs with this measure.
    pub interval: Option<Interval>,
    /// What that shows.
    pub finding: Finding,
    /// Whether it is gated, and B is higher by more than the tolerance or has failures where A has none.
    pub regression: bool,
    #[serde(skip)]
    counts_failures: bool,
}

/// What an interval shows of B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// It is above zero.
    Higher,
    /// It is below zero.
    Lower,
    /// It holds zero.
    NoClearDifference,
    /// There is none.
    TooFewRuns,
}

/// Takes what a verdict does not tell from the head.
#[derive(Default)]
struct Conditions(BTreeMap<String, String>);

impl Observer for Conditions {
    fn begin(&mut self, head: Option<&Head>, _: &str) {
        let Some(Head { cell, pins, environment, .. }) = head else { return };
        self.0 = cell.settings();
        self.0.extend(pins.clone().into_iter().chain(environment.clone()));
        self.0.remove("date");
    }
}

impl Side {
    /// Judges a record of either lab.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut conditions = Conditions::default();
        let verdict = judge_file_with(path, &mut conditions)?;
        Ok(Self { conditions: conditions.0, ..Self::of(&verdict) })
    }

    /// Knows nothing of the settings.
    pub fn of(verdict: &Verdict) -> Self {
        let mut environments: Vec<_> = verdict.runs.iter().map(|run| run.environment).collect();
        environments.sort_unstable();
        environments.dedup();
        Self {
            name: verdict.name.clone(),
            record: verdict.record.clone(),
            decision: verdict.decision,
            runs: verdict.counted,
            voided: verdict.voided,
            environments: environments.len(),
            failures: verdict.count_failures(),
            void_failures: verdict.count_void_failures(),
            failure_ratio: verdict.format_failure_ratio(),
            headline: verdict.format_headline(),
            conditions: BTreeMap::new(),
            samples: measure::samples(verdict),
        }
    }
}

impl Comparison {
    /// A rise of up to `tolerance`, as a share of A, is no regression.
    pub fn new(a: Side, b: Side, tolerance: f64) -> Self {
        let mut rows = build_rows(&a, &b);
        add_intervals(&mut rows, tolerance);
        let gate = Gate::evaluate(&a, &b, &rows, tolerance);
        Self { changed: list_changed_conditions(&a, &b), rows, gate, a, b }
    }
}

impl Row {
    /// One failed request proves this, so it needs no interval.
    fn has_new_failures(&self) -> bool {
        self.counts_failures
            && self.a.zip(self.b).is_some_and(|(a, b)| a.at_most == 0.0 && b.at_least > 0.0)
    }
}

/// Many intervals give many chances of a false alarm. So the gated ones of a pair hold together
/// with 95% confidence, and so do the others.
fn add_intervals(rows: &mut [Row], tolerance: f64) {
    for gated in [true, false] {
        let rows = rows.iter_mut().filter(|row| row.gated == gated);
        let family: Vec<_> = rows.filter_map(|row| Some((row.a?, row.b?, row))).collect();
        let risk = RISK / family.iter().filter(|(a, b, _)| a.can_meet(b)).count() as f64;
        for (a, b, row) in family {
            row.regression = row.has_new_failures();
            row.interval = Interval::between(&a, &b, risk);
            let Some(Interval { lower, upper }) = row.interval else { continue };
            row.finding = match (lower > 0.0, upper < 0.0) {
                (true, _) => Finding::Higher,
                (_, true) => Finding::Lower,
                _ => Finding::NoClearDifference,
            };
            row.regression |= gated && lower > tolerance * a.at_least.abs();
        }
    }
}

fn list_changed_conditions(a: &Side, b: &Side) -> BTreeMap<String, [Option<String>; 2]> {
    // A record of the reference lab has none, which is no change.
    if a.conditions.is_empty() || b.conditions.is_empty() {
        return BTreeMap::new();
    }
    let keys = a.conditions.keys().chain(b.conditions.keys());
    let values = |key| [a, b].map(|side| side.conditions.get(key).cloned());
    keys.map(|key| (key.clone(), values(key))).filter(|(_, [a, b])| a != b).collect()
}

fn build_rows(a: &Side, b: &Side) -> Vec<Row> {
    let mut measures: Vec<&Measure> = a.samples.keys().chain(b.samples.keys()).collect();
    measures.sort();
    measures.dedup();
    let rows = measures.into_iter().flat_map(|measure| {
        let sides = [a, b].map(|side| side.samples.get(measure));
        measure.statistics(sides).into_iter().map(move |statistic| {
            let [a, b] = sides.map(|sample| sample?.estimate(statistic));
            Row {
                measure: measure.to_string(),
                unit: measure.unit(),
                statistic,
                gated: measure.more_is_worse(),
                a,
                b,
                interval: None,
                finding: Finding::TooFewRuns,
                regression: false,
                counts_failures: *measure == Measure::Failed,
            }
        })
    });
    rows.collect()
}
