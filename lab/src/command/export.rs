//! `lab export`

use std::{io, path::PathBuf};

use lab_analysis::export::{self, export};

use crate::{
    exit::{Exit, Failure, Outcome},
    output::{complain, unless_reader_left},
    records::RecordArgs,
};

#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    records: RecordArgs,
    /// What to write to stdout
    #[arg(long, value_enum, default_value = "markdown")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A summary, for a pull request
    Markdown,
    /// JUnit XML, with one test case for each record
    Junit,
    /// A JSON trace for Perfetto
    Perfetto,
    /// CSV of the requests, with their causes
    Requests,
    /// CSV of the steps by which replicas left and came
    Propagation,
}

impl Export {
    pub(crate) fn execute(self) -> Outcome {
        let format = match self.format {
            Format::Markdown => export::Format::Markdown,
            Format::Junit => export::Format::Junit,
            Format::Perfetto => export::Format::Perfetto,
            Format::Requests => export::Format::Requests,
            Format::Propagation => export::Format::Propagation,
        };
        let paths = self.records.list_paths();
        let (records, mut exit) = (paths.iter().map(PathBuf::as_path), Exit::Success);
        unless_reader_left(export(format, records, &mut io::stdout().lock(), |path, error| {
            complain(&Failure::in_file(path, error).message);
            exit = Exit::BadInput;
        }))?;
        Ok(exit)
    }
}
