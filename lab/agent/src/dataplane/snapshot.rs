//! The first read of a node's rules, while other processes go on committing.
//!
//! The kernel resumes a dump by index, so a concurrent deletion can make it skip an entry that
//! never changed. Each chain and map is therefore dumped on its own, the notifications of
//! concurrent commits are replayed on top, and only those that lost an entry are dumped again.

use std::{collections::HashSet, net::IpAddr, thread, time::Duration};

use lab_model::{Instant, Span};
use nix::{Result, errno::Errno};

use super::{
    mirror::Mirror,
    nftables::{self, Change, Holder, Notice},
};
use crate::netlink::Socket;

/// Shorter than the time after which the runner takes an agent for lost.
const READ_TIMEOUT: Span = Span::seconds(20);
const NOTICE_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A listing that overlaps a commit can skip a name, so up to this many listings are merged.
const MAX_LISTINGS: usize = 3;

/// The rules of one generation.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) mirror: Mirror,
    pub(super) generation: u32,
    /// The changes of a commit whose end has not been read yet.
    pending: Vec<Change>,
}

impl Snapshot {
    /// `notices` is subscribed to nf_tables, and is read up to the snapshot's generation.
    pub(super) fn read(service: IpAddr, notices: &mut Socket) -> Result<Self> {
        let deadline = Instant::now() + READ_TIMEOUT;
        loop {
            while notices.drain(|_| ()) == Err(Errno::ENOBUFS) {}
            match Self::read_until(deadline, service, notices) {
                Err(Errno::ENOBUFS) if Instant::now() < deadline => {}
                outcome => return outcome,
            }
        }
    }

    fn read_until(deadline: Instant, service: IpAddr, notices: &mut Socket) -> Result<Self> {
        let mut socket = Socket::open()?;
        let generation = nftables::get_generation(&mut socket)?;
        let mut snapshot = Self { generation, ..Self::default() };
        let mut unread = list_holders(&mut socket)?;
        while !unread.is_empty() {
            for holder in &unread {
                snapshot.read_holder(&mut socket, holder, service)?;
            }
            let latest = nftables::get_generation(&mut socket)?;
            let mut shrunk = HashSet::new();
            loop {
                for notice in nftables::drain_notices(notices, service)? {
                    if let Notice::Change(Change::Remove { holder, .. } | Change::Clear(holder)) =
                        &notice
                    {
                        shrunk.extend(unread.take(holder));
                    }
                    snapshot.apply(notice);
                }
                if Instant::now() > deadline {
                    return Err(Errno::ETIMEDOUT);
                }
                // A commit takes effect before its notifications are sent.
                if snapshot.generation >= latest && snapshot.pending.is_empty() {
                    break;
                }
                thread::sleep(NOTICE_POLL_INTERVAL);
            }
            unread = shrunk;
            unread.extend(snapshot.mirror.list_unread_maps());
        }
        Ok(snapshot)
    }

    /// Returns whether `notice` completed a new generation.
    pub(super) fn apply(&mut self, notice: Notice) -> bool {
        match notice {
            Notice::Change(change) => self.pending.push(change),
            Notice::Generation(known) if known <= self.generation => self.pending.clear(),
            Notice::Generation(new) => {
                self.pending.drain(..).for_each(|change| self.mirror.apply(change));
                self.generation = new;
                return true;
            }
        }
        false
    }

    /// Reads the anonymous maps that predate the snapshot and that the Service now leads to.
    pub(super) fn read_reachable_maps(&mut self, service: IpAddr) -> Result<()> {
        while let Some(map) = self.mirror.list_unread_maps().pop() {
            self.read_holder(&mut Socket::open()?, &map, service)?;
        }
        Ok(())
    }

    fn read_holder(&mut self, socket: &mut Socket, holder: &Holder, service: IpAddr) -> Result<()> {
        self.mirror.reset(holder.clone());
        nftables::dump_entries(socket, holder, service, |change| self.mirror.apply(change))
    }
}

fn list_holders(socket: &mut Socket) -> Result<HashSet<Holder>> {
    let mut holders = HashSet::new();
    for _ in 0..MAX_LISTINGS {
        let generation = nftables::get_generation(socket)?;
        holders.extend(nftables::list_chains_and_named_maps(socket)?);
        if nftables::get_generation(socket)? == generation {
            break;
        }
    }
    Ok(holders)
}
