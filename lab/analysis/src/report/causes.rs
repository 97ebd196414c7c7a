//! Causes: in brief under a verdict, in full for `lab explain`, and at the end of `lab run`.

use std::{collections::BTreeMap, fmt};

use lab_model::Source;

use lab_model::clock::GiveOrTake;

use super::headline::{NO_COUNTED_REQUESTS, format_failures};
use crate::{
    explain::{Fact, Group, Kind, Story},
    judge::{Explanation, Verdict},
    number::format_count,
};

/// How many causes of each cell the end of a run names.
const LEADING: usize = 3;

pub(super) fn in_brief(f: &mut fmt::Formatter<'_>, all: &Explanation) -> fmt::Result {
    if all.runs == 0 {
        return Ok(());
    }
    writeln!(f, "\n  {}", format_failures(all.failures, all.requests))?;
    for Group { cause, outcomes, example, .. } in &all.causes {
        writeln!(f, "    {cause}: {}", counts(outcomes))?;
        writeln!(f, "      first, {}: {}", example.id, example.summary)?;
    }
    if let Some(remedy) = &all.failed_hook {
        writeln!(f, "  {remedy}")?;
    }
    if !all.masked.is_empty() {
        writeln!(f, "  {} more succeeded only on a retry", total(&all.masked))?;
    }
    all.masked.iter().try_for_each(|it| writeln!(f, "    {}: {}", it.cause, it.requests))
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, runs, requests, failures, unexplained, .. } = self;
        if *runs == 0 {
            write!(f, "{name}: {NO_COUNTED_REQUESTS}")?;
        } else {
            let failures = format_failures(*failures, *requests);
            write!(f, "{name}: {failures} in {}", format_count(*runs, "counted run"))?;
        }
        match unexplained {
            _ if *failures == 0 => writeln!(f)?,
            0 => writeln!(f, ", each with a cause")?,
            _ => writeln!(f, ", {unexplained} with no cause")?,
        }
        if let Some(incomplete) = &self.incomplete {
            writeln!(f, "  {incomplete}")?;
        }
        if let Some(remedy) = &self.failed_hook {
            writeln!(f, "  {remedy}")?;
        }
        for group in &self.causes {
            writeln!(f, "\n  {} {}", group.requests, group.cause)?;
            writeln!(f, "    ended   {}", counts(&group.outcomes))?;
            details(f, group)?;
        }
        for group in &self.masked {
            writeln!(f, "\n  {} masked by a retry: first {}", group.requests, group.cause)?;
            writeln!(f, "    ended   ok, the slowest after {}", group.slowest_ns)?;
            details(f, group)?;
        }
        if !self.void_runs.is_empty() {
            writeln!(f)?;
        }
        self.void_runs.iter().try_for_each(|void| {
            writeln!(f, "  run {} is void, and is left out: {}", void.run, void.format_reason())
        })
    }
}

fn details(f: &mut fmt::Formatter<'_>, group: &Group) -> fmt::Result {
    let Group { nodes, remedy, example, .. } = group;
    writeln!(f, "    from    {}", counts(nodes))?;
    writeln!(f, "    remedy  {remedy}")?;
    writeln!(f, "    first   {}, from the trigger:", example.id)?;
    // With no proof to show, all that was seen is the next best thing.
    let shown =
        |it: &&Fact| it.proves || it.source == Source::Client || group.kind == Kind::Unexplained;
    example.facts.iter().filter(shown).try_for_each(|fact| writeln!(f, "    {fact}"))
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, node, outcome, .. } = self;
        let took = self.end_ns - self.begin_ns;
        writeln!(f, "request {id} from {node}: {outcome} after {took:.3}")?;
        if let Some(kind) = self.kind {
            let masked = if self.masked { "masked by a retry: first " } else { "" };
            writeln!(f, "  cause   {masked}{}", kind.title())?;
        }
        if let Some(remedy) = &self.remedy {
            writeln!(f, "  remedy  {remedy}")?;
        }
        writeln!(f, "\n  from the trigger; * marks the proof")?;
        self.facts.iter().try_for_each(|fact| writeln!(f, "{fact}"))
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = self.clock_error_ns;
        let (begin, end) = (self.earliest_ns + error, self.latest_ns - error);
        let (time, mark) = (format!("{begin:+.3}"), if self.proves { '*' } else { ' ' });
        let source = format!("{:?}", self.source).to_lowercase();
        write!(f, "{time:>16}  {source:6} {mark} {}", self.what)?;
        if end != begin {
            write!(f, " (to {end:+.3})")?;
        }
        write!(f, "{}", GiveOrTake(error))
    }
}

/// The largest groups of failures in some cells, with their remedies.
#[derive(Debug, Default)]
pub struct LeadingCauses(Vec<(String, Group)>);

impl LeadingCauses {
    /// Adds a cell's.
    pub fn add(&mut self, verdict: &Verdict) {
        let leading = Explanation::of(verdict).causes.into_iter().take(LEADING);
        self.0.extend(leading.map(|group| (verdict.name.clone(), group)));
    }

    /// Whether no request failed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for LeadingCauses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Cells differ in their settings, so only those with the same text share a remedy.
        let mut causes = BTreeMap::<_, BTreeMap<&str, usize>>::new();
        for (cell, group) in &self.0 {
            let cells = causes.entry((&group.cause, group.remedy.to_string())).or_default();
            *cells.entry(cell).or_default() += group.requests;
        }
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|(_, cells)| std::cmp::Reverse(cells.values().sum::<usize>()));
        write!(f, "leading causes; `lab explain RECORD` has the proof")?;
        for ((cause, remedy), cells) in causes {
            let each: Vec<_> =
                cells.iter().map(|(cell, count)| format!("{count} in {cell}")).collect();
            write!(f, "\n  {cause}: {}\n    {remedy}", each.join(", "))?;
        }
        Ok(())
    }
}

fn counts(counts: &BTreeMap<impl fmt::Display, usize>) -> String {
    let each: Vec<_> = counts.iter().map(|(what, count)| format!("{count} {what}")).collect();
    each.join(", ")
}

fn total(groups: &[Group]) -> usize {
    groups.iter().map(|group| group.requests).sum()
}
