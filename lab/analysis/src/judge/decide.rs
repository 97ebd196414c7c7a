//! From a cell's runs to its decision.

use std::collections::HashMap;

use lab_model::Span;

use super::{
    Decision, Findings, Judge, Unit, Verdict,
    statistics::{median, median_interval},
};
use crate::{
    band::{Band, in_seconds, scaled},
    number::format_count,
    predict::Prediction,
};

/// The share of each end by which a band is widened for the median.
const MEDIAN_WIDENING: f64 = 0.05;

impl Judge {
    /// The verdict on the runs so far.
    pub fn verdict(self, record: String) -> Verdict {
        let (decision, why) = self.decide();
        Verdict {
            record,
            decision,
            why,
            planned: self.terms.planned_runs,
            incomplete: self.describe_missing_runs(),
            predicts_every_failure: predicts_every_failure(&self.terms.prediction),
            counted: self.runs.len(),
            voided: self.void_runs.len(),
            failed: self.runs.iter().filter(|run| run.contradiction.is_some()).count(),
            median: median(self.values()),
            median_interval: median_interval(self.values()),
            unit: unit(&self.terms.prediction),
            calibration: self.calibration(),
            recorded_differs: None,
            name: self.terms.name,
            runs: self.runs,
            void_runs: self.void_runs,
        }
    }

    /// The reason for which the most runs are void, word for word, and for how many.
    pub fn commonest_void_reason(&self) -> Option<(&str, usize)> {
        let reasons = || self.void_runs.iter().map(|it| it.reason.as_str());
        let mut counts = HashMap::<_, usize>::new();
        reasons().for_each(|reason| *counts.entry(reason).or_default() += 1);
        reasons().map(|reason| (reason, counts[reason])).max_by_key(|it| it.1)
    }

    /// Whether a request has failed in a run that counts.
    pub fn has_failure(&self) -> bool {
        self.runs.iter().any(|run| run.failures > 0)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.runs.iter().filter_map(|run| run.value)
    }

    /// The runner ends a record with a counted run, once the planned number count.
    fn describe_missing_runs(&self) -> Option<String> {
        let (planned, counted) = (self.terms.planned_runs?, self.runs.len());
        let missing = if counted < planned {
            format!("its cell plans {}, and it has {counted}", format_count(planned, "counted run"))
        } else {
            format!("its last run, number {}, did not finish", self.unfinished_last_run?)
        };
        Some(format!("the record is incomplete: {missing}"))
    }

    fn decide(&self) -> (Decision, String) {
        let (prediction, needed) = (&self.terms.prediction, self.terms.rules.runs_to_hold);
        let first = |note: fn(&Findings) -> Option<&String>| {
            self.runs.iter().find_map(|it| Some(format!("run {}: {}", it.run, note(it)?)))
        };
        let incomplete = self.describe_missing_runs();
        let can_fail = !self.terms.calibrates && *prediction != Prediction::Measured;
        if self.runs.is_empty() {
            let why = self.commonest_void_reason().map_or("the record has no run", |it| it.0);
            (Decision::Void, format!("no run counts: {why}"))
        } else if let Some(why) = incomplete.clone().filter(|_| !can_fail) {
            (Decision::Extend, why)
        } else if self.terms.calibrates {
            let found = self.calibration().map(|band| format!("a change reaches a node in {band}"));
            (Decision::Calibration, found.unwrap_or("not every node's change was seen".into()))
        } else if *prediction == Prediction::Measured {
            (Decision::Measured, prediction.to_string())
        } else if let Some(why) = first(|run| run.contradiction.as_ref()) {
            (Decision::Fails, why)
        } else if let Some(why) = first(|run| run.tail.as_ref().or(run.censored.as_ref())) {
            (Decision::Extend, why)
        } else if let Some(objection) = self.median_test() {
            objection
        } else if let Some(why) = incomplete {
            (Decision::Extend, why)
        } else if self.runs.len() < needed {
            let why = "nothing contradicts the prediction, but it takes";
            (Decision::Extend, format!("{why} {needed} counted runs to hold"))
        } else {
            (Decision::Holds, prediction.to_string())
        }
    }

    fn median_test(&self) -> Option<(Decision, String)> {
        let band = timed_band(&self.terms.prediction)?;
        let [least, most] = median_interval(self.values())?;
        let share = |end: Span| scaled(Span(end.0.saturating_abs()), MEDIAN_WIDENING);
        let band = band + Band::new(-share(band.lo), share(band.hi));
        let (lo, hi) = (in_seconds(band.lo), in_seconds(band.hi));
        let (decision, place) = if most < lo || least > hi {
            (Decision::Fails, "outside")
        } else if least < lo || most > hi {
            (Decision::Extend, "across an edge of")
        } else {
            return None;
        };
        Some((decision, format!("the median lies from {least:.3} to {most:.3} s, {place} {band}")))
    }

    /// A node that never made its change leaves no upper end, and so no band.
    fn calibration(&self) -> Option<Band> {
        let runs = self.runs.iter().filter(|_| self.terms.calibrates);
        let delays: Option<Vec<Band>> = runs.flat_map(|run| run.delays.iter().copied()).collect();
        let Band { lo, hi } = delays?.into_iter().reduce(Band::hull)?;
        Some(Band::new((lo - self.terms.rules.poll).max(Span(0)), hi.max(Span(0))))
    }
}

/// The band that a run's value must lie in, if that is a time.
fn timed_band(prediction: &Prediction) -> Option<Band> {
    match *prediction {
        Prediction::Removal(band) | Prediction::Leaves(band) => Some(band),
        Prediction::Restarts(band) | Prediction::Ends(_, band) => band,
        _ => None,
    }
}

/// Whether any failed request that `prediction` does not allow would contradict it.
fn predicts_every_failure(prediction: &Prediction) -> bool {
    match prediction {
        Prediction::Events(_) | Prediction::Window(_) => true,
        Prediction::None(outcomes) => outcomes.is_empty(),
        _ => false,
    }
}

fn unit(prediction: &Prediction) -> Unit {
    match prediction {
        Prediction::Restarts(None) => Unit::Replicas,
        Prediction::Ends(_, None) => Unit::Connections,
        Prediction::Stalls => Unit::Seconds,
        _ if timed_band(prediction).is_some() => Unit::Seconds,
        _ => Unit::Requests,
    }
}
