//! What the agent and the programs keep in maps.

use bytemuck::{Pod, Zeroable};

use crate::{Address, Endpoint};

/// Facts that are fixed when the programs load.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    /// The cookie of the agent's own network namespace if that is a node's, else 0.
    pub node_netns: u64,
    /// The inode of the agent's pid namespace.
    pub pid_namespace: u32,
    /// 1 if `tcp_retransmit_skb` has an `err` argument and fires for failed attempts (Linux 6.17).
    pub has_retransmit_error: u32,
    /// The size of one entry of `pid.numbers`.
    pub pid_number_size: u32,
    /// 1 if the namespaces that the node's processes use are probed without being attached.
    pub adopt: u32,
    /// 1 if accepted connections and drops are reported, and a fault's bystanders are counted.
    pub detailed: u32,
    /// This kernel's number for `SKB_DROP_REASON_NOT_SPECIFIED`.
    pub unspecified_drop: u32,
}

/// A probed pod's namespace, and the gate of its fault. With no gate set, `end` is 0.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Watch {
    /// The first instant at which the rules match.
    pub start: u64,
    /// The first instant at which they no longer do.
    pub end: u64,
    /// Unless 0, the gate opens anew after each such time.
    pub period: u64,
    /// How long it stays open in each period.
    pub open_for: u64,
    /// The share of the packets at the open gate that pass, in units of 2^-32.
    pub spare: u32,
    /// Chooses which.
    pub seed: u32,
    /// 1 if the fault concerns TCP alone.
    pub tcp_only: u32,
    /// Unless 0, the fault concerns only segments from or to this port.
    pub port: u32,
    /// 1 if the fault answers with resets, and therefore lets resets pass.
    pub is_reset_fault: u32,
    /// 1 if a packet socket observes the namespace's devices, so the tracepoints must not.
    pub has_tap: u32,
}

impl Watch {
    /// Whether the gate is open at `now`.
    #[inline(always)]
    pub fn is_open(&self, now: u64) -> bool {
        self.start <= now
            && now < self.end
            && (now - self.start).checked_rem(self.period).is_none_or(|phase| phase < self.open_for)
    }

    /// Whether the packet that is number `index` at the open gate passes. The draw is SplitMix64.
    #[inline(always)]
    pub fn spares(&self, index: u64) -> bool {
        let state = (u64::from(self.seed) << 32).wrapping_add(index).wrapping_add(1);
        let mut draw = state.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        draw = (draw ^ draw >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        draw = (draw ^ draw >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        draw >> 32 < u64::from(self.spare)
    }
}

/// A peer of the fault in one namespace. A range of peers is a prefix of this.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PeerKey {
    /// The namespace's cookie, in halves, since a trie's key is aligned to four bytes.
    netns: [u32; 2],
    /// Keeps `::/0` from holding the mapped addresses.
    is_v4: u32,
    address: Address,
}

impl PeerKey {
    /// The length of a prefix that is one address.
    pub const BITS: u32 = size_of::<Self>() as u32 * 8;

    /// The key of `address` in the namespace with this cookie.
    #[inline(always)]
    pub fn new(netns: u64, address: Address) -> Self {
        let netns = [netns as u32, (netns >> 32) as u32];
        Self { netns, is_v4: address.is_v4().into(), address }
    }
}

/// Traffic that crossed a namespace's links while its gate was open, and that the fault is not for.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct BystanderKey {
    /// The namespace's cookie.
    pub netns: u64,
    /// The other end's address, and the lower of the two ports, which is mostly the server's.
    pub remote: Endpoint,
    /// 1 for TCP, 0 for UDP.
    pub is_tcp: u32,
}

/// One of a fault's counts. The model's `Tally` and `Witness` say what each means.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "documented once, in the model")]
pub enum Counter {
    InboundPackets,
    InboundBytes,
    OutboundPackets,
    OutboundBytes,
    Arrived,
    StraddledStart,
    StraddledEnd,
    ArrivedUnpaired,
    Unpaired,
    Forwarded,
    Delivered,
    Spared,
    ResetsPassed,
    ResetsLeft,
    ResetsLocal,
    Departed,
    DepartedStraddling,
}

/// A fault's counts in one namespace, indexed by [`Counter`].
pub type Tally = [u64; Counter::DepartedStraddling as usize + 1];

/// A program that reports events, and its index in the table of [`ProbeCounters`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// A TCP socket changes state.
    SocketState,
    /// TCP sends a segment again.
    Retransmit,
    /// A listener sends a SYN-ACK again.
    RetransmitSynAck,
    /// An IPv4 route is looked up.
    RouteLookup,
    /// A packet comes in at a device.
    Arrival,
    /// A packet is handed to a device.
    Departure,
    /// A packet is dropped.
    Discard,
    /// A signal is generated.
    Signal,
    /// A thread exits.
    Exit,
    /// A packet reaches a fault's rule for incoming packets.
    GateInbound,
    /// A packet reaches a fault's rule for outgoing packets.
    GateOutbound,
    /// nf_tables announces a new generation.
    Commit,
}

impl Probe {
    /// Each probe with its program's name and, if it has one, its raw tracepoint.
    pub const ALL: [(Self, &str, Option<&str>); 12] = [
        (Self::SocketState, "socket_state", Some("inet_sock_set_state")),
        (Self::Retransmit, "retransmit", Some("tcp_retransmit_skb")),
        (Self::RetransmitSynAck, "retransmit_synack", Some("tcp_retransmit_synack")),
        (Self::RouteLookup, "route_lookup", Some("fib_table_lookup")),
        (Self::Arrival, "arrival", Some("netif_receive_skb")),
        (Self::Departure, "departure", Some("net_dev_queue")),
        (Self::Discard, "discard", Some("kfree_skb")),
        (Self::Signal, "signal", Some("signal_generate")),
        (Self::Exit, "process_exit", Some("sched_process_exit")),
        (Self::GateInbound, "gate_inbound", None),
        (Self::GateOutbound, "gate_outbound", None),
        (Self::Commit, "commit", None),
    ];

    /// The name of its program.
    pub const fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// How many events a probe saw, and for how many of them the ring had no room.
pub type ProbeCounters = [u64; 2];
