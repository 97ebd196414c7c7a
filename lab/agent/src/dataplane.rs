//! A node's rules for one Service: each commit, when it took effect, and the backends it left.
//!
//! The rules are mirrored from the kernel's own notifications, so nothing is polled or spawned,
//! and commits that follow each other closely are still told apart.

mod conntrack;
#[cfg(test)]
mod fuzz;
mod ipvs;
mod mirror;
mod nftables;
mod snapshot;
mod sweeper;

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use lab_model::{
    Instant, Source, Stamp,
    event::{NodeEvent, ProbeCount},
};
use nix::errno::Errno;

use self::snapshot::Snapshot;
pub(crate) use self::{ipvs::VirtualServer, sweeper::Sweeper};
use crate::{
    error::{Doing, Result},
    netlink::Socket,
    probe::{Flip, Probes},
};

pub(crate) struct Dataplane {
    service: IpAddr,
    notices: Socket,
    rules: Snapshot,
    flips: BTreeMap<u32, Flip>,
    /// The next commit's flip comes after this.
    not_before: Instant,
    count: ProbeCount,
}

/// One generation of rules.
pub(crate) struct Commit {
    generation: u32,
    backends: Vec<SocketAddr>,
}

impl From<Commit> for NodeEvent {
    fn from(Commit { generation, backends }: Commit) -> Self {
        Self::Commit { generation, backends }
    }
}

impl Dataplane {
    /// Begins to follow the rules of the calling thread's namespace, and gives the current ones.
    pub(crate) fn follow(service: IpAddr, probes: &mut Probes) -> Result<(Self, Commit)> {
        let notices = Socket::subscribe(nftables::GROUP).doing("listen to nf_tables")?;
        probes.stamp_commits_on(&notices)?;
        let mut dataplane = Self {
            service,
            notices,
            rules: Snapshot::default(),
            flips: BTreeMap::new(),
            not_before: Instant::default(),
            count: ProbeCount::default(),
        };
        dataplane.read_afresh()?;
        let current = dataplane.current();
        Ok((dataplane, current))
    }

    /// The commits since the last call.
    pub(crate) fn read(&mut self) -> Result<Vec<Commit>> {
        let notices = match nftables::drain_notices(&mut self.notices, self.service) {
            Err(Errno::ENOBUFS) => {
                // What was lost cannot be timed. The loss is counted, and the mirror resynchronized.
                self.count.lost += 1;
                self.read_afresh()?;
                return Ok(vec![self.current()]);
            }
            outcome => outcome.doing("read from nf_tables")?,
        };
        let mut commits = Vec::new();
        for notice in notices {
            if self.rules.apply(notice) {
                self.rules.read_reachable_maps(self.service).doing("read the Service's maps")?;
                self.count.seen += 1;
                commits.push(self.current());
            }
        }
        Ok(commits)
    }

    pub(crate) fn note(&mut self, flip: Flip) {
        self.flips.insert(flip.generation, flip);
    }

    /// When a commit took effect. Commits must be asked about in their order.
    pub(crate) fn stamp(&mut self, commit: &Commit) -> Stamp {
        let flip = self.flips.remove(&commit.generation);
        let previous = self.flips.get(&commit.generation.wrapping_sub(1)).copied();
        self.flips.retain(|&generation, _| generation > commit.generation);
        let Some(flip) = flip else { return Stamp::since(self.not_before, Source::Agent) };
        let not_before = previous.map_or(self.not_before, |it| it.announced);
        self.not_before = flip.announced;
        flip.stamp(not_before)
    }

    pub(crate) fn backends(&self) -> Vec<SocketAddr> {
        self.rules.mirror.backends()
    }

    pub(crate) fn health(&self) -> (String, ProbeCount) {
        ("rule_notices".into(), self.count)
    }

    fn current(&self) -> Commit {
        Commit { generation: self.rules.generation, backends: self.backends() }
    }

    fn read_afresh(&mut self) -> Result<()> {
        self.not_before = Instant::now();
        self.rules =
            Snapshot::read(self.service, &mut self.notices).doing("read the node's rules")?;
        Ok(())
    }
}

impl Flip {
    /// The cursor is one bit, so a CPU that slept through two flips holds the bounds of an older
    /// one. Then only the two announcements bound this flip.
    fn stamp(self, not_before: Instant) -> Stamp {
        let [before, after] = self.bounds;
        if after > not_before {
            Stamp::between(before.max(not_before), after, Source::Kernel)
        } else {
            Stamp::between(not_before, self.announced, Source::Kernel)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(flip: [u64; 2], not_before: u64) -> [u64; 2] {
        let flip = Flip { generation: 1, bounds: flip.map(Instant), announced: Instant(90) };
        let stamp = flip.stamp(Instant(not_before));
        [stamp.earliest.0, stamp.latest.0]
    }

    #[test]
    fn a_flip_lies_between_its_looks_and_after_the_previous_commit() {
        assert_eq!(bounds([40, 50], 10), [40, 50]);
        assert_eq!(bounds([5, 50], 10), [10, 50]);
    }

    #[test]
    fn the_looks_at_an_older_flip_are_not_used() {
        assert_eq!(bounds([4, 5], 10), [10, 90]);
    }
}
