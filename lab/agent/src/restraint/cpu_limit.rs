//! The CPU limit of one container, under cgroup v1 or v2.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lab_model::{Period, Pid};

use super::{cgroup, undo::Step};
use crate::error::{Doing, Result};

const V2_FILE: &str = "cpu.max";
const V1_FILES: [&str; 2] = ["cpu.cfs_quota_us", "cpu.cfs_period_us"];

pub(super) struct CpuLimit {
    folder: PathBuf,
    /// The files that hold the limit, with what they held.
    before: Vec<(PathBuf, String)>,
    throttled_before: u64,
}

impl CpuLimit {
    pub(super) fn of(pid: Pid) -> Result<Self> {
        let folder = cgroup::of_container(pid)?;
        let names = if folder.join(V2_FILE).exists() { &[V2_FILE][..] } else { &V1_FILES };
        let before =
            names.iter().map(|name| folder.join(name)).map(|path| Ok((path.clone(), read(&path)?)));
        Ok(Self {
            before: before.collect::<Result<_>>()?,
            throttled_before: throttling(&folder)?,
            folder,
        })
    }

    pub(super) fn undo(&self) -> Vec<Step> {
        self.before.iter().cloned().map(|(path, text)| Step::Write(path, text)).collect()
    }

    pub(super) fn set(&self, quota: Period, period: Period) -> Result<()> {
        let [quota, period] = [quota, period].map(|it| it.duration().as_micros().to_string());
        match &self.before[..] {
            [(quota_file, _), (period_file, _)] => {
                write(period_file, &period).and_then(|()| write(quota_file, &quota))
            }
            _ => write(&self.folder.join(V2_FILE), &format!("{quota} {period}")),
        }
    }

    /// Tells whether the container was ever throttled meanwhile.
    pub(super) fn lift(&self) -> Result<bool> {
        self.before.iter().try_for_each(|(path, text)| write(path, text))?;
        Ok(throttling(&self.folder)? > self.throttled_before)
    }
}

/// Rises with any throttling. `nr_throttled` alone would miss that of a period that has not ended.
fn throttling(folder: &Path) -> Result<u64> {
    let statistics = read(&folder.join("cpu.stat"))?;
    let counters = statistics.lines().filter_map(|line| line.split_once(' '));
    Ok(counters
        .filter(|it| it.0.contains("throttled"))
        .filter_map(|it| it.1.parse::<u64>().ok())
        .sum())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).doing(format!("read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).doing(format!("write {}", path.display()))
}
