//! From a command's arguments to cells.

use std::{collections::HashSet, path::Path};

use lab_analysis::{
    Cell, Override, catalog,
    manifests::{self, ServiceCells},
    schedule::Shard,
};

use crate::{
    exit::Failure,
    own::{self, Own},
};

/// The cells that the name of a cell or suite, or the path of a file, stands for.
pub(crate) fn find(argument: &str) -> Result<Vec<Cell>, Failure> {
    if let Some(cells) = catalog::find(argument) {
        return Ok(cells);
    }
    let path = Path::new(argument);
    if path.exists() {
        return Ok(vec![
            Cell::read(path).map_err(|error| Failure::bad_input(format!("{argument}: {error}")))?,
        ]);
    }
    let hint = match catalog::nearest(argument) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "`lab list` shows the names".into(),
    };
    Err(Failure::bad_input(format!("`{argument}` is no cell, suite or file; {hint}")))
}

/// The cells that a command is about.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Names from `lab list`, or YAML files
    #[arg(
        required_unless_present = "manifests",
        conflicts_with = "manifests",
        value_name = "CELL|SUITE|FILE"
    )]
    cells: Vec<String>,
    /// Change a field, as in `server.preStop=5s`. Several values, as in
    /// `cluster.mode=iptables,nftables`, give a cell for each, and those take turns
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
    /// How many runs of each cell must count
    #[arg(long, value_name = "N")]
    runs: Option<u32>,
    /// Over how many fresh clusters each cell's runs are spread
    #[arg(long, value_name = "N")]
    environments: Option<u32>,
    /// Take only part I of N parts that last about equally long
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    pub(crate) own: Own,
}

pub(crate) struct Selected {
    pub(crate) cells: Vec<Cell>,
    /// The Services of `--manifests` that have no cell.
    pub(crate) untestable: Vec<ServiceCells>,
}

pub(crate) fn apply_overrides(cell: &Cell, overrides: &[Override]) -> Result<Vec<Cell>, Failure> {
    cell.with_overrides(overrides)
        .map_err(|error| Failure::bad_input(format!("{}: {error}", cell.name)))
}

impl Selection {
    pub(crate) fn list_overrides(&self) -> Vec<Override> {
        let flags = [("runs", self.runs), ("environments", self.environments)];
        let flags =
            flags.into_iter().filter_map(|(key, count)| Some(Override::single(key, count?)));
        self.set.iter().cloned().chain(flags).collect()
    }

    /// All are checked before any is used.
    pub(crate) fn select(&self) -> Result<Selected, Failure> {
        let (Selected { cells, untestable }, overrides) = (self.as_given()?, self.list_overrides());
        let matrices = cells.iter().map(|cell| apply_overrides(cell, &overrides));
        let mut matrices = matrices.collect::<Result<Vec<_>, _>>()?;
        let mut names = HashSet::new();
        if let Some(Cell { name, .. }) =
            matrices.iter().flatten().find(|cell| !names.insert(&cell.name))
        {
            return Err(Failure::bad_input(format!(
                "two cells are named `{name}`, and would share one record"
            )));
        }
        if let Some(shard) = self.shard {
            // A matrix stays on one host, or a difference between hosts would pose as its result.
            let chosen = shard.select(&Vec::from_iter(matrices.iter().map(|it| it[0].clone())));
            matrices.retain(|matrix| chosen.contains(&matrix[0]));
        }
        let cells = matrices.concat();
        own::log_manifests(&cells);
        Ok(Selected { cells, untestable })
    }

    fn as_given(&self) -> Result<Selected, Failure> {
        if self.own.manifests.is_empty() {
            let each: Result<Vec<_>, _> =
                self.cells.iter().map(|argument| find(argument)).collect();
            return Ok(Selected { cells: each?.concat(), untestable: Vec::new() });
        }
        let (bases, untestable) = self.own.partition_services()?;
        let possible = bases.iter().flat_map(|base| {
            let warn = |why: &_| tracing::warn!("{}: leaving a cell out: {why}", base.name);
            manifests::gate(base).into_iter().filter_map(move |cell| cell.inspect_err(warn).ok())
        });
        Ok(Selected { cells: possible.collect(), untestable })
    }
}
