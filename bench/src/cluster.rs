//! A cluster for a row. It is always on the private engine, which has no uplink.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use lab_analysis::record::{EXTENSION, Reader};
use nix::{
    sched::{CloneFlags, setns},
    sys::signal::Signal,
    unistd::Pid,
};

use crate::{
    Bench,
    process::{Running, run},
};

/// A cell with every default.
pub(crate) const DELETION: &str = "abrupt-deletion";

/// Dropping it runs `lab down`.
pub(crate) struct Cluster {
    pub(crate) name: String,
    /// How long `lab up` took.
    pub(crate) took: Duration,
    _removal: Removal,
}

struct Removal(Command);

impl Drop for Removal {
    fn drop(&mut self) {
        if let Err(error) = run(&mut self.0) {
            eprintln!("{error:#}");
        }
    }
}

/// `lab`'s folders for its state and its cache.
pub(crate) fn folders() -> Result<[PathBuf; 2]> {
    let xdg = Xdg::new()?;
    Ok([xdg.state_dir().context("no state folder")?, xdg.cache_dir()].map(|it| it.join("lab")))
}

/// A cluster of the user's would be taken for the row's own, and removed.
pub(crate) fn require_none() -> Result<()> {
    ensure!(!folders()?[0].join("cluster").exists(), "a cluster is being kept: run `lab down`");
    Ok(())
}

impl Cluster {
    pub(crate) fn up(bench: &Bench, cell: &str) -> Result<Self> {
        require_none()?;
        let _removal = Removal(bench.lab("down"));
        let up = run(bench.lab("up").arg(cell))?;
        let kubeconfig = fs::read_to_string(up.stdout.trim())?;
        let name = kubeconfig.lines().find_map(|it| it.strip_prefix("current-context: kind-"));
        Ok(Self { name: name.context("no context")?.into(), took: up.wall, _removal })
    }

    /// The processes in its nodes that are `lab SUBCOMMAND`: one on each of the three.
    pub(crate) fn processes(&self, subcommand: &str) -> Result<[Pid; 3]> {
        let find = |entry: fs::DirEntry| {
            let read = |file| fs::read_to_string(entry.path().join(file)).ok();
            let is_wanted = read("cgroup")?.contains(&self.name)
                && read("cmdline")?.contains(&format!("/lab\0{subcommand}\0"));
            entry.file_name().to_str()?.parse().ok().filter(|_| is_wanted).map(Pid::from_raw)
        };
        let found = Vec::from_iter(fs::read_dir("/proc")?.flatten().filter_map(find));
        found[..].try_into().with_context(|| format!("`lab {subcommand}` runs as {found:?}"))
    }
}

/// Moves the calling thread into a process's network namespace.
pub(crate) fn join(pid: Pid) -> Result<()> {
    Ok(setns(File::open(format!("/proc/{pid}/ns/net"))?, CloneFlags::CLONE_NEWNET)?)
}

/// A cell that runs until it is stopped.
pub(crate) struct Series {
    pub(crate) running: Running,
    record: PathBuf,
    counted: usize,
}

impl Series {
    /// Returns once its first run has counted.
    pub(crate) fn start(bench: &Bench, cell: &str) -> Result<Self> {
        let mut lab = bench.lab(&format!("run {cell} --runs 1000 --out"));
        let running = Running::start(lab.arg(bench.scratch()))?;
        let record = bench.scratch().join(format!("{cell}.{EXTENSION}"));
        let mut series = Self { running, record, counted: 0 };
        series.pass_runs(1).map(|()| series)
    }

    /// Waits until that many more have counted.
    pub(crate) fn pass_runs(&mut self, count: usize) -> Result<()> {
        self.counted += count;
        self.running.until(&format!("run {} of", self.counted))
    }

    /// Interrupts it, and gives its record.
    pub(crate) fn stop(self) -> Result<Reader<File>> {
        self.running.signal(Signal::SIGINT)?;
        self.running.end(&[130])?;
        Ok(Reader::new(File::open(self.record)?)?)
    }
}
