//! Processes and cgroups, as /proc and /sys show them.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sched::{CloneFlags, setns},
    sys::signal::{Signal, kill},
    unistd::Pid,
};

pub(crate) const CGROUPS: &str = "/sys/fs/cgroup";

// Fields of /proc/PID/stat, counted from the one after the name.
const STATE: usize = 0;
const PARENT: usize = 1;
const START_TIME: usize = 19;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// Empty if the process has gone.
    pub(crate) fn read(self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    pub(crate) fn link(self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.path(name)).ok()
    }

    /// Whether its command line has these words in a row.
    pub(crate) fn runs(self, words: &str) -> bool {
        self.read("cmdline").replace('\0', " ").contains(words)
    }

    pub(crate) fn is_stopped(self) -> bool {
        self.stat(STATE).is_some_and(|it| it == "T")
    }

    pub(crate) fn find_child(self) -> Option<Self> {
        let pids =
            entries("/proc".as_ref()).filter_map(|path| path.file_name()?.to_str()?.parse().ok());
        pids.map(Self).find(|process| process.stat(PARENT) == Some(self.0.to_string()))
    }

    /// In ticks since the boot.
    pub(crate) fn started(self) -> Option<u64> {
        self.stat(START_TIME)?.parse().ok()
    }

    /// One that has just ended needs none.
    pub(crate) fn signal(self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.0.cast_signed()), signal);
    }

    /// Runs `work` in its network namespace, if it still has one.
    pub(crate) fn in_network<T: Send>(self, work: impl FnOnce() -> T + Send) -> Option<T> {
        let namespace = File::open(self.path("ns/net")).ok()?;
        let enter = || setns(namespace, CloneFlags::CLONE_NEWNET).ok().map(|()| work());
        thread::scope(|scope| scope.spawn(enter).join()).ok()?
    }

    /// A program of the host, in its network namespace.
    pub(crate) fn command(self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path("ns/net").display())).arg(program.as_ref());
        command
    }

    pub(crate) fn path(self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.0).into()
    }

    fn stat(self, field: usize) -> Option<String> {
        Some(self.read("stat").rsplit_once(") ")?.1.split(' ').nth(field)?.into())
    }
}

/// A cgroup in the hierarchy that has the CPU controller.
pub(crate) struct Cgroup(pub(crate) PathBuf);

impl Cgroup {
    pub(crate) fn top_level(name: &str) -> Self {
        Self(Path::new(CGROUPS).join(if is_v2() { "" } else { "cpu" }).join(name))
    }

    /// It and all below it.
    pub(crate) fn tree(&self) -> Vec<Self> {
        let below = entries(&self.0).filter(|it| it.is_dir()).flat_map(|it| Self(it).tree());
        below.chain([Self(self.0.clone())]).collect()
    }

    /// Of the whole tree.
    pub(crate) fn processes(&self) -> Vec<Process> {
        let lists = Vec::from_iter(self.tree().iter().map(|it| it.read("cgroup.procs")));
        lists
            .iter()
            .flat_map(|it| it.lines())
            .filter_map(|it| it.parse().ok())
            .map(Process)
            .collect()
    }

    /// In microseconds of each period.
    pub(crate) fn quota(&self) -> Option<u32> {
        self.read(quota_file()).split_whitespace().next()?.parse().ok()
    }

    pub(crate) fn set_quota(&self, quota: Option<u32>) -> Result<()> {
        let none = if is_v2() { "max" } else { "-1" };
        Ok(fs::write(self.0.join(quota_file()), quota.map_or(none.into(), |it| it.to_string()))?)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }
}

fn is_v2() -> bool {
    Path::new(CGROUPS).join("cgroup.controllers").exists()
}

fn quota_file() -> &'static str {
    if is_v2() { "cpu.max" } else { "cpu.cfs_quota_us" }
}

/// Nothing if the folder is missing.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The stdout of a program that must succeed.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed ({}): {complaint}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
