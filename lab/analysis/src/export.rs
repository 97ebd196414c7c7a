//! Records in other tools' formats. Whatever a record names stays text in each.

mod junit;
mod markdown;
mod perfetto;
mod table;

use std::{
    io::{self, Write},
    path::Path,
};

use self::table::{Csv, Table};
use crate::{
    FileError,
    judge::{Observer, Verdict},
    judge_file_with,
};

/// What can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JUnit XML, with one test case for each record.
    Junit,
    /// A summary in Markdown.
    Markdown,
    /// A trace in Chrome's JSON format, which Perfetto opens.
    Perfetto,
    /// CSV with one row for each request.
    Requests,
    /// CSV with one row for each step that a replica took.
    Propagation,
}

/// One format. It is shown each record's runs, then told its verdict.
trait Exporter: Observer {
    fn end_record(&mut self, path: &Path, judged: Result<&Verdict, &FileError>) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Writes one document for all the records. One that cannot be read goes to `unreadable`, and does
/// not keep the others out.
pub fn export<'p>(
    format: Format,
    records: impl IntoIterator<Item = &'p Path>,
    output: &mut dyn Write,
    mut unreadable: impl FnMut(&Path, FileError),
) -> io::Result<()> {
    let mut exporter: Box<dyn Exporter> = match format {
        Format::Junit => Box::new(junit::Junit::new(output)),
        Format::Markdown => Box::new(markdown::Markdown::new(output)),
        Format::Perfetto => Box::new(perfetto::Trace::new(output)?),
        Format::Requests => Box::new(Csv::new(Table::Requests, output)?),
        Format::Propagation => Box::new(Csv::new(Table::Propagation, output)?),
    };
    for path in records {
        let judged = judge_file_with(path, &mut *exporter);
        exporter.end_record(path, judged.as_ref())?;
        if let Err(error) = judged {
            unreadable(path, error);
        }
    }
    exporter.finish()
}
