//! `lab report`, and the report that `lab run` leaves beside its records.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use lab_analysis::{html, judge::Verdict};

use crate::{
    exit::{Exit, Failure, Outcome},
    output,
    records::RecordArgs,
};

const FILE_NAME: &str = "report.html";

#[derive(clap::Args)]
pub(crate) struct Report {
    #[command(flatten)]
    records: RecordArgs,
    /// The file to write. Only an earlier report is overwritten
    #[arg(short, long, value_name = "FILE", default_value = FILE_NAME)]
    out: PathBuf,
}

impl Report {
    /// A record that cannot be read does not keep the others out of the report.
    pub(crate) fn execute(self) -> Outcome {
        let mut report = html::Report::default();
        let records = self.records.list_paths();
        let unread = records.iter().filter(|path| !add(&mut report, path)).count();
        if unread < records.len() {
            write(&report, &self.out)?;
            output::print_after_writing(&self.out, self.out.display())?;
        }
        Ok(if unread == 0 { Exit::Success } else { Exit::BadInput })
    }
}

/// The records are what a run is for, so a report that cannot be written changes no exit code.
pub(super) fn write_beside_records(verdicts: Vec<Verdict>, folder: &Path) {
    if verdicts.iter().all(|it| it.record.is_empty()) {
        return;
    }
    let (mut report, path) = (html::Report::default(), folder.join(FILE_NAME));
    for verdict in verdicts {
        if verdict.record.is_empty() {
            report.add_unrecorded(verdict);
        } else {
            add(&mut report, Path::new(&verdict.record));
        }
    }
    match write(&report, &path) {
        Ok(()) => tracing::info!("the report is {}", path.display()),
        Err(failure) => output::complain(&failure.message),
    }
}

fn add(report: &mut html::Report, record: &Path) -> bool {
    let complain = |error| output::complain(&Failure::in_file(record, error).message);
    report.add(record).map_err(complain).is_ok()
}

fn write(report: &html::Report, path: &Path) -> Result<(), Failure> {
    let has_content = fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0);
    if has_content && !File::open(path).is_ok_and(html::is_report) {
        return Err(Failure::in_file(path, "it exists and is no report, so it was left alone"));
    }
    output::write_file(path, report.render())
}
