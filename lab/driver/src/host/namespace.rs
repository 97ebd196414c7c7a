//! Work in another namespace, on a thread of its own so that the process stays where it is.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, panic, thread};

use lab_image::node::{AtPath, FileError};
use nix::sched::{CloneFlags, setns};
use nix::unistd::Pid;
use tokio::net::TcpSocket;

/// Runs `work` on a thread that ends with it, taking along any namespace that it entered.
pub(super) fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|p| panic::resume_unwind(p))
}

/// The network namespace of a process.
#[derive(Clone, Debug)]
pub(crate) struct NetworkNamespace {
    path: PathBuf,
    file: Arc<File>,
}

impl NetworkNamespace {
    pub(super) fn of(process: Pid) -> Result<Self, FileError> {
        let path = PathBuf::from(format!("/proc/{process}/ns/net"));
        Ok(Self { file: Arc::new(File::open(&path).at(&path)?), path })
    }

    /// The path by which other programs can enter it.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// A socket that belongs to this namespace, whichever thread uses it.
    pub(crate) fn tcp_socket(&self) -> io::Result<TcpSocket> {
        on_own_thread(|| {
            setns(&*self.file, CloneFlags::CLONE_NEWNET)?;
            TcpSocket::new_v4()
        })
    }
}
