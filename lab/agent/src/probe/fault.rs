//! What a link fault keeps in the maps: its peers, its gate and its counts.

use std::{collections::BTreeMap, net::SocketAddr, os::fd::BorrowedFd};

use aya::maps::lpm_trie::Key;
use lab_common::{PeerKey, Probe, Tally, Watch};
use lab_model::{
    NetnsId,
    fault::{Bystander, FaultKind, Gate, IpNet, LinkFault},
};

use super::{Plain, Probes, load};
use crate::error::Result;

pub(super) const WITNESS_INPUT: &str = "witness_input";
pub(super) const WITNESS_OUTPUT: &str = "witness_output";

/// The programs that a fault's rules run.
#[derive(Clone, Copy)]
pub(crate) struct FaultPrograms<'a> {
    pub(crate) gate_inbound: BorrowedFd<'a>,
    pub(crate) gate_outbound: BorrowedFd<'a>,
    pub(crate) witness_input: BorrowedFd<'a>,
    pub(crate) witness_output: BorrowedFd<'a>,
}

impl Probes {
    pub(crate) fn get_fault_programs(&self) -> Result<FaultPrograms<'_>> {
        let get_fd = |name| self.get_program_fd(name).map_err(load::refused(name));
        Ok(FaultPrograms {
            gate_inbound: get_fd(Probe::GateInbound.name())?,
            gate_outbound: get_fd(Probe::GateOutbound.name())?,
            witness_input: get_fd(WITNESS_INPUT)?,
            witness_output: get_fd(WITNESS_OUTPUT)?,
        })
    }

    /// Gives a namespace zeroed counts, and tells the witnesses whose packets to count.
    pub(crate) fn open_tally(&mut self, netns: NetnsId, peers: &[IpNet]) -> Result<()> {
        self.tallies.insert(netns.0, Tally::default(), 0)?;
        Ok(peers.iter().try_for_each(|peer| {
            self.peers.insert(&peer_key(netns, peer), u8::from(peer.addr().is_loopback()), 0)
        })?)
    }

    /// Faults with different `ordinal`s lose different packets.
    pub(crate) fn set_gate(
        &mut self,
        netns: NetnsId,
        fault: &LinkFault,
        gate: Gate,
        ordinal: u32,
    ) -> Result<()> {
        let mut watch = Watch {
            start: gate.start.0,
            end: gate.end.0,
            tcp_only: fault.is_tcp_only().into(),
            port: fault.port.unwrap_or(0).into(),
            is_reset_fault: (fault.kind == FaultKind::Rst).into(),
            ..Watch::default()
        };
        if let Some(flap) = fault.flap {
            watch.open_for = flap.open.span().0 as u64;
            watch.period = (flap.open.span() + flap.closed.span()).0 as u64;
        }
        if let Some(loss) = fault.loss {
            watch.spare = ((1.0 - loss.share) * 2_f64.powi(32)) as u32;
            watch.seed = loss.seed ^ ordinal.reverse_bits();
        }
        self.set_watch(netns, watch)
    }

    pub(crate) fn close_gate(&mut self, netns: NetnsId) -> Result<()> {
        self.set_watch(netns, Watch::default())
    }

    /// Returns the counts, and removes them and the `peers` from the maps.
    pub(crate) fn take_tally(&mut self, netns: NetnsId, peers: &[IpNet]) -> Result<Tally> {
        let tally = self.tallies.get(&netns.0, 0)?;
        self.tallies.remove(&netns.0)?;
        peers.iter().try_for_each(|peer| self.peers.remove(&peer_key(netns, peer)))?;
        Ok(tally)
    }

    /// Takes the bystanders of those namespaces for which `peers_in` has an answer.
    pub(crate) fn take_bystanders<'a>(
        &mut self,
        peers_in: impl Fn(NetnsId) -> Option<&'a [IpNet]>,
    ) -> BTreeMap<NetnsId, Vec<Bystander>> {
        let mut taken = BTreeMap::<_, Vec<_>>::new();
        // The kernel may push any entry out meanwhile, and they are only hints.
        for (key, packets) in self.bystanders.iter().flatten().collect::<Vec<_>>() {
            let (netns, remote) = (NetnsId(key.0.netns), SocketAddr::from(key.0.remote));
            if let Some(peers) = peers_in(netns)
                && self.bystanders.remove(&key).is_ok()
            {
                taken.entry(netns).or_default().push(Bystander {
                    address: remote.ip(),
                    is_peer: peers.iter().any(|range| range.contains(&remote.ip())),
                    port: remote.port(),
                    is_tcp: key.0.is_tcp != 0,
                    packets,
                });
            }
        }
        taken
    }
}

fn peer_key(netns: NetnsId, peer: &IpNet) -> Key<Plain<PeerKey>> {
    let free_bits = u32::from(peer.max_prefix_len() - peer.prefix_len());
    Key::new(PeerKey::BITS - free_bits, Plain(PeerKey::new(netns.0, peer.addr().into())))
}
