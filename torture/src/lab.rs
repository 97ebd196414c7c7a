//! The lab under trial: its commands, its folders, and what it runs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::process::{Cgroup, Process, entries, read};

/// The private engine's programs are in the one subfolder of `engine` that has this.
const CLIENT: &str = "docker";

#[derive(Clone)]
pub(crate) struct Lab {
    pub(crate) binary: PathBuf,
    /// The values of `XDG_STATE_HOME` and `XDG_CACHE_HOME`.
    pub(crate) state_home: PathBuf,
    pub(crate) cache_home: PathBuf,
}

impl Lab {
    /// The private engine has no uplink, so no packet of a trial can leave the machine.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        self.place(&mut command).args(args).env("LAB_ENGINE", "private");
        command
    }

    /// A command of `guest`, to which this lab's private engine is the user's own.
    pub(crate) fn command_of(&self, guest: &Self, args: &[&str]) -> Result<Command> {
        let mut command = self.engine().context("no engine runs")?.command(&guest.binary);
        let path = format!("{}:{}", self.programs()?.display(), std::env::var("PATH")?);
        guest.place(&mut command).args(args).env_remove("LAB_ENGINE");
        command.env("DOCKER_HOST", self.docker_host()).env("PATH", path);
        Ok(command)
    }

    fn place<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("XDG_STATE_HOME", &self.state_home).env("XDG_CACHE_HOME", &self.cache_home)
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.state_home.join("lab")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.cache_home.join("lab")
    }

    pub(crate) fn has_kept_cluster(&self) -> bool {
        self.state().join("cluster/cluster.json").exists()
    }

    /// What its cgroup is called, which holds all its containers. Known while its engine runs.
    pub(crate) fn name(&self) -> Option<String> {
        let config = fs::read(self.state().join("engine/daemon.json")).ok()?;
        let config: serde_json::Value = serde_json::from_slice(&config).ok()?;
        let name = config["cgroup-parent"].as_str()?.strip_prefix('/')?;
        name.starts_with("lab-").then(|| name.into())
    }

    pub(crate) fn cgroup(&self) -> Option<Cgroup> {
        Some(Cgroup::top_level(&self.name()?))
    }

    /// All that run in its containers. No others are ever signalled, but for the runner.
    pub(crate) fn processes(&self) -> Vec<Process> {
        self.cgroup().map(|it| it.processes()).unwrap_or_default()
    }

    pub(crate) fn engine(&self) -> Option<Process> {
        let pid = fs::read_to_string(self.state().join("engine/docker.pid")).ok()?;
        let daemon = Process(pid.trim().parse().ok()?);
        daemon.link("exe")?.starts_with(self.cache()).then_some(daemon)
    }

    pub(crate) fn docker(&self, args: &[&str]) -> Result<String> {
        let mut docker = Command::new(self.programs()?.join(CLIENT));
        read(docker.env_clear().env("DOCKER_HOST", self.docker_host()).args(args))
    }

    /// The running nodes on its engine, each as its name and its container's id. Workers come last.
    pub(crate) fn nodes(&self) -> Result<Vec<(String, String)>> {
        if self.engine().is_none() {
            return Ok(Vec::new());
        }
        let label = "label=io.x-k8s.kind.cluster";
        let lines = self.docker(&["ps", "--filter", label, "--format", "{{.Names}} {{.ID}}"])?;
        let pairs = lines.lines().filter_map(|line| line.split_once(' '));
        let mut nodes = Vec::from_iter(pairs.map(|(name, id)| (name.into(), id.into())));
        nodes.sort();
        Ok(nodes)
    }

    fn docker_host(&self) -> String {
        format!("unix://{}", self.state().join("engine/docker.sock").display())
    }

    fn programs(&self) -> Result<PathBuf> {
        let has_client = |folder: &PathBuf| Path::is_file(&folder.join(CLIENT));
        entries(&self.cache().join("engine")).find(has_client).context("no engine is installed")
    }
}
