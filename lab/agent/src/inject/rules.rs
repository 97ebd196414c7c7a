//! The chains and rules of a fault.

use std::os::fd::BorrowedFd;

use lab_model::fault::{Direction, FaultKind, LinkFault};
use nix::libc::{NF_INET_LOCAL_IN, NF_INET_LOCAL_OUT, NF_INET_POST_ROUTING};

use super::expression::{
    Device, End, Expressions, count_packets, drop_packet, go_to_chain, match_address,
    match_initial_syn, match_non_loopback, match_port, match_program, match_tcp, reject_with_reset,
};
use crate::probe::FaultPrograms;

/// Ahead of every table of iptables, and of the priorities that nft has names for.
const FIRST_PRIORITY: i32 = -1000;
/// In the output hook: behind destination NAT, and ahead of the `filter` tables.
const AFTER_DNAT_PRIORITY: i32 = -1;
/// Only conntrack's confirmation comes later.
const LAST_PRIORITY: i32 = i32::MAX - 1;

/// A hook's number, and the priority in it.
type Hook = (i32, i32);

pub(super) struct Chain {
    pub(super) name: &'static str,
    pub(super) hook: Option<Hook>,
    pub(super) rules: Vec<Vec<Expressions>>,
}

/// How the rules for one direction are built.
pub(super) struct DirectionLayout {
    base_chain: &'static str,
    hook: Hook,
    pub(super) gate_chain: &'static str,
    peer_end: End,
    device: Device,
}

pub(super) const INBOUND: DirectionLayout = DirectionLayout {
    base_chain: "inbound",
    hook: (NF_INET_LOCAL_IN, FIRST_PRIORITY),
    gate_chain: "inbound_gate",
    peer_end: End::Source,
    device: Device::Input,
};
pub(super) const OUTBOUND: DirectionLayout = DirectionLayout {
    base_chain: "outbound",
    hook: (NF_INET_LOCAL_OUT, AFTER_DNAT_PRIORITY),
    gate_chain: "outbound_gate",
    peer_end: End::Destination,
    device: Device::Output,
};

pub(super) fn build_chains(fault: &LinkFault, programs: FaultPrograms<'_>) -> Vec<Chain> {
    let create_witness_chain = |name, hook, program| Chain {
        name,
        hook: Some(hook),
        rules: vec![vec![match_program(program)]],
    };
    let departure_hook = (NF_INET_POST_ROUTING, FIRST_PRIORITY);
    let mut chains =
        vec![create_witness_chain("outbound_witness", departure_hook, programs.witness_output)];
    if fault.kind.takes(Direction::Inbound, fault.only) {
        chains.extend(INBOUND.build_chains(fault, Vec::new(), programs.gate_inbound));
        let hook = (NF_INET_LOCAL_IN, LAST_PRIORITY);
        chains.push(create_witness_chain("inbound_witness", hook, programs.witness_input));
    }
    if fault.kind.takes(Direction::Outbound, fault.only) {
        chains.extend(OUTBOUND.build_chains(fault, Vec::new(), programs.gate_outbound));
    } else if fault.kind == FaultKind::Rst {
        // Rejecting the SYN-ACK would reset the peer, and leave the target's connect to time out.
        chains.extend(OUTBOUND.build_chains(fault, match_initial_syn(), programs.gate_outbound));
    }
    chains
}

impl DirectionLayout {
    /// A `goto` does not return, so a packet meets the gate once however many peers match it.
    fn build_chains(
        &self,
        fault: &LinkFault,
        segment_match: Expressions,
        gate: BorrowedFd<'_>,
    ) -> [Chain; 2] {
        let protocol_matches = match fault.port {
            Some(port) => Vec::from(
                [End::Source, End::Destination]
                    .map(|end| [match_tcp(), match_port(end, port)].concat()),
            ),
            None if fault.is_tcp_only() => vec![match_tcp()],
            None => vec![Vec::new()],
        };
        let mut rules = Vec::new();
        for &peer in &fault.peers {
            // Inside a pod, ztunnel calls the application under the peer's address.
            let device_match =
                (!peer.addr().is_loopback()).then(|| match_non_loopback(self.device));
            rules.extend(protocol_matches.iter().map(|protocol_match| {
                vec![
                    match_address(self.peer_end, peer),
                    device_match.clone().unwrap_or_default(),
                    protocol_match.clone(),
                    segment_match.clone(),
                    go_to_chain(self.gate_chain),
                ]
            }));
        }
        let verdict = match fault.kind {
            FaultKind::Rst => reject_with_reset(),
            FaultKind::Blackhole => drop_packet(),
        };
        let gate_rule = vec![match_program(gate), count_packets(), verdict];
        [
            Chain { name: self.base_chain, hook: Some(self.hook), rules },
            Chain { name: self.gate_chain, hook: None, rules: vec![gate_rule] },
        ]
    }
}
