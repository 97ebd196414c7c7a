//! The lab's own Docker engine, in a network namespace with no uplink.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use lab_image::node::packages::{self, HostTool, MMDEBSTRAP, Variant};
use lab_image::node::process::{last_lines, search_path};
use lab_image::node::{AssemblyError, AtPath};
use lab_image::pins::packaged::DEBIAN_SUITE;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use super::client::connect;
use super::{Home, HostError, private_folder, remove_folder, traces};
use crate::atomic_file;

/// Debian 12's dockerd asks for every capability under `--privileged`, and fails on hosts that
/// withhold one. The pinned suite's asks only for those it holds, and runs merely unpacked.
const PACKAGES: &[&str] = &["docker.io", "docker-cli"];
const PROGRAMS: &[&str] = &[
    "bin/containerd",
    "bin/containerd-shim-runc-v2",
    "bin/docker",
    "bin/docker-init",
    "sbin/docker-proxy",
    "sbin/dockerd",
];
/// These need the C library that they were built for, so they come from the host's own suite.
const HOST_TOOLS: &[HostTool] = &[
    HostTool { program: "ip", package: "iproute2" },
    HostTool { program: "iptables", package: "iptables" },
    HostTool { program: "runc", package: "runc" },
];
/// Runs in the new namespaces. With a `/run` of its own, the engine neither meets the host's
/// containerd and firewalld nor leaves anything there.
const LAUNCH: &str =
    r#"mount --bind "$1" /run && ip link set lo up && exec dockerd --config-file /run/daemon.json"#;
/// After a crash or a reboot these may name a zombie or a stranger, which dockerd takes for its own.
const PID_FILES: &[&str] = &["docker.pid", "docker/containerd/containerd.pid"];
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(20);

/// The files of a home's private engine, whether or not it runs.
pub(super) struct PrivateEngine<'a> {
    home: &'a Home,
    programs: PathBuf,
    /// What the engine sees as `/run`.
    run: PathBuf,
    /// Names the socket of the cache's last engine, which holds this file's lock while it lives.
    claim: PathBuf,
}

impl<'a> PrivateEngine<'a> {
    pub(super) fn of(home: &'a Home) -> Self {
        let programs = home.cache().join("engine").join(DEBIAN_SUITE);
        let claim = home.cache().join("engine/last-socket");
        Self { home, programs, run: home.state().join("engine"), claim }
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.run.join("docker.sock")
    }

    /// The folders in which its programs are found.
    pub(super) fn path(&self) -> Vec<PathBuf> {
        [self.programs.clone()].into_iter().chain(search_path()).collect()
    }

    /// Whether it has been started, and not yet cleaned up after.
    pub(super) fn has_traces(&self) -> bool {
        self.run.exists()
    }

    /// The daemon that runs. One that a killed lab left starting or stopping is waited for.
    pub(super) async fn daemon(&self) -> Option<Pid> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(daemon) = self.listener().await
                && self.answers().await
            {
                return Some(daemon);
            }
            let is_held = || File::open(&self.claim).is_ok_and(|it| it.try_lock_shared().is_err());
            if self.claimant() != self.socket() || !is_held() || Instant::now() > deadline {
                return None;
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// The process that listens on the socket. Unlike a pid file, this cannot be stale.
    async fn listener(&self) -> Option<Pid> {
        let connection = UnixStream::connect(self.socket()).await.ok()?;
        connection.peer_cred().ok()?.pid().filter(|&pid| pid > 0).map(Pid::from_raw)
    }

    /// Installs what is missing and starts the daemon, which outlives this process.
    pub(super) async fn start(&self) -> Result<Pid, HostError> {
        if SocketAddr::from_pathname(self.socket()).is_err() {
            return Err(HostError::SocketPath { socket: self.socket() });
        }
        self.install().await?;
        let claim = self.claim_cache()?;
        tracing::info!("starting a private Docker engine");
        private_folder(&self.run)?;
        traces::note_absent_folders(&self.run)?;
        for stale in PID_FILES {
            // Usually there is none.
            let _ = fs::remove_file(self.run.join(stale));
        }
        let config = self.run.join("daemon.json");
        atomic_file::write(&config, self.config().to_string()).at(&config)?;
        let log = self.run.join("dockerd.log");
        let child = self.spawn(claim, File::create(&log).at(&log)?).map_err(HostError::Spawn)?;
        let mut starting = Starting { engine: self, child, came_up: false };

        let Some(daemon) = self.daemon().await else {
            let log = last_lines(&fs::read_to_string(&log).at(&log)?);
            return Err(HostError::NeverAnswered { log });
        };
        starting.came_up = true;
        Ok(daemon)
    }

    /// Two daemons on one data folder would corrupt it.
    fn claim_cache(&self) -> Result<File, HostError> {
        let file = File::options().create(true).append(true).open(&self.claim).at(&self.claim)?;
        if file.try_lock().is_err() {
            return Err(HostError::CacheInUse { socket: self.claimant() });
        }
        fs::write(&self.claim, self.socket().as_os_str().as_encoded_bytes()).at(&self.claim)?;
        Ok(file)
    }

    fn claimant(&self) -> PathBuf {
        OsString::from_vec(fs::read(&self.claim).unwrap_or_default()).into()
    }

    /// The daemon listens before it is ready, and may yet fail.
    async fn answers(&self) -> bool {
        timeout(PATIENCE, connect(&self.socket())).await.is_ok_and(|answer| answer.is_ok())
    }

    async fn install(&self) -> Result<(), AssemblyError> {
        if self.programs.exists() {
            return packages::install_missing(HOST_TOOLS).await;
        }
        packages::install_missing(&[HOST_TOOLS, &[MMDEBSTRAP]].concat()).await?;
        tracing::info!("fetching a private Docker engine from Debian {DEBIAN_SUITE} (once)");
        let scratch = self.home.scratch()?;
        let (root, chosen) = (scratch.path.join("root"), scratch.path.join("programs"));
        packages::unpack_debian(Variant::Files, PACKAGES, &root).await?;
        for program in PROGRAMS.iter().map(Path::new) {
            let name = program.file_name().unwrap_or_default();
            packages::copy_program(&root.join("usr").join(program), &chosen.join(name))?;
        }
        private_folder(&self.home.cache().join("engine"))?;
        Ok(fs::rename(&chosen, &self.programs).at(&self.programs)?)
    }

    fn config(&self) -> serde_json::Value {
        json!({
            "data-root": self.home.cache().join("engine/data"),
            "cgroup-parent": format!("/{}", self.home.name()),
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "bridge": "none",
            // Reserved for documentation, and unreachable from the namespace.
            "dns": ["192.0.2.53"],
        })
    }

    /// The daemon holds the claim as its stdin, which its children do not inherit.
    fn spawn(&self, claim: File, log: File) -> io::Result<Child> {
        let mut daemon = Command::new("setsid");
        daemon.args(["unshare", "--net", "--mount", "--propagation=slave"]);
        daemon.args(["sh", "-c", LAUNCH, "sh"]).arg(&self.run).current_dir("/");
        daemon.env_clear().env("PATH", env::join_paths(self.path()).map_err(io::Error::other)?);
        daemon.stdin(claim).stdout(log.try_clone()?).stderr(log).spawn()
    }

    /// Asks `daemon` to stop, and waits until it has.
    pub(super) async fn stop(&self, daemon: Pid) -> Result<(), HostError> {
        tracing::info!("stopping the private Docker engine");
        // A zombie has no namespaces, so this does not depend on who reaps the daemon, or when.
        let alive = || Path::new(&format!("/proc/{daemon}/ns/net")).exists();
        let deadline = Instant::now() + PATIENCE;
        // If the signal cannot be sent, the daemon is either gone or reported below.
        let _ = kill(daemon, Signal::SIGTERM);
        while alive() {
            if Instant::now() > deadline {
                return Err(HostError::NeverStopped(daemon));
            }
            sleep(POLL_PERIOD).await;
        }
        Ok(())
    }

    /// Removes what a stopped daemon leaves on the host.
    pub(super) fn clean_up(&self) -> Result<(), HostError> {
        traces::remove_cgroup(&self.home.name())?;
        traces::remove_noted_folders(&self.run);
        Ok(remove_folder(&self.run)?)
    }
}

/// A daemon that is taken away again if its start fails or is cancelled.
struct Starting<'a> {
    engine: &'a PrivateEngine<'a>,
    child: Child,
    came_up: bool,
}

impl Drop for Starting<'_> {
    fn drop(&mut self) {
        if !self.came_up {
            // The reason for giving up matters more than a failure here. containerd dies with it.
            let _ = self.child.start_kill();
            let _ = self.engine.clean_up();
        }
    }
}
