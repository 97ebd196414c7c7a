//! Working inside a network namespace.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    panic,
    path::{Path, PathBuf},
    thread,
};

use lab_model::{NetnsId, Pid};
use nix::sched::{CloneFlags, setns};

use crate::{
    error::{Doing, Error, Result},
    probe,
};

/// The file of the calling thread's network namespace.
pub(crate) const OWN: &str = "/proc/thread-self/ns/net";
const INITS: &str = "/proc/1/ns/net";

/// The work in a namespace is mostly waiting for the kernel, so this is more than the cores.
const AT_ONCE: usize = 32;

/// An open network namespace. It lives at least as long as this.
pub(crate) struct Namespace {
    file: File,
    pub(crate) id: NetnsId,
}

impl Namespace {
    pub(crate) fn of(process: Pid) -> Result<Self> {
        Self::open(&get_process_path(process))
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let opening = format!("open {}", path.display());
        // Opening a pipe could wait for ever, and opening a device could set it going.
        let (found, own) = (fs::metadata(path).doing(&opening)?, fs::metadata(OWN).doing(OWN)?);
        if found.dev() != own.dev() {
            return Err(Error::NotANamespace(path.into()));
        }
        let file = File::open(path).doing(opening)?;
        match enter(&file, probe::current_netns) {
            Err(Error::System { source, .. }) if source.kind() == ErrorKind::InvalidInput => {
                Err(Error::NotANamespace(path.into()))
            }
            id => Ok(Self { file, id: id? }),
        }
    }

    /// Its device and inode number.
    pub(crate) fn read_inode(&self) -> Result<(u64, u64)> {
        let metadata = self.file.metadata().doing("stat a network namespace")?;
        Ok((metadata.dev(), metadata.ino()))
    }

    /// Whether process 1 is in it. That is the host's even where the agent was started elsewhere.
    pub(crate) fn is_inits(&self) -> bool {
        let both = self.file.metadata().ok().zip(fs::metadata(INITS).ok());
        both.is_some_and(|(this, inits)| this.ino() == inits.ino())
    }

    /// Does the work inside. Sockets that it makes and programs that it starts stay there.
    pub(crate) fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        enter(&self.file, work)
    }
}

/// The file of the network namespace of a process or thread.
pub(crate) fn get_process_path(process: Pid) -> PathBuf {
    format!("/proc/{}/ns/net", process.0).into()
}

fn enter<T: Send>(namespace: &File, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_own_thread(|| {
        setns(namespace, CloneFlags::CLONE_NEWNET).doing("enter a network namespace")?;
        work()
    })
}

/// Does the work for each item inside that item's namespace, for several at a time.
pub(crate) fn in_each<I: Sync, T: Send>(
    items: &[(&Namespace, I)],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let batches = items.chunks(AT_ONCE).flat_map(|batch| {
        thread::scope(|scope| {
            let begun = batch.iter().map(|(it, item)| scope.spawn(|| it.enter(|| work(item))));
            let ended = Vec::from_iter(begun).into_iter().map(|thread| thread.join());
            Vec::from_iter(ended.map(|it| it.unwrap_or_else(|why| panic::resume_unwind(why))))
        })
    });
    batches.collect()
}

/// Namespaces belong to a thread, so one that ends with the work leaves nothing to restore.
pub(crate) fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|why| panic::resume_unwind(why))
}
