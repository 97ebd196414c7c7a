//! `lab explain`

use std::path::{Path, PathBuf};

use lab_analysis::{
    explain::RequestId,
    judge::{Explanation, Search},
    judge_file, judge_file_with,
};

use crate::{
    exit::{Exit, Failure, Outcome},
    output::{complain, print_as},
    records::RecordArgs,
};

#[derive(clap::Args)]
pub(crate) struct Explain {
    #[command(flatten)]
    records: RecordArgs,
    /// Tell the story of one request, named RUN/CLIENT/NUMBER
    #[arg(long, value_name = "ID")]
    request: Option<RequestId>,
    /// Print one line of JSON for each record
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub(crate) fn execute(self) -> Outcome {
        match (&self.request, &self.records.list_paths()[..]) {
            (Some(id), [record]) => self.tell(id, record),
            (Some(_), _) => Err(Failure::bad_input("--request takes one record")),
            (None, records) => self.group(records),
        }
    }

    /// A record that cannot be read does not keep the others from being explained.
    fn group(&self, records: &[PathBuf]) -> Outcome {
        let mut exit = Exit::Success;
        for path in records {
            match judge_file(path) {
                Ok(verdict) => {
                    print_as(self.json, &Explanation::of(&verdict))?;
                    if verdict.counted == 0 && exit == Exit::Success {
                        exit = Exit::Inconclusive;
                    }
                }
                Err(error) => {
                    complain(&Failure::in_file(path, error).message);
                    exit = Exit::BadInput;
                }
            }
        }
        Ok(exit)
    }

    fn tell(&self, id: &RequestId, path: &Path) -> Outcome {
        let mut search = Search::new(id.clone());
        judge_file_with(path, &mut search).map_err(|error| Failure::in_file(path, error))?;
        let missing = |why| Failure::in_file(path, format!("it has no request {id}: {why}"));
        print_as(self.json, &search.found.map_err(missing)?)?;
        if let Some(reason) = search.void {
            complain(&format!("run {} is void: {reason}", id.run));
        }
        Ok(Exit::Success)
    }
}
