//! The outcome for one cell.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::{Findings, proof::find_ledger};
use crate::{Timeline, band::Band, ledger::Ledger};

/// What became of a cell's prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// Every counted run agrees, and there are enough.
    Holds,
    /// A counted run contradicts it, or the runs' median does.
    Fails,
    /// Nothing contradicts it, but more or longer runs, or a longer band, are needed.
    Extend,
    /// No run counted.
    Void,
    /// There was no prediction.
    Measured,
    /// The cell measured propagation for others.
    Calibration,
    /// The cell could not run on its host.
    Skipped,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a run's value counts or measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// The failed requests that the prediction is about.
    Requests,
    /// The time until the predicted change.
    Seconds,
    /// The replicas that got SIGTERM.
    Replicas,
    /// The clients whose connection closed.
    Connections,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Requests => "failed requests",
            Self::Seconds => "s",
            Self::Replicas => "restarted replicas",
            Self::Connections => "closed connections",
        })
    }
}

/// A run that does not count.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VoidRun {
    /// Its place in the record, from 1.
    pub run: usize,
    /// The evidence that it lacks.
    pub reason: String,
    /// The recorded requests that overlap the run. `None` if the run did not finish.
    pub requests: Option<usize>,
    /// How many of `requests` did not succeed.
    pub failures: Option<usize>,
    /// For a link fault whose counters were read, its counts.
    pub ledger: Option<Ledger>,
}

impl VoidRun {
    pub(super) fn new(run: usize, reason: String, timeline: Option<&Timeline<'_>>) -> Self {
        Self {
            run,
            reason,
            requests: timeline.map(|timeline| timeline.calls.len()),
            failures: timeline.map(|timeline| timeline.failures().count()),
            ledger: timeline.and_then(|timeline| find_ledger(timeline, &timeline.plan.proof)),
        }
    }
}

/// The outcome for one cell. As JSON, this is the line that `--json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    /// The cell's name.
    pub name: String,
    /// The path of its record. A skipped cell's is empty.
    pub record: String,
    /// The decision.
    pub decision: Decision,
    /// Its reason, in a sentence.
    pub why: String,
    /// How many runs the cell needs to count. `None` for a skipped cell or the reference lab.
    pub planned: Option<usize>,
    /// What the record lacks, if fewer than `planned` runs count or its last run did not finish.
    pub incomplete: Option<String>,
    /// Whether the prediction covers every failed request, so that `holds` vouches for each.
    #[serde(skip)]
    pub predicts_every_failure: bool,
    /// How many runs count.
    pub counted: usize,
    /// How many do not, warm-ups aside.
    pub voided: usize,
    /// How many counted runs contradict the prediction.
    pub failed: usize,
    /// The median of the counted runs' values.
    pub median: Option<f64>,
    /// Where the true median lies, with 95% confidence if six or more runs have a value.
    pub median_interval: Option<[f64; 2]>,
    /// The unit of those.
    pub unit: Unit,
    /// For a calibration in which every node made its change, the propagation that it found.
    pub calibration: Option<Band>,
    /// The verdict in a record of the reference lab, if its decision, counts or median differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_differs: Option<String>,
    /// The counted runs.
    pub runs: Vec<Findings>,
    /// The others.
    pub void_runs: Vec<VoidRun>,
}

impl Verdict {
    /// The requests of the counted runs.
    pub fn count_requests(&self) -> usize {
        self.runs.iter().map(|run| run.requests).sum()
    }

    /// The failed requests of the counted runs.
    pub fn count_failures(&self) -> usize {
        self.runs.iter().map(|run| run.failures).sum()
    }

    /// What its reader must know of the nodes whose rules could not be read, if there are any.
    pub fn unread_rules(&self) -> Option<String> {
        let nodes = BTreeSet::from_iter(self.runs.iter().flat_map(|run| &run.unread));
        let whose = match nodes.len() {
            0 => return None,
            1 => nodes.first()?.to_string(),
            count => format!("{count} nodes"),
        };
        Some(format!(
            "the rules of {whose} could not be read, so the last connection to a pod is only a lower \
             bound for its drop"
        ))
    }

    /// Names the 4xx statuses that count as served, if the runner learned any.
    pub fn describe_accepted_statuses(&self) -> Option<String> {
        let statuses = BTreeSet::from_iter(self.runs.iter().flat_map(|run| &run.accepted_statuses));
        let list = Vec::from_iter(statuses.iter().map(ToString::to_string)).join(", ");
        (!statuses.is_empty()).then(|| {
            format!("status {list} counts as served, because the service returns it at rest")
        })
    }

    /// For a cell that could not run, and why.
    pub fn skipped(name: String, why: String) -> Self {
        Self {
            name,
            record: String::new(),
            decision: Decision::Skipped,
            why,
            planned: None,
            incomplete: None,
            predicts_every_failure: false,
            counted: 0,
            voided: 0,
            failed: 0,
            median: None,
            median_interval: None,
            unit: Unit::Requests,
            calibration: None,
            recorded_differs: None,
            runs: Vec::new(),
            void_runs: Vec::new(),
        }
    }
}
