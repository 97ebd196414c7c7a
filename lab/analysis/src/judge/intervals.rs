//! Detects a run that a record contains more than once.

use std::collections::BTreeMap;

use lab_model::Instant;

use super::evidence::Void;
use crate::record::Observed;

/// The disjoint observed intervals of a record's runs: each one's end and run number, by its start.
/// One runner executes a cell's runs in sequence on one monotonic clock, so real runs never overlap.
#[derive(Debug, Default)]
pub(super) struct RunIntervals(BTreeMap<Instant, (Instant, usize)>);

impl RunIntervals {
    /// Fails, and inserts nothing, if `observed` overlaps the interval of an earlier run.
    pub(super) fn insert(&mut self, run_number: usize, observed: &Observed) -> Result<(), Void> {
        let candidate = self.0.range(..=observed.end).next_back();
        if let Some((_, (_, other))) = candidate.filter(|(_, (end, _))| *end >= observed.start) {
            return Err(format!("the run repeats run {other}: their observed intervals overlap"));
        }
        self.0.insert(observed.start, (observed.end, run_number));
        Ok(())
    }
}
