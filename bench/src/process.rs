//! Running a program, and what that cost.

use std::{
    fs,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    time::ClockId,
    unistd::Pid,
};
use tempfile::NamedTempFile;
use wait4::Wait4;

/// A program that has ended.
pub(crate) struct Ended {
    pub(crate) wall: Duration,
    /// With that of the children that it waited for.
    pub(crate) cpu: Duration,
    /// The most that it or one of those held. Never less than the benchmark's own at the start.
    pub(crate) peak_bytes: u64,
    pub(crate) stdout: String,
}

/// A program that has been started. Dropping it sends it SIGTERM, and waits.
pub(crate) struct Running {
    pub(crate) pid: Pid,
    child: Option<Child>,
    line: String,
    began: Instant,
    output: [NamedTempFile; 2],
}

/// Runs a program to its end, which must be a success.
pub(crate) fn run(command: &mut Command) -> Result<Ended> {
    Running::start(command)?.end(&[0])
}

/// A program with its arguments, none of which has a space.
pub(crate) fn program(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

impl Running {
    /// Its output goes to files, so that no reader holds it up.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let output = [NamedTempFile::new()?, NamedTempFile::new()?];
        command.stdin(Stdio::null()).stdout(output[0].reopen()?).stderr(output[1].reopen()?);
        // A child inherits the peak of its parent's memory.
        fs::write("/proc/self/clear_refs", "5")?;
        let (line, began) = (format!("{command:?}"), Instant::now());
        let child = command.spawn().with_context(|| format!("cannot start {line}"))?;
        Ok(Self { pid: pid_of(&child), child: Some(child), line, began, output })
    }

    /// Returns once it has printed these words.
    pub(crate) fn until(&self, words: &str) -> Result<()> {
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        loop {
            let is_alive = waitid(Id::Pid(self.pid), peek)? == WaitStatus::StillAlive;
            let said = self.printed()?.concat();
            if said.contains(words) {
                return Ok(());
            }
            ensure!(is_alive, "{} ended before it said `{words}`:\n{said}", self.line);
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid, signal)?)
    }

    /// Waits for it to exit with one of these codes.
    pub(crate) fn end(mut self, codes: &[i32]) -> Result<Ended> {
        let used = self.child.take().expect("it ends once").wait4()?;
        let (wall, [stdout, stderr]) = (self.began.elapsed(), self.printed()?);
        let is_expected = used.status.code().is_some_and(|code| codes.contains(&code));
        ensure!(is_expected, "{} ended with {}:\n{stderr}", self.line, used.status);
        let (cpu, peak_bytes) = (used.rusage.utime + used.rusage.stime, used.rusage.maxrss);
        Ok(Ended { wall, cpu, peak_bytes, stdout })
    }

    fn printed(&self) -> Result<[String; 2]> {
        let read = |file| fs::read(file).map(|it| String::from_utf8_lossy(&it).into_owned());
        Ok([read(&self.output[0])?, read(&self.output[1])?])
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = kill(self.pid, Signal::SIGTERM).and(kill(self.pid, Signal::SIGCONT));
            let _ = child.wait();
        }
    }
}

pub(crate) fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// The CPU time so far of a process and its living children.
pub(crate) fn cpu_so_far(pid: Pid) -> Result<Duration> {
    let mut total = ClockId::pid_cpu_clock_id(pid)?.now()?.into();
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        // A thread may have ended meanwhile.
        let children = fs::read_to_string(task?.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            total += cpu_so_far(Pid::from_raw(child.parse()?))?;
        }
    }
    Ok(total)
}

pub(crate) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// The hardware and kernel, and how busy they are.
pub(crate) fn machine() -> Result<String> {
    let read = |path: &str| fs::read_to_string(format!("/proc/{path}"));
    let (cpus, release, load) = (read("cpuinfo")?, read("sys/kernel/osrelease")?, read("loadavg")?);
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    Ok(format!(
        "{} cores of {}, Linux {}, load average {}.",
        thread::available_parallelism()?,
        model.unwrap_or(std::env::consts::ARCH),
        release.trim(),
        load.split(' ').next().unwrap_or_default()
    ))
}
