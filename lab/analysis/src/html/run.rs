//! What the page keeps of one run, once its events are gone.

use lab_model::Span;

use super::requests::{self, Series};
use crate::{
    Timeline,
    judge::{Decision, Findings, Verdict, lost_events},
    lanes::{self, Lane, Race},
};

/// A run that was seen through. Times count from its trigger.
pub(super) struct Run {
    pub(super) number: usize,
    /// The observed interval, extended back to the beginning of the first request in flight.
    pub(super) observed: [Span; 2],
    pub(super) lanes: Vec<Lane>,
    pub(super) series: Vec<Series>,
    pub(super) requests: usize,
    pub(super) failures: usize,
    pub(super) worst_race: Option<Race>,
    /// `None` if not every agent said.
    pub(super) lost_events: Option<u64>,
    pub(super) host_idle: Option<u8>,
}

impl Run {
    pub(super) fn new(number: usize, timeline: &Timeline<'_>, stories_left: &mut usize) -> Self {
        let observed = timeline.observed;
        let first_request = timeline.calls.first().map(|call| call.stamp.earliest);
        let start = first_request.map_or(observed.start, |began| began.min(observed.start));
        Self {
            number,
            observed: [start, observed.end].map(|it| it - timeline.trigger()),
            lanes: lanes::lanes(timeline),
            series: requests::series(number, timeline, stories_left),
            requests: timeline.calls.len(),
            failures: timeline.failures().count(),
            worst_race: lanes::worst_race(timeline),
            lost_events: lost_events(timeline),
            host_idle: observed.host_idle,
        }
    }
}

/// What the judge made of a run.
pub(super) struct Standing<'v> {
    /// `Some` if it counts.
    pub(super) findings: Option<&'v Findings>,
    /// The decision that runs like it lead to.
    pub(super) decision: Decision,
    pub(super) word: &'static str,
    pub(super) note: Option<&'v str>,
}

impl<'v> Standing<'v> {
    pub(super) fn of(verdict: &'v Verdict, number: usize) -> Self {
        let counted = verdict.runs.binary_search_by_key(&number, |it| it.run);
        let void = verdict.void_runs.binary_search_by_key(&number, |it| it.run);
        let findings = counted.ok().map(|index| &verdict.runs[index]);
        let (decision, word, note) = match (findings, void) {
            (None, Ok(index)) => (Decision::Void, "void", Some(&verdict.void_runs[index].reason)),
            (None, Err(_)) => (Decision::Skipped, "warm-up", None),
            (Some(it), _) => match (&it.contradiction, it.tail.as_ref().or(it.censored.as_ref())) {
                (_, note)
                    if matches!(verdict.decision, Decision::Measured | Decision::Calibration) =>
                {
                    (Decision::Measured, "counted", note)
                }
                (Some(why), _) => (Decision::Fails, "contradicts", Some(why)),
                (None, Some(why)) => (Decision::Extend, "undecided", Some(why)),
                (None, None) => (Decision::Holds, "agrees", None),
            },
        };
        Self { findings, decision, word, note: note.map(String::as_str) }
    }
}
