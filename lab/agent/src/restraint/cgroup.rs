//! The cgroups of a container and of a guard, under version 1 or 2.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lab_model::Pid;

use crate::{
    error::{Doing, Error, Result},
    process::is_container_id,
};

const ROOT: &str = "/sys/fs/cgroup";
pub(super) const MEMBERS: &str = "cgroup.procs";

/// The folder of a process's container, in the hierarchy with the CPU controller.
pub(super) fn of_container(pid: Pid) -> Result<PathBuf> {
    let path = format!("/proc/{}/cgroup", pid.0);
    container_folder(&fs::read_to_string(&path).doing(format!("read {path}"))?)
}

/// Refuses any cgroup but one container's: a restraint on another could stop a whole node.
fn container_folder(cgroups: &str) -> Result<PathBuf> {
    let hierarchies = || cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let v1 = hierarchies().find(|(controllers, _)| controllers.split(',').any(|it| it == "cpu"));
    let (controllers, path) =
        v1.or_else(|| hierarchies().find(|it| it.0.is_empty())).unwrap_or_default();
    let leaf = path.rsplit('/').next().unwrap_or_default();
    // systemd's driver wraps the id, as in `cri-containerd-ID.scope`.
    let id = leaf.strip_suffix(".scope").and_then(|it| it.rsplit('-').next()).unwrap_or(leaf);
    if !is_container_id(id) || !path.contains("kubepods") || path.contains("..") {
        return Err(Error::NotOneContainer(path.into()));
    }
    Ok(Path::new(ROOT).join(controllers).join(path.trim_start_matches('/')))
}

/// Moves a guard into a new top-level cgroup in every hierarchy, so that what kills, freezes or
/// starves the agent's cgroup spares it.
pub(super) fn isolate(pid: u32, name: &str) -> Result<()> {
    folders(name).try_for_each(|folder| {
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(MEMBERS), pid.to_string()))
            .doing(format!("move a guard into {}", folder.display()))
    })
}

/// Whether it is gone. One that still has a process stays.
pub(super) fn remove(name: &str) -> bool {
    folders(name).filter(|folder| fs::remove_dir(folder).is_err() && folder.exists()).count() == 0
}

/// Version 2 has the root alone, and version 1 a hierarchy in each subfolder.
fn folders(name: &str) -> impl Iterator<Item = PathBuf> {
    let is_hierarchy = |path: &Path| path.join(MEMBERS).exists() && !path.is_symlink();
    let hierarchies: Vec<_> = if is_hierarchy(ROOT.as_ref()) {
        vec![ROOT.into()]
    } else {
        let subfolders = fs::read_dir(ROOT).into_iter().flatten().flatten().map(|it| it.path());
        // A new cpuset has no CPUs, and so takes no process.
        subfolders.filter(|it| is_hierarchy(it) && !it.join("cpuset.cpus").exists()).collect()
    };
    hierarchies.into_iter().map(move |hierarchy| hierarchy.join(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(cgroups: &str) -> Option<String> {
        let found = container_folder(&cgroups.replace("ID", &"0f".repeat(32))).ok()?;
        Some(found.display().to_string().replace(&"0f".repeat(32), "ID"))
    }

    #[test]
    fn finds_a_container_under_either_version_and_driver() {
        let v1 = "3:cpuset:/other\n2:cpu,cpuacct:/kubelet/kubepods/pod1/ID\n0::/\n";
        assert_eq!(folder(v1).unwrap(), "/sys/fs/cgroup/cpu,cpuacct/kubelet/kubepods/pod1/ID");
        let v2 = "0::/kubelet.slice/kubelet-kubepods.slice/cri-containerd-ID.scope\n";
        assert_eq!(
            folder(v2).unwrap(),
            "/sys/fs/cgroup/kubelet.slice/kubelet-kubepods.slice/cri-containerd-ID.scope"
        );
    }

    #[test]
    fn refuses_a_node_a_pod_and_the_root() {
        for cgroups in [
            "",
            "0::/",
            "0::/docker/ID",
            "0::/system.slice/docker-ID.scope",
            "0::/kubepods/pod1",
            "0::/../kubepods/ID",
        ] {
            assert_eq!(folder(cgroups), None, "{cgroups}");
        }
    }
}
