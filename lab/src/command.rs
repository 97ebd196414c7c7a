//! The commands, one file each.

mod advise;
mod catalog;
mod check;
mod cluster;
mod compare;
mod context;
mod doctor;
mod explain;
mod export;
mod inject;
mod inside;
mod judge;
mod manual;
mod mesh;
mod report;
mod run;
mod watch;

use clap::Subcommand;

pub(crate) use self::manual::version_with_pins;
use crate::exit::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Measure cells on a real cluster, record them and judge them
    Run(run::Run),
    /// Find the smallest safe preStop sleep and grace period for your service, by experiment
    Advise(advise::Advise),
    /// Judge records again. Needs no root, Docker or cluster
    Judge(judge::Judge),
    /// Give each failed request its cause, with the proof and the remedy
    Explain(explain::Explain),
    /// Write one HTML page on records, with their timelines. It works offline
    Report(report::Report),
    /// Show how two records or folders differ, with confidence intervals
    Compare(compare::Compare),
    /// Write records as Markdown, JUnit XML, a Perfetto trace or CSV
    Export(export::Export),
    /// Lint manifests; or validate and lint cells, and print their predictions and how long they take
    Check(check::Check),
    #[command(flatten)]
    Catalog(catalog::Catalog),
    #[command(flatten)]
    Cluster(cluster::Cluster),
    #[command(flatten)]
    Prepare(context::Prepare),
    /// Put one fault on network namespaces, containers or pods, and prove that it hit
    Inject(inject::Inject),
    /// Show their connects, resets, drops and retransmissions live, by peer
    Watch(watch::Watch),
    /// Find out what this host can do, by trying it
    Doctor,
    #[command(flatten)]
    Manual(manual::Manual),
    /// Print what `run` with these arguments would lack of a mesh, a line for each cluster
    #[command(hide = true)]
    MissingMesh(run::Run),
    #[command(flatten)]
    Inside(inside::Inside),
}

impl Command {
    pub(crate) fn execute(self) -> Outcome {
        match self {
            Self::Run(command) => command.execute(),
            Self::Advise(command) => command.execute(),
            Self::Judge(command) => command.execute(),
            Self::Explain(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Compare(command) => command.execute(),
            Self::Export(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Catalog(command) => command.execute(),
            Self::Cluster(command) => command.execute(),
            Self::Prepare(command) => command.execute(),
            Self::Inject(command) => command.execute(),
            Self::Watch(command) => command.execute(),
            Self::Doctor => doctor::execute(),
            Self::Manual(command) => command.execute(),
            Self::MissingMesh(run) => mesh::print_missing(&run.cells()?),
            Self::Inside(command) => command.execute(),
        }
    }
}
