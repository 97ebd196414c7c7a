//! The judge: a pure function of a cell and its runs.

mod check;
mod decide;
mod evidence;
mod explanation;
mod findings;
mod intervals;
mod mesh;
mod observer;
mod proof;
mod rules;
mod search;
mod statistics;
mod steps;
mod times;
mod traffic;
mod verdict;

use std::io::Read;

use lab_model::Span;

use self::intervals::RunIntervals;
pub(crate) use self::{
    check::Predicted,
    evidence::lost_events,
    rules::Rules,
    statistics::{Spread, median},
};
pub use self::{
    explanation::Explanation,
    findings::Findings,
    mesh::{MeshFindings, PolicyUpdate},
    observer::{JudgedRun, Observer},
    rules::RUNS_TO_HOLD,
    search::Search,
    steps::{Arrival, NodeAdd, NodeDrop, Steps},
    times::{Step, StepTime, Way, step_times},
    verdict::{Decision, Unit, Verdict, VoidRun},
};
use crate::{
    Cell, DeclaredSettings, Timeline,
    predict::Prediction,
    record::{End, ReadError, Reader, Run},
};

/// What the judge needs of a cell, whichever lab ran it.
#[derive(Debug)]
pub(crate) struct Terms {
    pub(crate) name: String,
    pub(crate) prediction: Prediction,
    pub(crate) rules: Rules,
    pub(crate) calibrates: bool,
    /// How many runs must count. A record of the reference lab does not say.
    pub(crate) planned_runs: Option<usize>,
    /// The time from one request of a client to its next.
    pub(crate) every: Span,
    /// How many connections a client keeps.
    pub(crate) connections: usize,
    pub(crate) has_mixed_traffic: bool,
}

/// Takes a cell's runs one at a time.
#[derive(Debug)]
pub struct Judge {
    terms: Terms,
    /// What the cell declares, for a run that does not record its settings.
    settings: Option<DeclaredSettings>,
    /// Why no run can be judged, if the cell's prediction has no numbers.
    obstacle: Option<String>,
    runs: Vec<Findings>,
    void_runs: Vec<VoidRun>,
    warm_ups: Vec<Result<Findings, VoidRun>>,
    intervals: RunIntervals,
    /// The number of the last run so far, if that run was aborted or cut short.
    unfinished_last_run: Option<usize>,
}

/// Judges a whole record of ours. `path` is only repeated in the verdict.
pub fn judge_record(input: impl Read + Send, path: String) -> Result<Verdict, ReadError> {
    observe_record(input, path, &mut ())
}

pub(crate) fn observe_record(
    input: impl Read + Send,
    path: String,
    observer: &mut dyn Observer,
) -> Result<Verdict, ReadError> {
    let reader = Reader::new(input)?;
    reader.head.cell.validate_expect()?;
    let mut judge = Judge::new(reader.head.cell.clone());
    observer.begin(Some(&reader.head), &judge.terms.prediction.to_string());
    reader.for_each_run(|run| _ = judge.add_amended(run, |_| {}, observer))?;
    Ok(judge.verdict(path))
}

impl Judge {
    /// With no runs yet.
    pub fn new(cell: Cell) -> Self {
        let (prediction, obstacle) = match cell.predict() {
            Ok(it) if cell.awaits_calibration() => {
                (it, Some("the prediction needs a calibration, and has had none".into()))
            }
            Ok(it) => (it, None),
            Err(error) => (Prediction::Measured, Some(error.to_string())),
        };
        let settings = Some(DeclaredSettings::from(&cell));
        let terms = Terms {
            name: cell.name,
            prediction,
            rules: Rules::NATIVE,
            calibrates: cell.calibrates,
            planned_runs: Some(cell.runs as usize),
            every: cell.clients.every.span(),
            connections: cell.clients.connections.into(),
            has_mixed_traffic: cell.clients.has_mixed_traffic(),
        };
        Self { obstacle, settings, ..Self::on(terms) }
    }

    pub(crate) fn on(terms: Terms) -> Self {
        let (runs, void_runs, warm_ups, intervals) = Default::default();
        Self {
            terms,
            settings: None,
            obstacle: None,
            runs,
            void_runs,
            warm_ups,
            intervals,
            unfinished_last_run: None,
        }
    }

    /// Judges the next run. What a warm-up shows is given, but is no part of the verdict.
    pub fn add(&mut self, run: &Run) -> Result<&Findings, &VoidRun> {
        self.add_amended(run, |_| {}, &mut ())
    }

    /// The same, for a run of which more is known than events can say.
    pub(crate) fn add_amended(
        &mut self,
        run: &Run,
        amend: impl FnOnce(&mut Timeline<'_>),
        observer: &mut dyn Observer,
    ) -> Result<&Findings, &VoidRun> {
        let number = self.runs.len() + self.void_runs.len() + self.warm_ups.len() + 1;
        let (environment, warm_up) =
            run.begin.as_ref().map_or((0, false), |it| (it.environment, it.warm_up));
        let mut timeline = run.timeline();
        if let Some(timeline) = &mut timeline {
            timeline.settings = timeline.settings.or(self.settings);
            amend(timeline);
        }
        let result = (self.examine(&run.end, timeline.as_ref(), (number, environment)))
            .map_err(|reason| VoidRun::new(number, reason, timeline.as_ref()));
        self.unfinished_last_run = timeline.is_none().then_some(number);
        let result = match result {
            _ if warm_up => self.warm_ups.push_mut(result).as_ref(),
            Ok(findings) => Ok(&*self.runs.push_mut(findings)),
            Err(void) => Err(&*self.void_runs.push_mut(void)),
        };
        let (cell, timeline) = (&self.terms.name, timeline.as_ref());
        observer.run(&JudgedRun { cell, number, environment, warm_up, timeline, result });
        result
    }

    /// How many runs count so far, and how many are void.
    pub fn progress(&self) -> (usize, usize) {
        (self.runs.len(), self.void_runs.len())
    }

    fn examine(
        &mut self,
        end: &End,
        timeline: Option<&Timeline<'_>>,
        place: (usize, u32),
    ) -> Result<Findings, evidence::Void> {
        if let (End::Aborted(reason), _) | (_, Some(reason)) = (end, &self.obstacle) {
            return Err(reason.clone());
        }
        let timeline = timeline.ok_or("the run has no beginning")?;
        if !self.terms.rules.has_evidence() {
            return Ok(Findings::new(place, timeline, None, &self.terms));
        }
        self.intervals.insert(place.0, timeline.observed)?;
        let ledger = evidence::require(timeline, self.terms.every)?;
        let findings = Findings::new(place, timeline, ledger, &self.terms);
        evidence::require_no_blind_spot(timeline, &findings)?;
        traffic::require_target_traffic(timeline, &self.terms)?;
        Ok(findings)
    }
}
