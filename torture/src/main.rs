//! `cargo xtask torture`: disrupts a lab of its own in each phase of a run, and checks the aftermath.

mod arena;
mod check;
mod conduct;
mod inject;
mod lab;
mod process;
mod runner;
mod strike;
mod trial;
mod uplink;
mod wait;

use std::{
    env,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Parser;

use crate::{arena::Arena, conduct::Batch, trial::Trial};

/// Disrupts a lab of its own in each phase of a run, and checks the aftermath. Needs root.
#[derive(Parser)]
#[command(name = "cargo xtask torture")]
struct Options {
    /// Chooses the order of the trials, their cells and their instants
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many trials to run. Each round of the default size has every disruption in every phase
    #[arg(long, value_name = "N", default_value_t = trial::ROUND_SIZE)]
    trials: usize,
    /// The number of the first trial
    #[arg(long, value_name = "N", default_value_t = 1)]
    from: usize,
    /// Begin no trial after this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    within: Option<Duration>,
    /// Only print the trials
    #[arg(long)]
    list: bool,
    /// The binary to try [default: the `lab` beside this program]
    #[arg(long, value_name = "FILE")]
    lab: Option<PathBuf>,
    /// Where each trial's log and record are kept
    #[arg(long, value_name = "DIR", default_value = "target/torture")]
    out: PathBuf,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let all = Trial::all(options.seed).skip_while(|it| it.number < options.from);
    let trials = all.take(options.trials);
    if options.list {
        trials.for_each(|trial| println!("{trial}"));
        return Ok(ExitCode::SUCCESS);
    }
    wait::give_up_on_signals()?;
    let binary = options.lab.unwrap_or(env::current_exe()?.with_file_name("lab"));
    let (arena, began) = (Arena::new(&binary, &options.out)?, Instant::now());
    let mut batch = Batch::new(&arena)?;
    let (mut passed, mut failed) = (0, 0);
    for trial in trials.take_while(|_| options.within.is_none_or(|it| began.elapsed() < it)) {
        let (start, outcome) = (Instant::now(), batch.conduct(&trial));
        wait::require_no_signal()?;
        match outcome {
            Ok(summary) => {
                println!("{trial}: ok in {:.0?}; {summary}", start.elapsed());
                passed += 1;
            }
            Err(violation) => {
                println!("{trial}: VIOLATION: {violation:#}");
                failed += 1;
            }
        }
    }
    match batch.finish() {
        Ok(summary) => println!("{summary}"),
        Err(violation) => {
            println!("after the last trial: VIOLATION: {violation:#}");
            failed += 1;
        }
    }
    println!("{passed} passed, {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
