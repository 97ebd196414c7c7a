//! What one experiment showed, read from its record.

use std::fs::File;

use lab_model::{Period, Span};
use serde::Serialize;

use crate::{
    TriggerKind,
    judge::{Explanation, Verdict},
    record::{ReadError, Reader},
    remedy::{Remedy, Shutdown},
};

/// One trigger, tried with one setting.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Experiment {
    /// The trigger.
    pub trigger: TriggerKind,
    /// The preStop sleep.
    pub pre_stop: Period,
    /// The grace period.
    pub grace: Period,
    /// How many runs count.
    pub runs: usize,
    /// Their requests.
    pub requests: usize,
    /// Their failed requests by cause, as `lab explain` gives them, and a hook that failed.
    pub problems: Vec<Problem>,
    /// Each pod that they stopped.
    pub shutdowns: Vec<Shutdown>,
    /// What the kernel calls a pod's first process.
    pub program: Option<String>,
    /// Why fewer runs count than were planned, or what one of them never saw.
    pub doubt: Option<String>,
    /// Which 4xx statuses counted as served, in words.
    pub accepted_statuses: Option<String>,
    /// The path of its record.
    pub record: String,
}

/// Something that makes requests fail, with its remedy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// How many requests failed. It is 0 for a problem that no request has met yet.
    pub requests: usize,
    /// Their cause, in words.
    pub cause: Option<String>,
    /// What to change.
    pub remedy: Remedy,
}

impl From<Remedy> for Problem {
    fn from(remedy: Remedy) -> Self {
        Self { requests: 0, cause: None, remedy }
    }
}

impl Experiment {
    /// Reads the record that a verdict names.
    pub fn read(verdict: &Verdict) -> Result<Self, ReadError> {
        let mut reader = Reader::new(File::open(&verdict.record).map_err(ReadError::Open)?)?;
        let cell = reader.head.cell.clone();
        // An experiment ends with its first failed request, and needs no more runs then.
        let incomplete = verdict.incomplete.as_ref().filter(|_| verdict.failed == 0);
        let missing_runs =
            incomplete.map(|why| verdict.void_runs.last().map_or(why, |void| &void.reason).clone());
        let Explanation { causes, failed_hook, .. } = Explanation::of(verdict);
        let failures = causes.into_iter().map(|group| Problem {
            requests: group.requests,
            cause: Some(group.cause),
            remedy: group.remedy,
        });
        Ok(Self {
            trigger: cell.trigger.kind,
            pre_stop: cell.server.pre_stop,
            grace: cell.server.grace,
            runs: verdict.counted,
            requests: verdict.count_requests(),
            problems: failures.chain(failed_hook.map(Problem::from)).collect(),
            shutdowns: verdict.list_shutdowns(),
            program: reader.find_map(|run| run.ok()?.begin?.scene.program),
            doubt: missing_runs.or(verdict.runs.iter().find_map(|run| run.censored.clone())),
            accepted_statuses: verdict.describe_accepted_statuses(),
            record: verdict.record.clone(),
        })
    }

    /// How many requests failed.
    pub fn count_failures(&self) -> usize {
        self.problems.iter().map(|problem| problem.requests).sum()
    }

    /// The least of its shutdowns' margins.
    pub fn get_least_margin(&self) -> Option<Span> {
        self.shutdowns.iter().filter_map(Shutdown::get_margin).min()
    }

    /// Why no sleep can be computed from it, if that is so.
    pub(super) fn find_missing_evidence(&self) -> Option<String> {
        let is_complete = |shutdown: &Shutdown| {
            shutdown.get_margin().is_some() && shutdown.get_reaction().is_some()
        };
        let is_seen = !self.shutdowns.is_empty() && self.shutdowns.iter().all(is_complete);
        self.doubt
            .clone()
            .or_else(|| (!is_seen).then(|| "a pod's shutdown was not seen in full".into()))
    }
}
