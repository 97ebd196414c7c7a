//! The outcome of a fault, for a terminal.

use std::fmt;

use lab_model::Span;

use super::{Injection, Target};
use crate::ledger::Ledger;

/// How many targets a terminal gets a line for.
pub(super) const SHOWN: usize = 10;

pub(super) fn describe_deletion(time: Span) -> String {
    format!("its network namespace was deleted by {time:+.0}, and a successor has no fault")
}

impl Injection {
    fn describe_ledger(&self) -> &'static str {
        if self.targets.iter().any(|target| target.hit.is_none()) {
            "is incomplete"
        } else if !self.ledger.agree {
            "disagrees"
        } else if self.targets.iter().any(|target| target.deleted_ns.is_some()) {
            "covers only part of the fault, because a target was deleted"
        } else {
            "agrees"
        }
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut targets: Vec<_> = self.targets.iter().collect();
        targets.sort_by_key(|it| {
            (it.healed, it.deleted_ns.is_none(), it.exited_ns.is_none(), it.hit.map(|hit| hit > 0))
        });
        targets.iter().take(SHOWN).try_for_each(|target| writeln!(f, "{target}"))?;
        if let more @ 1.. = targets.len().saturating_sub(SHOWN) {
            let hit = targets[SHOWN..].iter().filter(|it| it.hit > Some(0)).count();
            let qualifier = if targets[SHOWN..].iter().any(|target| target.hit.is_none()) {
                "at least "
            } else {
                ""
            };
            writeln!(f, "and {more} more, of which {qualifier}{hit} were hit")?;
        }
        let hold = self.gate.end - self.gate.start;
        if targets.iter().all(|target| target.ended_ns.is_none()) {
            writeln!(f, "\nevery gate had one start, and one end {hold:.0} later")?;
        } else {
            writeln!(f, "\nthe fault lasted at most {hold:.0} in any target")?;
        }
        if targets.iter().any(|target| target.hit.is_some()) {
            for (what, packets) in Ledger::totals(&[&self.ledger]) {
                writeln!(f, "  {what:50}{packets:>10}")?;
            }
        }
        write!(f, "the ledger {}", self.describe_ledger())?;
        self.ledger.disagreements.iter().take(SHOWN).try_for_each(|it| write!(f, "\n  {it}"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.hit, &self.missed_because) {
            (_, Some(why)) => write!(f, "{}: nothing was hit: {why}", self.name)?,
            (Some(hit), None) => write!(f, "{}: {hit} packets were hit", self.name)?,
            (None, None) => write!(f, "{}: its counts were never read", self.name)?,
        }
        if self.agent_lost {
            write!(f, "; its agent was lost")?;
        }
        if let Some(time) = self.deleted_ns {
            write!(f, "; {}", describe_deletion(time))?;
        } else if let Some(time) = self.exited_ns {
            write!(
                f,
                "; its process exited at {time:+.0}, and a successor in a new namespace has no fault"
            )?;
        }
        match self.ended_ns {
            Some([earliest, latest]) if earliest == latest => {
                write!(f, "; the fault ended at {latest:+.0}")?
            }
            Some([earliest, latest]) if self.healed => {
                write!(f, "; the fault ended between {earliest:+.0} and {latest:+.0}")?
            }
            Some([_, latest]) => write!(f, "; the fault may last until {latest:+.0}")?,
            None => {}
        }
        if self.healed {
            Ok(())
        } else {
            write!(f, "; its rules were not read back as gone, and may remain")
        }
    }
}
