//! `lab down` leaves nothing. The engine's links, rules and mounts end with its processes.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{
    lab::Lab,
    process::{CGROUPS, Process, entries},
};

/// Its processes, cgroups, containers, volumes and state. `name` is that of its cgroup.
pub(crate) fn leftovers(lab: &Lab, name: Option<&str>) -> Vec<PathBuf> {
    let pids = entries("/proc".as_ref()).filter_map(|it| it.file_name()?.to_str()?.parse().ok());
    let programs = pids.filter_map(|pid| Process(pid).link("exe"));
    let hierarchies = entries(CGROUPS.as_ref()).chain([CGROUPS.into()]);
    let cgroups = hierarchies.filter_map(|it| Some(it.join(name?))).filter(|it| it.exists());
    let data = lab.cache().join("engine/data");
    let stored = ["containers", "volumes"].into_iter().flat_map(|it| entries(&data.join(it)));
    (programs.filter(|it| it.starts_with(lab.cache())))
        .chain(cgroups)
        .chain(stored.filter(|it| it.is_dir()))
        .chain(state(&lab.state()))
        .collect()
}

/// All but the lock, and the folders that are empty.
fn state(folder: &Path) -> Vec<PathBuf> {
    let each = |it: PathBuf| if it.is_dir() { state(&it) } else { vec![it] };
    entries(folder).filter(|it| !it.ends_with("lock")).flat_map(each).collect()
}

pub(crate) fn require_no_stopped_agent(lab: &Lab) -> Result<()> {
    let stopped = lab
        .processes()
        .into_iter()
        .find(|process| process.is_stopped() && process.runs("lab agent"));
    ensure!(stopped.is_none(), "the stopped agent {stopped:?} was left behind");
    Ok(())
}
