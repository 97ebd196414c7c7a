//! The causes of all of a verdict's runs.

use serde::Serialize;

use super::{Findings, Verdict, VoidRun};
use crate::{
    explain::{Group, Grouping},
    remedy::{Action, Remedy, Shutdown},
};

/// The causes in a record's counted runs. As JSON, this is what `lab explain --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    /// The cell's name.
    pub name: String,
    /// The path of its record.
    pub record: String,
    /// How many runs count.
    pub runs: usize,
    /// What the record lacks, if it is incomplete.
    pub incomplete: Option<String>,
    /// The counted runs' requests.
    pub requests: usize,
    /// Those that did not succeed.
    pub failures: usize,
    /// Those of them for which the events show no cause.
    pub unexplained: usize,
    /// The failures by cause, the largest group first.
    pub causes: Vec<Group>,
    /// The requests that succeeded only on a retry, by the cause of their first try, likewise.
    pub masked: Vec<Group>,
    /// The remedy for a preStop hook that failed, unless one of `causes` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_hook: Option<Remedy>,
    /// The runs that are left out.
    pub void_runs: Vec<VoidRun>,
}

impl Verdict {
    /// The shutdowns of all counted runs.
    pub(crate) fn list_shutdowns(&self) -> Vec<Shutdown> {
        self.runs.iter().flat_map(|run| &run.shutdowns).cloned().collect()
    }
}

impl Explanation {
    /// Sums a verdict's runs.
    pub fn of(verdict: &Verdict) -> Self {
        let merged = |groups: fn(&Findings) -> &Vec<Group>| {
            let mut all = Grouping::new();
            verdict.runs.iter().flat_map(groups).for_each(|group| all.merge(group));
            let mut merged = all.largest_first();
            // A sleep must cover the shutdowns of all runs, also of those in which no request failed.
            for Group { remedy, example, .. } in &mut merged {
                for remedy in example.remedy.iter_mut().chain([remedy]) {
                    remedy.shutdowns = verdict.list_shutdowns();
                }
            }
            merged
        };
        let causes = merged(|run| &run.causes);
        let is_hook_a_cause = causes.iter().any(|group| group.remedy.action == Action::FixHook);
        let failed_hook = verdict.runs.iter().find_map(|run| run.failed_hook.clone());
        Self {
            name: verdict.name.clone(),
            record: verdict.record.clone(),
            runs: verdict.counted,
            incomplete: verdict.incomplete.clone(),
            requests: verdict.count_requests(),
            failures: verdict.count_failures(),
            unexplained: verdict.runs.iter().map(|run| run.unexplained).sum(),
            causes,
            failed_hook: failed_hook.filter(|_| !is_hook_a_cause),
            masked: merged(|it| &it.masked),
            void_runs: verdict.void_runs.clone(),
        }
    }
}
