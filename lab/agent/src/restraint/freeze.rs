//! Stopping a process, or every process of a container: a server's workers would go on without it.

use std::{collections::BTreeSet, fs, path::PathBuf};

use lab_model::{Pid, protocol::Target};
use nix::sys::signal::Signal;

use super::{cgroup, undo::Step};
use crate::{
    error::{Doing, Result},
    process,
};

pub(super) struct Freeze {
    first: Pid,
    /// The file that lists its container's processes, if all of those are meant.
    members: Option<PathBuf>,
}

impl Freeze {
    pub(super) fn of(target: &Target, first: Pid) -> Result<Self> {
        let is_container = matches!(target, Target::Container(_));
        let folder = is_container.then(|| cgroup::of_container(first)).transpose()?;
        Ok(Self { first, members: folder.map(|it| it.join(cgroup::MEMBERS)) })
    }

    pub(super) fn undo(&self) -> Step {
        self.members.clone().map_or(Step::Continue(self.first), Step::ContinueAll)
    }

    pub(super) fn set(&self) -> Result<()> {
        process::signal(self.first, Signal::SIGSTOP)?;
        let mut stopped = BTreeSet::from([self.first.0]);
        // One that still runs may fork, or end.
        loop {
            let new = Vec::from_iter(self.members()?.into_iter().filter(|it| stopped.insert(it.0)));
            if new.is_empty() {
                return Ok(());
            }
            new.into_iter().for_each(|pid| _ = process::signal(pid, Signal::SIGSTOP));
        }
    }

    /// Tells whether the first process was still stopped.
    pub(super) fn lift(&self) -> Result<bool> {
        let held = process::is_stopped(self.first);
        process::signal(self.first, Signal::SIGCONT)?;
        self.members()?.into_iter().for_each(|pid| _ = process::signal(pid, Signal::SIGCONT));
        Ok(held)
    }

    fn members(&self) -> Result<Vec<Pid>> {
        let list = self.members.as_ref().map(fs::read_to_string).transpose();
        let list = list.doing("list a container's processes")?.unwrap_or_default();
        Ok(list.lines().filter_map(|line| line.parse().ok().map(Pid)).collect())
    }
}
