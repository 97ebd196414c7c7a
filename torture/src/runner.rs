//! A command of the lab that is under way, and the lines of its progress.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, TryRecvError},
    thread,
    time::Duration,
};

use anyhow::{Result, bail, ensure};

use crate::{lab::Lab, process::Process, uplink::Uplink, wait};

/// Shows the phases, and all that the libraries which hold credentials are allowed to say.
const LOG_FILTER: &str = "info,lab_driver=debug,kube=debug,bollard=debug";
/// The engine is up by this line, and no node yet.
const BEFORE_NODES: &str = "trying a probe";
/// Longer than any wait of the lab's own.
const PATIENCE: Duration = Duration::from_secs(200);

pub(crate) struct Runner<'a> {
    lab: &'a Lab,
    uplink: &'a Uplink,
    child: Child,
    lines: Receiver<String>,
    log: File,
    folder: PathBuf,
}

impl<'a> Runner<'a> {
    /// Its stderr and stdout are kept in `folder`.
    pub(crate) fn start(
        lab: &'a Lab,
        uplink: &'a Uplink,
        args: &[&str],
        folder: &Path,
    ) -> Result<Self> {
        let mut command = lab.command(args);
        command.env("LAB_LOG", LOG_FILTER).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (log, mut child) = (File::create(folder.join("stderr"))?, command.spawn()?);
        let stderr = BufReader::new(child.stderr.take().expect("stderr is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Ok(Self { lab, uplink, child, lines, log, folder: folder.into() })
    }

    pub(crate) fn process(&self) -> Process {
        Process(self.child.id())
    }

    pub(crate) fn close_stdout(&mut self) {
        self.child.stdout = None;
    }

    /// Reads on to the next line that has these words.
    pub(crate) fn await_line(&mut self, words: &str) -> Result<()> {
        let otherwise = format!("the lab had not said `{words}`");
        wait::until(PATIENCE, &otherwise, || match self.read_on(Some(words))? {
            Some(false) => bail!("the lab ended before it said `{words}`: {}", self.last_words()),
            found => Ok(found.map(drop)),
        })
    }

    pub(crate) fn finish(&mut self) -> Result<ExitStatus> {
        let otherwise = "the lab had not ended";
        wait::until(PATIENCE, otherwise, || self.read_on(None))?;
        let mut printed = Vec::new();
        self.child.stdout.iter_mut().try_for_each(|it| it.read_to_end(&mut printed).map(drop))?;
        fs::write(self.folder.join("stdout"), printed)?;
        Ok(self.child.wait()?)
    }

    pub(crate) fn succeed(mut self) -> Result<()> {
        let status = self.finish()?;
        ensure!(status.success(), "the lab ended with {status}: {}", self.last_words());
        Ok(())
    }

    /// All of its stderr that has been read.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.join("stderr")).unwrap_or_default()
    }

    pub(crate) fn last_words(&self) -> String {
        self.log().lines().last().unwrap_or_default().into()
    }

    /// Whether the words came before the end, or `None` if neither has come yet.
    fn read_on(&mut self, words: Option<&str>) -> Result<Option<bool>> {
        loop {
            let line = match self.lines.try_recv() {
                Ok(line) => line,
                Err(TryRecvError::Empty) => return Ok(None),
                Err(TryRecvError::Disconnected) => return Ok(Some(false)),
            };
            writeln!(self.log, "{line}")?;
            if line.contains(BEFORE_NODES) && words.is_some() {
                self.uplink.attach(self.lab)?;
            }
            if words.is_some_and(|words| line.contains(words)) {
                return Ok(Some(true));
            }
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        // Usually it has ended.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
