//! `lab`: what happens to connections in Kubernetes when pods stop and links fail.

mod cells;
mod command;
mod driver;
mod exit;
mod flags;
mod output;
mod own;
mod records;
mod targets;
mod verdicts;

use std::process::ExitCode;

use clap::Parser;

/// Finds out what happens to connections in Kubernetes when pods stop and links fail.
#[derive(Parser)]
#[command(version, after_help = exit::HELP)]
#[command(long_version = command::version_with_pins())]
struct Cli {
    #[command(subcommand)]
    command: command::Command,
}

fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    output::show_progress();
    let exit = command.execute().unwrap_or_else(|failure| {
        output::complain(&failure.message);
        failure.exit
    });
    ExitCode::from(exit as u8)
}
