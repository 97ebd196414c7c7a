//! Reading all that the page tells of one record, in one pass.

use std::path::Path;

use super::run::{Run, Standing};
use crate::{
    FileError,
    judge::{Explanation, JudgedRun, Observer, Verdict},
    judge_file_with,
    record::Head,
};

/// About this many of a record's failed and masked requests get their story.
const STORIES: usize = 10_000;

pub(super) struct Record {
    /// Only our own records have one.
    pub(super) head: Option<Head>,
    pub(super) prediction: String,
    pub(super) verdict: Verdict,
    pub(super) explanation: Explanation,
    /// Those that were seen through, void ones and warm-ups too.
    pub(super) runs: Vec<Run>,
}

#[derive(Default)]
struct Notes {
    head: Option<Head>,
    prediction: String,
    runs: Vec<Run>,
    stories_left: usize,
}

impl Record {
    pub(super) fn read(path: &Path) -> Result<Self, FileError> {
        let mut notes = Notes { stories_left: STORIES, ..Notes::default() };
        Ok(Self::new(judge_file_with(path, &mut notes)?, notes))
    }

    pub(super) fn unrecorded(verdict: Verdict) -> Self {
        Self::new(verdict, Notes::default())
    }

    fn new(verdict: Verdict, Notes { head, prediction, runs, .. }: Notes) -> Self {
        Self { head, prediction, explanation: Explanation::of(&verdict), verdict, runs }
    }

    pub(super) fn standing(&self, run: usize) -> Standing<'_> {
        Standing::of(&self.verdict, run)
    }
}

impl Observer for Notes {
    fn begin(&mut self, head: Option<&Head>, prediction: &str) {
        (self.head, self.prediction) = (head.cloned(), prediction.into());
    }

    fn run(&mut self, run: &JudgedRun<'_>) {
        let kept = run.timeline.map(|it| Run::new(run.number, it, &mut self.stories_left));
        self.runs.extend(kept);
    }
}
