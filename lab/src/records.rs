//! The records that a command's arguments name.

use std::path::PathBuf;

use lab_analysis::RecordListing;

use crate::output::complain;

#[derive(clap::Args)]
pub(crate) struct RecordArgs {
    /// Files that `lab run` or the reference lab wrote, or directories of records
    #[arg(required = true, value_name = "RECORD")]
    records: Vec<PathBuf>,
}

impl RecordArgs {
    /// Replaces each directory by its records. A directory that is unreadable or has no record
    /// stays in the list, so that it is reported like any other unreadable record.
    pub(crate) fn list_paths(&self) -> Vec<PathBuf> {
        let expand = |path: &PathBuf| {
            let RecordListing { records, skipped } = RecordListing::read(path).unwrap_or_default();
            skipped.iter().for_each(|file| complain(&file.to_string()));
            if records.is_empty() { vec![path.clone()] } else { records }
        };
        self.records.iter().flat_map(expand).collect()
    }
}
