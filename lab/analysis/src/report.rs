//! Verdicts and explanations, for a terminal.

mod causes;
mod headline;
mod mesh;
mod steps;

use std::fmt;

use lab_model::clock::GiveOrTake;

pub use self::causes::LeadingCauses;
use crate::{
    judge::{Decision, Explanation, Unit, Verdict},
    ledger::Ledger,
};

const LABEL_WIDTH: usize = 52;

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.name, self.format_headline())?;
        let label = if self.decision == Decision::Holds { "predicted: " } else { "" };
        writeln!(f, "  {label}{}", self.why)?;
        if self.decision == Decision::Skipped {
            return Ok(());
        }
        if let Some(recorded) = &self.recorded_differs {
            writeln!(f, "  the record's own verdict differs: {recorded}")?;
        }
        if let Some(notice) = self.unread_rules() {
            writeln!(f, "  {notice}")?;
        }
        if let Some(notice) = self.describe_accepted_statuses() {
            writeln!(f, "  {notice}")?;
        }
        values(f, self)?;
        steps::departures(f, &self.runs)?;
        steps::arrivals(f, &self.runs)?;
        mesh::proxies(f, &self.runs)?;
        ledgers(f, self)?;
        causes::in_brief(f, &Explanation::of(self))?;
        writeln!(f)?;
        if let Some(error) = self.runs.iter().filter_map(|it| it.clock_error_ns).max() {
            let error = GiveOrTake(error);
            writeln!(
                f,
                "  the nodes' clocks are known to{error}, so closer times have no known order"
            )?;
        }
        for void in &self.void_runs {
            writeln!(f, "  run {} is void: {}", void.run, void.format_reason())?;
        }
        writeln!(f, "  record: {}", self.record)
    }
}

fn values(f: &mut fmt::Formatter<'_>, verdict: &Verdict) -> fmt::Result {
    let digits = if verdict.unit == Unit::Seconds { 3 } else { 0 };
    let (Some(median), Some([least, most])) = (verdict.median, verdict.median_interval) else {
        return Ok(());
    };
    let each: Vec<_> = (verdict.runs.iter())
        .map(|run| run.value.map_or("none".into(), |value| format!("{value:.digits$}")))
        .collect();
    // The median of counts may be a half.
    let median = if digits == 0 { median.to_string() } else { format!("{median:.digits$}") };
    writeln!(
        f,
        "  median {median} {}, interval {least:.digits$} to {most:.digits$}; by run: {}",
        verdict.unit,
        each.join(", ")
    )
}

fn ledgers(f: &mut fmt::Formatter<'_>, verdict: &Verdict) -> fmt::Result {
    let runs = &verdict.runs;
    let ledgers: Vec<_> = runs.iter().filter_map(|run| run.ledger.as_ref()).collect();
    let gate = runs.iter().find_map(|it| it.gate_ns);
    let Some([start, end]) = gate.filter(|_| !ledgers.is_empty()) else {
        return Ok(());
    };
    let hold = end - start;
    writeln!(f, "\n  in each counted run every gate had one start, and one end {hold:.0} later")?;
    for (label, total) in Ledger::totals(&ledgers) {
        writeln!(f, "    {label:width$}{total:>10}", width = LABEL_WIDTH - 2)?;
    }
    verdict.describe_ledger_agreement().map_or(Ok(()), |agreement| writeln!(f, "  {agreement}"))
}
