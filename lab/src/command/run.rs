//! `lab run`

use std::path::PathBuf;

use lab_analysis::{Cell, judge::Verdict, schedule};
use lab_driver::run::RunOptions;

use super::context::{Leave, Whereabouts};
use crate::{
    cells::{Selected, Selection},
    driver::drive,
    exit::{Failure, Outcome},
    output::minutes,
    own,
    verdicts::{Style, Verdicts},
};

#[derive(clap::Args)]
pub(crate) struct Run {
    /// Exit 0 even if the kernel or the cluster cannot run some cells, or some Services cannot be tested
    #[arg(long)]
    allow_skips: bool,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    conduct: Conduct,
}

/// The flags of every command that measures.
#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub(crate) struct Conduct {
    /// Chooses the triggers' phases [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// The folder for the records, and their report
    #[arg(long, value_name = "DIR", default_value = "lab-records")]
    out: PathBuf,
    /// Keep the cluster afterwards, as `lab up` does
    #[arg(long, conflicts_with = "context")]
    keep: bool,
    #[command(flatten)]
    whereabouts: Whereabouts,
    #[command(flatten)]
    leave: Leave,
}

impl Conduct {
    /// An existing cluster's namespace may already have the objects that the manifests lack.
    pub(super) fn require_references(&self, cells: &[Cell]) -> Result<(), Failure> {
        if self.whereabouts.context.is_some() {
            return Ok(());
        }
        cells.iter().try_for_each(own::require_references)
    }

    pub(crate) fn options(self) -> RunOptions {
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..));
        let context = self.leave.at(self.whereabouts);
        RunOptions { out: self.out, seed, keep: self.keep, until_failure: false, context }
    }
}

impl Run {
    pub(crate) fn cells(&self) -> Result<Vec<Cell>, Failure> {
        Ok(self.selection.select()?.cells)
    }

    pub(crate) fn execute(self) -> Outcome {
        let Selected { cells, untestable } = self.selection.select()?;
        self.conduct.require_references(&cells)?;
        if self.conduct.keep && cells.windows(2).any(|it| it[0].ground() != it[1].ground()) {
            return Err(Failure::bad_input(
                "--keep keeps one cluster, and these cells need several",
            ));
        }
        let options @ RunOptions { seed, .. } = self.conduct.options();
        let mut verdicts = Verdicts::new(self.style, self.allow_skips);
        let mut all = Vec::new();
        for service in untestable {
            let name = service.format_cell_name();
            verdicts
                .add(all.push_mut(Verdict::skipped(name, service.untestable.unwrap_or_default())));
        }
        let measured = drive(async |lab| {
            tracing::info!(
                "about {} with warm caches; the seed is {seed}",
                minutes(schedule::estimate(&cells))
            );
            let keep = |verdict| verdicts.add(all.push_mut(verdict));
            Ok(lab.run(&cells, &options, keep).await?)
        });
        let exit = verdicts.close();
        super::report::write_beside_records(all, &options.out);
        measured.and(exit)
    }
}
