//! An undo as a file, which outlives both the agent and the guard.
//!
//! Each of those two holds the file's lock. So one that can be locked has been abandoned.

use std::{
    fs::{self, DirBuilder, File},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use lab_model::{Instant, Pid};

use super::cgroup;
use crate::error::{Doing, Result};

/// It is emptied when the node starts again, which ends every restraint too.
const FOLDER: &str = "/run/lab-undo";

/// Carries out the note `$1`, and leaves it with no step. A step that fails has lost its target.
const APPLY: &str = r#"while read -r target && read -r text; do
  case $target in
  */cgroup.procs) kill -CONT $(cat "$target") ;;
  /*) printf %s "$text" >"$target" ;;
  *) kill -CONT "$target" ;;
  esac
done <"$1"; echo >"$1""#;

pub(super) enum Step {
    Continue(Pid),
    /// The same for each process that a `cgroup.procs` lists.
    ContinueAll(PathBuf),
    /// Puts one line into a file.
    Write(PathBuf, String),
}

pub(super) struct Note {
    name: String,
    locked: File,
}

/// Lifts the freezes and CPU limits whose agent and guard have both died.
pub fn undo_leftovers() -> Result<()> {
    let entries = match fs::read_dir(FOLDER) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        other => other.doing(format!("list {FOLDER}"))?,
    };
    let abandoned = entries.flatten().filter_map(|entry| {
        let locked = File::open(entry.path()).ok().filter(|file| file.try_lock().is_ok())?;
        // An empty one may be about to be locked and written.
        let is_written = locked.metadata().ok()?.len() > 0;
        is_written.then_some(Note { name: entry.file_name().into_string().ok()?, locked })
    });
    abandoned.map(|note| note.settle()).fold(Ok(()), Result::and)
}

impl Note {
    pub(super) fn write(steps: &[Step]) -> Result<Self> {
        let text = String::from_iter(steps.iter().map(|step| match step {
            Step::Continue(pid) => format!("{}\n\n", pid.0),
            Step::ContinueAll(list) => format!("{}\n\n", list.display()),
            Step::Write(path, line) => format!("{}\n{}\n", path.display(), line.trim_end()),
        }));
        let name = format!("lab-guard-{}", Instant::now().0);
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(FOLDER)?;
            let mut file = File::create_new(Path::new(FOLDER).join(&name))?;
            file.lock()?;
            file.write_all(text.as_bytes()).map(|()| file)
        };
        Ok(Self { locked: write().doing(format!("note an undo in {FOLDER}"))?, name })
    }

    /// Its guard's cgroup has the same.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// For a child to hold the lock too.
    pub(super) fn share_lock(&self) -> Result<File> {
        self.locked.try_clone().doing("share the lock of an undo")
    }

    /// A shell that runs `first`, and then carries the note out.
    pub(super) fn shell(&self, first: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("{first}\n{APPLY}")).arg("lab-guard").arg(self.path());
        shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        shell
    }

    /// Carries it out unless its guard has, and removes it with that guard's cgroup.
    pub(super) fn settle(&self) -> Result<()> {
        self.shell("").status().doing("carry out an undo")?;
        if cgroup::remove(&self.name) {
            fs::remove_file(self.path()).doing("remove an undo")?;
        }
        Ok(())
    }

    fn path(&self) -> PathBuf {
        Path::new(FOLDER).join(&self.name)
    }
}
