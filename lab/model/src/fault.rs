//! Link faults, and the three independent counts that show what one did.

use std::{net::IpAddr, ops};

pub use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{Instant, Period, Source, Stamp};

/// What a link fault does to the packets of its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// Answers each incoming TCP segment other than a reset, and each outgoing SYN, with a reset.
    Rst,
    /// Drops packets: all of them and both ways, unless the [`LinkFault`] narrows that.
    Blackhole,
}

/// A link fault in one namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkFault {
    /// What it does.
    pub kind: FaultKind,
    /// Whose packets it matches.
    pub peers: Vec<IpNet>,
    /// If given, only their TCP segments from or to this port.
    pub port: Option<u16>,
    /// If given, a black hole takes only the packets that go this way.
    pub only: Option<Direction>,
    /// If given, only a share of the incoming packets is hit.
    pub loss: Option<Loss>,
    /// If given, the gate opens and closes by turns between its start and its end.
    pub flap: Option<Flap>,
}

impl LinkFault {
    /// A steady fault on all that it can take of these addresses or ranges.
    pub fn new(kind: FaultKind, peers: impl IntoIterator<Item = impl Into<IpNet>>) -> Self {
        let peers = peers.into_iter().map(Into::into).collect();
        Self { kind, peers, port: None, only: None, loss: None, flap: None }
    }

    /// Whether it leaves other protocols alone.
    pub fn is_tcp_only(&self) -> bool {
        self.kind == FaultKind::Rst || self.port.is_some()
    }
}

impl FaultKind {
    /// Whether it is aimed at all packets that go `way`, when narrowed to `only`.
    pub fn takes(self, way: Direction, only: Option<Direction>) -> bool {
        match self {
            Self::Rst => way == Direction::Inbound,
            Self::Blackhole => only.is_none_or(|only| only == way),
        }
    }
}

/// Which packets are lost. Each has a draw of its own, from the seed and its place in the order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// The chance for each, from 0 to 1.
    pub share: f64,
    /// Chooses the draws.
    pub seed: u32,
}

/// The rhythm of a gate that flaps. It begins open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flap {
    /// How long it is open each time.
    pub open: Period,
    /// How long it is closed in between.
    pub closed: Period,
}

/// The way a packet travels, seen from the namespace that has the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// From a peer.
    Inbound,
    /// To a peer.
    Outbound,
}

/// The time in which a fault's rules match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    /// The first instant inside.
    pub start: Instant,
    /// The first instant outside again.
    pub end: Instant,
}

impl Gate {
    /// The same time, for comparing with other stamps.
    pub fn stamp(self) -> Stamp {
        Stamp::between(self.start, self.end, Source::Kernel)
    }
}

/// The kernel interface that holds a fault's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TablesBackend {
    /// nf_tables.
    Nft,
    /// x_tables, only in records of version 0.1.0.
    Legacy,
}

/// An amount of traffic. A packet is one socket buffer, which may hold many segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Socket buffers.
    pub packets: u64,
    /// Their length from the IP header on.
    pub bytes: u64,
}

impl ops::Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            packets: self.packets.saturating_add(other.packets),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

/// Traffic in each direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BothWays {
    /// From the peers.
    pub inbound: Traffic,
    /// To the peers.
    pub outbound: Traffic,
}

impl BothWays {
    /// The sum of both directions.
    pub fn total(self) -> Traffic {
        self.inbound + self.outbound
    }
}

/// Packets of the peers, counted on other hooks than the rules'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// Came in at a device while the gate was open, as unicast and not in fragments.
    pub arrived: u64,
    /// Came in at a device while the gate was open, as multicast or as a first fragment.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub arrived_unpaired: u64,
    /// Came from a peer, and were forwarded while the gate was open.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub forwarded: u64,
    /// Came in just before the start, and reached the gate after it.
    pub straddled_start: u64,
    /// Came in just before the end, and reached the gate after it.
    pub straddled_end: u64,
    /// Reached the open gate as multicast or in fragments, and so match no one packet at a device.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unpaired: u64,
    /// Reached the end of the input hook while the gate was open, although it had not passed them.
    /// Records of version 0.1.0 have `discarded` instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivered: Option<u64>,
    /// Came in and were freed by netfilter, never delivered.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub discarded: u64,
    /// Reached the open gate, which let them pass as a [`Loss`]'s draw said.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub spared: u64,
    /// How often the kernel skipped the probe that counts `discarded`, for any packet at all.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub discard_probe_misses: u64,
    /// Were resets, and were dropped without an answer. Only in records of version 0.1.0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub resets_unanswered: u64,
    /// Were resets, which the open gate of a reset fault passes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub resets_passed: u64,
    /// Resets that the rules made and that left by a device.
    pub resets_left: u64,
    /// Resets that the rules made for a socket of the same namespace, and that passed its input hook.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub resets_local: u64,
    /// Were sent on while the gate was open.
    pub departed: u64,
    /// Of those, the ones that had passed the gate just before the start.
    pub departed_straddling: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// TCP or UDP packets that crossed a link while the gate was open, and that the fault is not for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bystander {
    /// The other end.
    pub address: IpAddr,
    /// Whether that is one of the fault's peers.
    pub is_peer: bool,
    /// The lower of the two ports, which is mostly the server's.
    pub port: u16,
    /// TCP, or else UDP.
    pub is_tcp: bool,
    /// How many, in both directions.
    pub packets: u64,
}

/// One table's rules with their counters, as `iptables-save -c` printed them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDump {
    /// The program that printed them.
    pub program: String,
    /// What it printed.
    pub text: String,
}

/// What one namespace counted for one fault, read after the gate had closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The fault.
    pub kind: FaultKind,
    /// The one way that it was narrowed to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Direction>,
    /// Where its rules went.
    pub backend: TablesBackend,
    /// The counters of its rules.
    pub tables: BothWays,
    /// What the gate let those rules match.
    pub gate: BothWays,
    /// What other hooks saw.
    pub witness: Witness,
    /// Rules of others that packets meet before the fault's own.
    pub rules_ahead: Vec<String>,
    /// NAT rules in the namespace that have changed an address or port before the fault's saw it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewrites: Vec<String>,
    /// The largest other traffic while the gate was open, if the agent counts that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bystanders: Vec<Bystander>,
    /// The namespace's iptables rules, as evidence.
    pub dumps: Vec<TableDump>,
}
