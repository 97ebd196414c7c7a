//! One cell on its way to a verdict: its record, and the judge that reads along.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use lab_analysis::{
    Cell, DeclaredSettings,
    judge::{Findings, Judge, Verdict},
    record::{self, Begin, End, Head, Run, Writer},
    schedule::Turn,
};
use tokio_util::sync::CancellationToken;

use super::{RunError, RunOptions, error::unless, stage::Stage};

/// A cell repeats this many void runs, or as many as must count if that is more.
const MIN_REPEATS: usize = 10;
/// A reason that comes this often word for word is no accident of a busy host.
const SAME_REASON: usize = 3;

pub(super) struct Measurement {
    pub(super) cell: Cell,
    pub(super) seed: u32,
    path: PathBuf,
    has_record: bool,
    /// Absent after a write has failed: whatever followed half a frame could not be read.
    writer: Option<Writer<File>>,
    judge: Judge,
    random: fastrand::Rng,
    until_failure: bool,
}

impl Measurement {
    pub(super) fn new(cell: Cell, options: &RunOptions) -> Self {
        Self {
            path: options.out.join(format!("{}.{}", cell.name, record::EXTENSION)),
            has_record: false,
            writer: None,
            judge: Judge::new(cell.clone()),
            random: fastrand::Rng::with_seed(options.seed.into()),
            seed: options.seed,
            until_failure: options.until_failure,
            cell,
        }
    }

    /// Begins the record, unless an earlier environment has. From here on a run is due.
    pub(super) fn open(&mut self, head: &Head) -> Result<(), RunError> {
        if !self.has_record {
            let file = create_keeping_earlier(&self.path, &self.cell.name);
            // A file without its head would not open.
            let begin =
                |file| Writer::new(file, head).inspect_err(|_| _ = fs::remove_file(&self.path));
            let writer = file.and_then(begin).map_err(|source| self.unwritable(source))?;
            (self.writer, self.has_record) = (Some(writer), true);
        }
        self.write(Writer::announce)
    }

    /// Runs until the turn's share of runs counts, or too many have been void.
    pub(super) async fn take_turn(
        &mut self,
        stage: &mut Stage<'_>,
        turn: Turn,
        interrupt: &CancellationToken,
    ) -> Result<(), RunError> {
        for _ in 0..self.cell.warm_ups {
            self.run(stage, turn, true, interrupt).await?;
        }
        let wanted = self.judge.progress().0 + turn.runs as usize;
        while self.judge.progress().0 < wanted && !self.is_over() {
            self.run(stage, turn, false, interrupt).await?;
        }
        if let (counted, voided) = self.judge.progress()
            && counted < wanted
            && !self.has_its_failure()
        {
            tracing::warn!(
                "{}: giving up after {voided} void runs, with {counted} of {} counted",
                self.cell.name,
                self.cell.runs
            );
        }
        Ok(())
    }

    /// Whether enough runs count, or too many have been void.
    pub(super) fn is_over(&self) -> bool {
        let ((counted, voided), wanted) = (self.judge.progress(), self.cell.runs as usize);
        let recurs = self.judge.commonest_void_reason().is_some_and(|it| it.1 >= SAME_REASON);
        counted >= wanted || recurs || voided > MIN_REPEATS.max(wanted) || self.has_its_failure()
    }

    fn has_its_failure(&self) -> bool {
        self.until_failure && self.judge.has_failure()
    }

    /// Notes why a run that should have come could not begin.
    pub(super) fn abort(&mut self, why: &RunError) -> Result<(), RunError> {
        if self.is_over() {
            return Ok(());
        }
        self.keep(&Run { begin: None, events: Vec::new(), end: End::Aborted(why.with_causes()) })
    }

    /// Gives the error back once it is in the record, or else the error of writing that.
    pub(super) fn end_with(&mut self, error: RunError) -> RunError {
        match error {
            RunError::Recorded(error) => *error,
            error => self.abort(&error).err().unwrap_or(error),
        }
    }

    pub(super) fn verdict(self) -> Verdict {
        let record = self.has_record.then(|| self.path.display().to_string());
        self.judge.verdict(record.unwrap_or_default())
    }

    async fn run(
        &mut self,
        stage: &mut Stage<'_>,
        turn: Turn,
        warm_up: bool,
        interrupt: &CancellationToken,
    ) -> Result<(), RunError> {
        self.write(Writer::announce)?;
        let scene = unless(interrupt, stage.come_to_rest(&self.cell)).await?;
        let settings = self.cell.app.is_some().then(|| DeclaredSettings::from(&self.cell));
        let begin = Begin {
            plan: self.cell.plan(&scene),
            scene,
            settings,
            environment: turn.environment,
            warm_up,
        };
        let observed =
            unless(interrupt, stage.observe(&self.cell, &begin, self.random.f64())).await;
        let end = match &observed {
            Ok(observed) => End::Observed(observed.clone()),
            Err(error) => End::Aborted(error.with_causes()),
        };
        let kept =
            self.keep(&Run { begin: Some(begin.clone()), events: stage.stop_recording(), end });
        let restored = stage.restore(&begin, observed.is_ok(), interrupt).await;
        match observed {
            Err(error) if !error.spoils_only_one_run() => Err(RunError::Recorded(Box::new(error))),
            _ => kept.and(restored),
        }
    }

    fn write(
        &mut self,
        work: impl FnOnce(&mut Writer<File>) -> io::Result<()>,
    ) -> Result<(), RunError> {
        if let Some(mut writer) = self.writer.take() {
            work(&mut writer).map_err(|source| self.unwritable(source))?;
            self.writer = Some(writer);
        }
        Ok(())
    }

    fn unwritable(&self, source: io::Error) -> RunError {
        RunError::Record { path: self.path.clone(), source }
    }

    fn keep(&mut self, run: &Run) -> Result<(), RunError> {
        self.write(|writer| writer.append(run))?;
        let (Cell { name, runs, .. }, number) = (&self.cell, self.judge.progress().0 + 1);
        match self.judge.add(run) {
            _ if run.begin.as_ref().is_some_and(|it| it.warm_up) => {
                tracing::info!("{name}: warmed up")
            }
            Ok(Findings { failures, requests, .. }) => {
                tracing::info!(
                    "{name}: run {number} of {runs}: {failures} of {requests} requests failed"
                );
            }
            Err(void) => tracing::warn!("{name}: a run is void: {}", void.reason),
        }
        Ok(())
    }
}

/// An earlier record at `path` moves to the first free `NAME~N`, which no cell can be called.
fn create_keeping_earlier(path: &Path, name: &str) -> io::Result<File> {
    if path.exists() {
        let numbered = |n: u32| path.with_file_name(format!("{name}~{n}.{}", record::EXTENSION));
        let free = (1..).map(numbered).find(|it| !it.exists()).expect("numbers do not run out");
        fs::rename(path, &free)?;
        tracing::info!("{name}: the earlier record is now {}", free.display());
    }
    File::create_new(path)
}
