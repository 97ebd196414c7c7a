//! What an engine leaves on the host outside its own folders, and how to take it away.

use std::fs;
use std::path::{Path, PathBuf};

use lab_image::node::{AtPath, FileError};

use crate::atomic_file;

pub(super) const CGROUPS: &str = "/sys/fs/cgroup";

/// Folders that Docker and containerd make if they are missing, children first. kind mounts
/// `/lib/modules` into every node.
const MADE_ON_DEMAND: &[&str] = &[
    "/lib/modules",
    "/etc/docker",
    "/opt/containerd/bin",
    "/opt/containerd/lib",
    "/opt/containerd",
];
const NOTE: &str = "absent-folders";

/// Notes in `notes` which of those folders the host lacks. A crashed engine's note stands.
pub(super) fn note_absent_folders(notes: &Path) -> Result<(), FileError> {
    let note = notes.join(NOTE);
    if note.exists() {
        return Ok(());
    }
    let absent: Vec<_> =
        MADE_ON_DEMAND.iter().filter(|f| !Path::new(f).exists()).copied().collect();
    atomic_file::write(&note, absent.join("\n")).at(note)
}

/// Removes the folders that were noted as absent.
pub(super) fn remove_noted_folders(notes: &Path) {
    for folder in fs::read_to_string(notes.join(NOTE)).unwrap_or_default().lines() {
        // One that someone has filled since is no longer the lab's, and stays.
        let _ = fs::remove_dir(folder);
    }
}

/// Removes the top-level cgroup `name` and all below it, from every hierarchy.
pub(super) fn remove_cgroup(name: &str) -> Result<(), FileError> {
    let root = Path::new(CGROUPS);
    // Version 1 has a hierarchy in each subfolder; version 2 has the root alone.
    let hierarchies = if is_cgroup_v2() { vec![root.to_owned()] } else { subfolders(root) };
    hierarchies.iter().try_for_each(|hierarchy| remove_cgroup_tree(&hierarchy.join(name)))
}

pub(super) fn is_cgroup_v2() -> bool {
    Path::new(CGROUPS).join("cgroup.controllers").exists()
}

/// A cgroup's files cannot be removed, and need not be.
fn remove_cgroup_tree(cgroup: &Path) -> Result<(), FileError> {
    subfolders(cgroup).iter().try_for_each(|child| remove_cgroup_tree(child))?;
    if cgroup.exists() { fs::remove_dir(cgroup).at(cgroup) } else { Ok(()) }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|e| e.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()).collect()
}
