//! The eBPF programs, from the outside: loading them, and reading and writing their maps.

#![expect(unsafe_code, reason = "the probe layer passes plain data to and from the kernel")]

mod decode;
mod fault;
mod layout;
mod load;
mod tap;

use std::{
    collections::BTreeMap,
    fs,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use aya::{
    Ebpf,
    maps::{HashMap, LpmTrie, MapData, PerCpuArray, RingBuf},
    programs::{ProgramError, SocketFilter},
};
use lab_common::{BystanderKey, PeerKey, Probe, ProbeCounters, Tally, Watch};
use lab_model::{NetnsId, event::ProbeCount};

pub(crate) use self::{
    decode::{Flip, Sighting},
    fault::FaultPrograms,
    load::current_netns,
};
use crate::error::{Doing, Error, Result};

/// Lets aya copy one of `lab-common`'s types, which cannot name aya's trait themselves.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T: bytemuck::Pod>(T);

// SAFETY: bytemuck's trait promises all that aya's asks: no padding, and any bits are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

/// Which namespaces an agent probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only those that it is told to attach, but with their accepted connections and their drops.
    Attached,
    /// Those and its own, for the rules and the backends they choose.
    Router,
    /// Also every namespace in which a process of its pid namespace opens a socket.
    Node,
    /// The namespaces of `Node` in the detail of `Attached`, without commit timestamps.
    DetailedNode,
}

pub(crate) struct Probes {
    ebpf: Ebpf,
    pub(crate) scope: Scope,
    own_netns: NetnsId,
    drop_reasons: layout::DropReasons,
    ring: RingBuf<MapData>,
    flush_log: Box<dyn FnMut() + Send>,
    counters: PerCpuArray<MapData, ProbeCounters>,
    watched: HashMap<MapData, u64, Plain<Watch>>,
    peers: LpmTrie<MapData, Plain<PeerKey>, u8>,
    tallies: HashMap<MapData, u64, Tally>,
    bystanders: HashMap<MapData, Plain<BystanderKey>, u64>,
    taps: tap::Taps,
}

impl Probes {
    pub(crate) fn watch(&mut self, netns: NetnsId) -> Result<()> {
        if netns == self.own_netns {
            return Err(Error::OwnNamespace);
        }
        self.watch_even_own(netns)
    }

    pub(crate) fn watch_even_own(&mut self, netns: NetnsId) -> Result<()> {
        // An entry that is there may hold a gate.
        if self.watched.get(&netns.0, 0).is_err() {
            self.set_watch(netns, Watch::default())?;
        }
        Ok(())
    }

    /// Has the kernel stamp each commit that it announces on this netlink socket.
    pub(crate) fn stamp_commits_on(&mut self, socket: impl AsFd) -> Result<()> {
        self.filter(Probe::Commit)?.attach(socket).map_err(load::refused(Probe::Commit.name()))
    }

    pub(crate) fn drain(&mut self) -> Vec<Sighting> {
        (self.flush_log)();
        let next = || self.ring.next().map(|bytes| decode::decode(&bytes, &self.drop_reasons));
        std::iter::from_fn(next).collect()
    }

    pub(crate) fn health(&self) -> Result<BTreeMap<String, ProbeCount>> {
        Probe::ALL.iter().map(|&(probe, name, _)| Ok((name.into(), self.count(probe)?))).collect()
    }

    pub(crate) fn count(&self, probe: Probe) -> Result<ProbeCount> {
        let per_cpu = self.counters.get(&(probe as u32), 0)?;
        let sum = |index: usize| per_cpu.iter().map(|counters| counters[index]).sum();
        Ok(ProbeCount { seen: sum(0), lost: sum(1), missed: self.misses(probe)? })
    }

    /// How often the kernel skipped a program, which is never if this scope does not load it.
    /// aya has no getter for this.
    fn misses(&self, probe: Probe) -> Result<u64> {
        let Ok(fd) = self.get_program_fd(probe.name()) else { return Ok(0) };
        let fd = fd.as_raw_fd();
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).doing("read fdinfo")?;
        let field = info.lines().find_map(|line| line.strip_prefix("recursion_misses:"));
        field
            .and_then(|count| count.trim().parse().ok())
            .ok_or(Error::Layout("recursion_misses".into()))
    }

    fn get_program_fd(&self, name: &str) -> Result<BorrowedFd<'_>, ProgramError> {
        self.ebpf.program(name).expect("the object has every probe").fd().map(AsFd::as_fd)
    }

    fn filter(&mut self, probe: Probe) -> Result<&mut SocketFilter> {
        load::program(&mut self.ebpf, probe.name())
    }
}
