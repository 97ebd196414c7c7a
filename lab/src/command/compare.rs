//! `lab compare`

use std::{cmp::Reverse, path::PathBuf};

use lab_analysis::compare::{Comparison, GateResult, Pairing, Side};

use crate::{
    exit::{Exit, Failure, Outcome},
    flags::percentage,
    output::{complain, print_as},
};

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// The baseline: a record, or a folder of them
    a: PathBuf,
    /// The candidate, likewise
    b: PathBuf,
    /// Exit 1 if any cell is worse in B, and 3 if a cell cannot be paired or decided
    #[arg(long)]
    gate: bool,
    /// A rise of up to this share of A is no regression
    #[arg(long, value_name = "PERCENT", default_value = "0%", value_parser = percentage)]
    tolerance: f64,
    /// Print one line of JSON for each pair of records
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub(crate) fn execute(self) -> Outcome {
        let Pairing { pairs, only_in_a, only_in_b, skipped } =
            Pairing::new(&self.a, &self.b).map_err(Failure::bad_input)?;
        let read = |path: &PathBuf| Side::read(path).map_err(|it| Failure::in_file(path, it));
        let compare =
            |[a, b]: &[PathBuf; 2]| Ok(Comparison::new(read(a)?, read(b)?, self.tolerance));
        let mut all = pairs.iter().map(compare).collect::<Result<Vec<_>, Failure>>()?;
        if !self.json {
            all.sort_by_key(|comparison| Reverse(comparison.gate.result));
        }
        all.iter().try_for_each(|comparison| print_as(self.json, comparison))?;
        skipped.iter().for_each(|file| complain(&file.to_string()));
        let mut results = Vec::from_iter(all.iter().map(|comparison| comparison.gate.result));
        for path in only_in_a.iter().chain(&only_in_b) {
            complain(&format!(
                "{}: no record of the other directory is left to pair it with",
                path.display()
            ));
            results.push(GateResult::Undecided);
        }
        Ok(match results.into_iter().max().filter(|_| self.gate) {
            Some(GateResult::Regression) => Exit::Fails,
            Some(GateResult::Undecided) => Exit::Inconclusive,
            Some(GateResult::Pass) | None => Exit::Success,
        })
    }
}
