//! A process that holds an undo. It carries that out at its deadline, or as soon as the agent's
//! end of its input closes, which the kernel does when the agent dies.

use std::{
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    time::Duration,
};

use lab_model::Period;

use super::{
    cgroup,
    undo::{Note, Step},
};
use crate::error::{Doing, Result};

/// The agent lifts a restraint itself, so that it can stamp that. The guard comes this much later.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Guard {
    process: Child,
    note: Note,
}

impl Guard {
    pub(super) fn start(undo: &[Step], hold: Period) -> Result<Self> {
        let note = Note::write(undo)?;
        let seconds = (hold.duration() + GRACE).as_secs_f64();
        // It starts no child before its first line of input, so all of it ends up in its cgroup.
        let mut shell = note.shell(&format!("read -r _; timeout {seconds} cat >/dev/null"));
        // In a group of its own, a signal to the agent's group does not reach it.
        shell.process_group(0).stdin(Stdio::piped()).stdout(note.share_lock()?);
        let guard = Self { process: shell.spawn().doing("start a guard")?, note };
        cgroup::isolate(guard.process.id(), guard.note.name())?;
        let mut input = guard.process.stdin.as_ref().expect("stdin is piped");
        input.write_all(b"\n").doing("start a guard")?;
        Ok(guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.process.wait();
        if let Err(error) = self.note.settle() {
            tracing::warn!("{error}");
        }
    }
}
