//! What can go wrong with the host.

use std::io;
use std::path::PathBuf;

use lab_image::node::{AssemblyError, FileError};

/// Why the host cannot run the lab.
#[derive(Debug, thiserror::Error)]
pub enum HostError {
    /// The XDG folders could not be found.
    #[error("cannot find the home folder; set HOME")]
    NoHome(#[from] etcetera::HomeDirError),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// Another process holds the lock.
    #[error(
        "another lab is running (it holds {lock}); wait for it, or give this one its own \
         XDG_STATE_HOME and XDG_CACHE_HOME"
    )]
    Busy {
        /// The lock file.
        lock: PathBuf,
    },
    /// `LAB_ENGINE` has a value that means nothing.
    #[error("LAB_ENGINE is `{0}`; set it to `private` or leave it unset")]
    UnknownEngine(String),
    /// There is no engine, and none can be started.
    #[error(
        "no Docker engine answers; start one, or run the lab as root so that it starts its own"
    )]
    NoEngine,
    /// The engine's socket is closed to this user.
    #[error("this user may not open {socket}; join the group `docker`, or run the lab as root")]
    Forbidden {
        /// The engine's socket.
        socket: PathBuf,
    },
    /// The engine's containers cannot be probed from here.
    #[error(
        "the Docker engine {cause}; the lab needs a rootful engine on this kernel: use one, run \
         the lab in a container on that engine, or run it as root with LAB_ENGINE=private"
    )]
    Unsuitable {
        /// What is wrong with it.
        cause: String,
    },
    /// The engine did not answer as expected.
    #[error("the Docker engine failed")]
    Docker(#[from] bollard::errors::Error),
    /// The private engine's programs could not be installed.
    #[error("cannot install the private Docker engine")]
    Install(#[from] AssemblyError),
    /// The private engine's socket cannot have this path.
    #[error("{socket} is too long for a socket; set XDG_STATE_HOME to a shorter path")]
    SocketPath {
        /// The path.
        socket: PathBuf,
    },
    /// Another home's private engine runs on this home's cache.
    #[error(
        "another lab's engine ({socket}) uses this cache; run `lab down` for that lab, or give \
         this one its own XDG_CACHE_HOME"
    )]
    CacheInUse {
        /// That engine's socket.
        socket: PathBuf,
    },
    /// The programs that start the private engine could not be run.
    #[error("cannot start the private Docker engine, which needs util-linux's setsid and unshare")]
    Spawn(#[source] io::Error),
    /// The private engine started and never answered.
    #[error("the private Docker engine did not come up; its log ends:\n{log}")]
    NeverAnswered {
        /// The end of its log.
        log: String,
    },
    /// The private engine ignored the request to stop.
    #[error("the private Docker engine (process {0}) does not stop; kill it and run `lab down`")]
    NeverStopped(nix::unistd::Pid),
}
