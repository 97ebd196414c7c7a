//! Detects the deletion of attached network namespaces.
//!
//! The kernel announces none, because the agent's own handle keeps each namespace alive. So this
//! polls the references that others hold.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use lab_model::{Instant, NetnsId, Pid, Source, Span, Stamp};

use crate::{namespace, process};

const MIN_POLL_INTERVAL: Span = Span::millis(20);
/// The interval is at least this multiple of a poll's duration, which bounds the CPU share.
const POLL_INTERVAL_FACTOR: u32 = 50;

/// What identifies a namespace as the user's target.
pub(super) enum Reference {
    /// The target is whatever this bind mount holds, even if processes outlive the mount.
    Mount(PathBuf),
    /// The target is this process's namespace. After the process exits, any holder will do.
    Process(Pid),
    /// One of the threads or mounts that keep the namespace alive. Any other can replace it.
    Holder(PathBuf),
}

impl Reference {
    pub(super) fn from_file(path: &Path) -> Self {
        if path.starts_with("/proc") { Self::Holder(path.into()) } else { Self::Mount(path.into()) }
    }

    fn read_inode(&self) -> Option<Inode> {
        match self {
            Self::Mount(path) | Self::Holder(path) => read_inode(path),
            Self::Process(pid) => read_inode(&namespace::get_process_path(*pid)),
        }
    }
}

/// A device and inode number. The kernel does not reuse one while the agent holds its namespace.
pub(super) type Inode = (u64, u64);

pub(super) struct DeletionDetector {
    references: Vec<(NetnsId, Inode, Reference)>,
    last_poll: Instant,
    next_poll: Instant,
}

impl DeletionDetector {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { references: Vec::new(), last_poll: now, next_poll: now }
    }

    pub(super) fn add(&mut self, netns: NetnsId, inode: Inode, reference: Reference) {
        self.references.push((netns, inode, reference));
    }

    pub(super) fn remove(&mut self, netns: NetnsId) {
        self.references.retain(|(id, ..)| *id != netns);
    }

    pub(super) fn is_poll_due(&self) -> bool {
        self.next_poll <= Instant::now()
    }

    /// Returns the deleted namespaces, and the bounds of their deletion.
    pub(super) fn poll(&mut self) -> (Vec<NetnsId>, Stamp) {
        let (start, mut deleted, mut holders) = (Instant::now(), BTreeSet::new(), None);
        for (netns, inode, reference) in &mut self.references {
            let holder = match (reference.read_inode(), &reference) {
                (Some(current), _) if current == *inode => continue,
                (_, Reference::Mount(_)) | (Some(_), Reference::Process(_)) => None,
                _ => holders.get_or_insert_with(list_holders).get(inode),
            };
            match holder {
                Some(path) => *reference = Reference::Holder(path.clone()),
                None => _ = deleted.insert(*netns),
            }
        }
        let stamp = Stamp::since(self.last_poll, Source::Agent);
        // A scan for holders is rare, and one deletion is often followed by others.
        let duration = if holders.is_some() { Span(0) } else { stamp.latest - start };
        self.last_poll = start;
        self.next_poll = stamp.latest + MIN_POLL_INTERVAL.max(duration * POLL_INTERVAL_FACTOR);
        (Vec::from_iter(deleted), stamp)
    }
}

fn read_inode(path: &Path) -> Option<Inode> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// One thread or bind mount for each network namespace that has any.
fn list_holders() -> HashMap<Inode, PathBuf> {
    let mount_table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mounts = mount_table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        root.starts_with("net:[").then(|| PathBuf::from(mount_point))
    });
    let threads = process::list_other_threads().map(namespace::get_process_path);
    mounts.chain(threads).filter_map(|path| Some((read_inode(&path)?, path))).collect()
}
