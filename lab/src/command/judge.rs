//! `lab judge`

use lab_analysis::judge_file;

use crate::{
    exit::{Exit, Failure, Outcome},
    output,
    records::RecordArgs,
    verdicts::{Style, Verdicts},
};

#[derive(clap::Args)]
pub(crate) struct Judge {
    #[command(flatten)]
    records: RecordArgs,
    #[command(flatten)]
    style: Style,
}

impl Judge {
    /// A record that cannot be read does not keep the others from being judged.
    pub(crate) fn execute(self) -> Outcome {
        let (mut verdicts, mut all_read) = (Verdicts::new(self.style, false), true);
        for path in &self.records.list_paths() {
            match judge_file(path) {
                Ok(verdict) => verdicts.add(&verdict),
                Err(error) => {
                    all_read = false;
                    output::complain(&Failure::in_file(path, error).message);
                }
            }
        }
        verdicts.close().map(|exit| if all_read { exit } else { Exit::BadInput })
    }
}
