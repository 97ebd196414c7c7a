//! Finds a Docker engine that the lab can use.

use std::path::{Path, PathBuf};
use std::{env, io};

use bollard::Docker;
use bollard::models::SystemInfo;
use lab_image::node::process::search_path;
use nix::unistd::Pid;
use tokio::net::UnixStream;

use super::client::connect;
use super::private::PrivateEngine;
use super::{Home, HostError, NetworkNamespace};

const DEFAULT_SOCKET: &str = "/var/run/docker.sock";

/// A running Docker engine on this kernel: the user's, or the lab's private one.
#[derive(Clone, Debug)]
pub struct Engine {
    docker: Docker,
    socket: PathBuf,
    version: String,
    home: Home,
    /// Present if the engine is the private one.
    daemon: Option<(Pid, NetworkNamespace)>,
}

impl Engine {
    /// The engine that is [running](Self::running), or else the private one, installed and started.
    pub async fn acquire(home: &Home) -> Result<Self, HostError> {
        if let Some(engine) = Self::running(home).await? {
            return Ok(engine);
        }
        Self::start_private(home).await
    }

    /// Installs and starts the private engine, which must not be running.
    pub async fn start_private(home: &Home) -> Result<Self, HostError> {
        if !nix::unistd::geteuid().is_root() {
            return Err(HostError::NoEngine);
        }
        let daemon = PrivateEngine::of(home).start().await?;
        Self::attach_private(home, daemon).await
    }

    /// The engine that may hold something of this home's. A private one that was killed is started
    /// again, since its nodes live on and only it can remove them.
    pub async fn to_clean_up(home: &Home) -> Result<Option<Self>, HostError> {
        let private = PrivateEngine::of(home);
        if private.has_traces() && private.daemon().await.is_none() {
            return Self::attach_private(home, private.start().await?).await.map(Some);
        }
        Self::running(home).await
    }

    /// The private engine if it runs, or else the user's if it answers. Starts nothing.
    pub async fn running(home: &Home) -> Result<Option<Self>, HostError> {
        let private_only = match env::var("LAB_ENGINE").unwrap_or_default().as_str() {
            "" => false,
            "private" => true,
            other => return Err(HostError::UnknownEngine(other.to_owned())),
        };
        if let Some(daemon) = PrivateEngine::of(home).daemon().await {
            return Self::attach_private(home, daemon).await.map(Some);
        }
        if private_only {
            return Ok(None);
        }
        Self::at(home, &users_socket(&env::var("DOCKER_HOST").unwrap_or_default())?).await
    }

    /// The engine at `socket`, if one answers there.
    pub async fn at(home: &Home, socket: &Path) -> Result<Option<Self>, HostError> {
        match UnixStream::connect(socket).await.map(drop) {
            Ok(()) => Self::attach(home, socket).await.map(Some),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(HostError::Forbidden { socket: socket.to_owned() })
            }
            Err(_) => Ok(None),
        }
    }

    async fn attach(home: &Home, socket: &Path) -> Result<Self, HostError> {
        let docker = connect(socket).await?;
        let info = docker.info().await?;
        if let Some(cause) = objection(&info) {
            return Err(HostError::Unsuitable { cause });
        }
        let version = info.server_version.unwrap_or_default();
        Ok(Self { docker, socket: socket.to_owned(), version, home: home.clone(), daemon: None })
    }

    async fn attach_private(home: &Home, daemon: Pid) -> Result<Self, HostError> {
        let engine = Self::attach(home, &PrivateEngine::of(home).socket()).await?;
        Ok(Self { daemon: Some((daemon, NetworkNamespace::of(daemon)?)), ..engine })
    }

    /// Its version and whose it is, for people and records.
    pub fn description(&self) -> String {
        let owner = if self.is_private() { "private" } else { "the host's" };
        format!("Docker {} ({owner})", self.version)
    }

    /// Whether this is the lab's own engine, which has no uplink.
    pub fn is_private(&self) -> bool {
        self.daemon.is_some()
    }

    /// Stops the private engine unless it still runs a container, and removes its traces from the
    /// host. Its images stay cached. A user's engine is left alone.
    pub async fn release(&self) -> Result<(), HostError> {
        let Some((daemon, _)) = self.daemon else { return Ok(()) };
        let private = PrivateEngine::of(&self.home);
        if private.daemon().await.is_some() {
            if !self.docker.list_containers(None).await?.is_empty() {
                return Ok(());
            }
            private.stop(daemon).await?;
        }
        private.clean_up()
    }

    pub(crate) fn docker(&self) -> &Docker {
        &self.docker
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    /// Where published ports are, if not in this process's own namespace.
    pub(crate) fn network_namespace(&self) -> Option<&NetworkNamespace> {
        self.daemon.as_ref().map(|(_, namespace)| namespace)
    }

    /// The value of `DOCKER_HOST` that leads a client here.
    pub(crate) fn docker_host(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    /// The folders in which to look for this engine's `docker` client.
    pub(crate) fn client_path(&self) -> Vec<PathBuf> {
        if self.is_private() { PrivateEngine::of(&self.home).path() } else { search_path() }
    }
}

fn users_socket(docker_host: &str) -> Result<PathBuf, HostError> {
    match docker_host.split_once("://") {
        Some(("unix", path)) => Ok(path.into()),
        None if docker_host.is_empty() => Ok(DEFAULT_SOCKET.into()),
        _ => Err(HostError::Unsuitable { cause: "is remote (DOCKER_HOST is not unix://)".into() }),
    }
}

/// Why the lab's probes could not watch this engine's containers, if they could not.
fn objection(info: &SystemInfo) -> Option<String> {
    let system = nix::sys::utsname::uname().ok()?;
    let (ours, theirs) = (system.release().display(), info.kernel_version.as_deref()?);
    if info.security_options.iter().flatten().any(|option| option == "name=rootless") {
        Some("is rootless, so its containers cannot load eBPF programs".to_owned())
    } else if system.release() != theirs {
        Some(format!(
            "is remote, or in a virtual machine as Docker Desktop is: it runs on kernel {theirs}, and this host on {ours}"
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unix_socket_is_local() {
        assert_eq!(users_socket("").unwrap(), Path::new(DEFAULT_SOCKET));
        assert_eq!(users_socket("unix:///run/d.sock").unwrap(), Path::new("/run/d.sock"));
        for remote in ["tcp://127.0.0.1:2375", "ssh://localhost", "localhost:2375"] {
            assert!(users_socket(remote).unwrap_err().to_string().contains("is remote"));
        }
    }
}
