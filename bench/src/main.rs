//! Measures `lab` beside its peers, in turn in one run. `cargo xtask bench` starts this.

mod agent;
mod cluster;
mod figure;
#[path = "../../lab/agent/tests/namespaces/network.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod network;
mod poll;
mod process;
mod records;
mod row;
mod service;
#[path = "../../lab/tests/cli/live/star.rs"]
#[expect(dead_code, reason = "likewise")]
mod star;
mod study;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use clap::{Parser, builder::PossibleValuesParser};
use lab_model::Period;
use tempfile::TempDir;

use crate::{figure::Figure, row::ROWS};

#[derive(Parser)]
#[command(name = "cargo xtask bench", after_help = row::help())]
struct Args {
    /// The rows to measure [default: all]
    #[arg(value_name = "ROW", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// The binary to measure [default: a release build of this checkout]
    #[arg(long, value_name = "FILE")]
    lab: Option<PathBuf>,
    /// How often each side takes its turn [default: each row's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// How long the row `memory` runs: 50 minutes at most
    #[arg(long, value_name = "TIME", default_value = "30min")]
    length: Period,
    /// Measure nothing, and plot the records of docs/propagation.md that are in this folder
    #[arg(long, value_name = "DIR", exclusive = true)]
    plot: Option<PathBuf>,
    /// Print what must be installed or built first, and measure nothing
    #[arg(long, hide = true)]
    needs: bool,
}

/// What a row works with.
struct Bench {
    lab: PathBuf,
    rounds: Option<u16>,
    length: Period,
    scratch: TempDir,
    missed: bool,
}

impl Bench {
    /// The `lab` under test, with these arguments.
    fn lab(&self, words: &str) -> Command {
        let mut command = Command::new(&self.lab);
        command.args(words.split_whitespace()).env("LAB_ENGINE", "private");
        command
    }

    /// A folder for the row's files, which is removed at the end.
    fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Writes a file there, and gives its path.
    fn file(&self, name: &str, text: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.scratch().join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// Repeats a round, in which `lab` and its peer each take a turn.
    fn rounds<T>(&self, usual: u16, mut round: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        (0..self.rounds.unwrap_or(usual)).map(|_| round()).collect()
    }

    fn report(&mut self, figure: Figure) {
        self.missed |= figure.is_missed();
        println!("{figure}");
    }
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    if let Some(folder) = &args.plot {
        return study::draw(folder).map(|()| ExitCode::SUCCESS);
    }
    let rows =
        ROWS.iter().filter(|row| args.rows.is_empty() || args.rows.contains(&row.name.into()));
    if args.needs {
        let lab = args.lab.is_none().then_some(&"lab");
        rows.flat_map(|row| row.needs).chain(lab).for_each(|need| println!("{need}"));
        return Ok(ExitCode::SUCCESS);
    }
    let lab = args.lab.unwrap_or(env::current_exe()?.with_file_name("lab"));
    let lab = lab.canonicalize().with_context(|| format!("cannot find {}", lab.display()))?;
    let mut bench = Bench {
        lab,
        rounds: args.rounds,
        length: args.length,
        scratch: TempDir::new()?,
        missed: false,
    };
    println!("{}\nEach figure is a median, with the range of its rounds.", process::machine()?);
    let mut broke = false;
    for row in rows {
        println!("\n{}: {}", row.name, row.about);
        if let Err(error) = (row.measure)(&mut bench) {
            broke = true;
            println!("  NOT MEASURED: {error:#}");
        }
    }
    Ok(ExitCode::from(if broke { 4 } else { bench.missed.into() }))
}
