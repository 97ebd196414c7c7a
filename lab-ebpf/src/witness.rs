//! Independent counts of a fault's packets: at the devices, at the end of the input hook, and in
//! the postrouting hook. They select packets by their own copy of the peers, not by the rules.
//!
//! Two hooks see one packet at two instants, and an edge of the gate can fall between them. The
//! first hook leaves a note for the second, so that such a packet is counted on a line of its own.

use aya_ebpf::{
    EbpfContext,
    bindings::BPF_NOEXIST,
    macros::{map, socket_filter},
    maps::{Array, HashMap, LpmTrie, LruHashMap, PerCpuArray, lpm_trie::Key},
    programs::SkBuffContext,
};
use lab_common::{Address, Counter, Endpoint, Field, PeerKey, Tally, Watch};

use crate::{
    bystander,
    kernel::{Object, is_detailed, loaded, now},
    packet::Packet,
    report::add,
    scope,
};

#[map]
static TALLIES: HashMap<u64, Tally> = HashMap::with_max_entries(4096, 0);

/// 1 for a range of loopback addresses, else 0. A trie takes memory only for what it holds.
#[map]
static PEERS: LpmTrie<PeerKey, u8> = LpmTrie::with_max_entries(1 << 20, 0);

const NOTE_BITS: u32 = 12;

/// A packet's fingerprint in the upper half, and a [`Note`] in the lower.
#[map]
static NOTES: Array<u64> = Array::with_max_entries(1 << NOTE_BITS, 0);

/// The address of the last incoming `sk_buff` that the gate passed on this CPU, or 0. The input
/// hook finishes with one packet before the CPU takes the next.
#[map]
static PASSED_INBOUND: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// How many resets with each key the rules have made that no device has sent yet. One can wait
/// in a queue, or for a neighbour's address.
#[map]
static PENDING_RESETS: LruHashMap<ResetKey, [u64; 1]> = LruHashMap::with_max_entries(16384, 0);

/// Leaves out the source, which NAT may change.
#[repr(C)]
struct ResetKey {
    netns: [u32; 2],
    destination: Endpoint,
    sequence_numbers: [u32; 2],
}

impl ResetKey {
    #[inline(always)]
    fn new(netns: u64, destination: Endpoint, sequence_numbers: [u32; 2]) -> Self {
        Self { netns: [netns as u32, (netns >> 32) as u32], destination, sequence_numbers }
    }
}

#[derive(Clone, Copy)]
enum Note {
    ArrivedClosed = 1,
    ArrivedOpen,
    PassedOutbound,
}

#[inline(always)]
pub fn count(netns: u64, counter: Counter, amount: u64) {
    if let Some(tally) = TALLIES.get_ptr_mut(netns) {
        add(tally, counter as usize, amount);
    }
}

/// How many incoming packets have met the open gate so far.
#[inline(always)]
pub fn at_open_gate(netns: u64) -> u64 {
    // SAFETY: both counts are read at once, and an aligned load cannot tear.
    unsafe { TALLIES.get(netns) }.map_or(0, |tally| {
        tally[Counter::InboundPackets as usize].wrapping_add(tally[Counter::Spared as usize])
    })
}

#[inline(always)]
pub fn count_arrival(netns: u64, watch: &Watch, packet: &Packet, skb: Object, at: u64) {
    if !concerns(netns, watch, packet, skb, packet.source.address) {
        if wants_bystander(watch, skb, at) {
            bystander::count(netns, packet, packet.source.address);
        }
    } else if packet.is_whole_unicast() {
        let is_open = watch.is_open(at);
        count(netns, Counter::Arrived, is_open.into());
        leave(packet, if is_open { Note::ArrivedOpen } else { Note::ArrivedClosed });
    } else {
        count(netns, Counter::ArrivedUnpaired, watch.is_open(at).into());
    }
}

#[inline(always)]
pub fn count_straddling_arrival(netns: u64, packet: &Packet, is_open: bool) {
    // A note that stayed would be taken for that of the segment's retransmission.
    if take(packet, Note::ArrivedClosed) {
        count(netns, Counter::StraddledStart, is_open.into());
    } else if take(packet, Note::ArrivedOpen) {
        count(netns, Counter::StraddledEnd, (!is_open).into());
    }
}

#[inline(always)]
pub fn set_passed_inbound(skb_address: u64) {
    if let Some(passed) = PASSED_INBOUND.get_ptr_mut(0) {
        // SAFETY: the pointer is from a map lookup, and the value is this CPU's.
        unsafe { *passed = skb_address };
    }
}

#[inline(always)]
pub fn passed_outbound(packet: &Packet) {
    leave(packet, Note::PassedOutbound);
}

/// Records the reset that answers `hit`, if the fault sends one.
#[inline(always)]
pub fn expect_reset(netns: u64, watch: &Watch, hit: &Packet) {
    if watch.is_reset_fault == 0 {
        return;
    }
    let key = ResetKey::new(netns, hit.source, hit.get_reset_sequence_numbers());
    if PENDING_RESETS.insert(&key, [1], BPF_NOEXIST.into()).is_err()
        && let Some(pending) = PENDING_RESETS.get_ptr_mut(&key)
    {
        add(pending, 0, 1);
    }
}

/// Counts an outgoing packet if it is a reset that the fault made, and returns whether it is. One
/// on loopback is counted later, because the namespace's own rules may still drop it.
#[inline(always)]
pub fn count_forged_reset(netns: u64, watch: &Watch, packet: &Packet, skb: Object) -> bool {
    let Some(pending) = find_pending_reset(netns, watch, packet) else { return false };
    if !is_on_loopback(skb) {
        take_pending_reset(netns, pending, Counter::ResetsLeft);
    }
    true
}

#[inline(always)]
fn find_pending_reset(netns: u64, watch: &Watch, packet: &Packet) -> Option<*mut [u64; 1]> {
    if watch.is_reset_fault == 0 || !packet.is_reset() {
        return None;
    }
    let key = ResetKey::new(netns, packet.destination, packet.get_sequence_numbers());
    let pending = PENDING_RESETS.get_ptr_mut(&key)?;
    // SAFETY: the pointer is from a map lookup, and an aligned load cannot tear.
    (loaded(unsafe { &(*pending)[0] }) as i64 > 0).then_some(pending)
}

#[inline(always)]
fn take_pending_reset(netns: u64, pending: *mut [u64; 1], counter: Counter) {
    add(pending, 0, 1_u64.wrapping_neg());
    count(netns, counter, 1);
}

#[inline(always)]
pub fn count_outgoing_bystander(netns: u64, watch: &Watch, packet: &Packet, skb: Object, at: u64) {
    let peer = packet.destination.address;
    if wants_bystander(watch, skb, at) && !concerns(netns, watch, packet, skb, peer) {
        bystander::count(netns, packet, peer);
    }
}

#[socket_filter]
fn witness_input(ctx: SkBuffContext) -> i64 {
    count_delivery(Object(ctx.as_ptr() as u64));
    0
}

#[socket_filter]
fn witness_output(ctx: SkBuffContext) -> i64 {
    count_departure(Object(ctx.as_ptr() as u64));
    0
}

/// Counts the fault's own resets for local sockets, and a peer's packet that is about to be
/// delivered although the gate did not pass it.
#[inline(always)]
fn count_delivery(skb: Object) -> Option<()> {
    let has_passed = PASSED_INBOUND.get(0) == Some(&skb.0);
    set_passed_inbound(0);
    let netns = skb.follow(Field::SkbDevice)?.device_netns()?;
    let watch = scope::watched(netns)?;
    let packet = Packet::at_data(skb)?;
    if let Some(pending) = find_pending_reset(netns, &watch, &packet) {
        take_pending_reset(netns, pending, Counter::ResetsLocal);
    }
    let is_leak = !has_passed
        && watch.is_open(now())
        && concerns(netns, &watch, &packet, skb, packet.source.address);
    is_leak.then(|| count(netns, Counter::Delivered, 1))
}

/// Runs before any queue or segmentation, so that each packet is the one that the gate saw.
#[inline(always)]
fn count_departure(skb: Object) -> Option<()> {
    let netns = skb.follow(Field::SkbDevice)?.device_netns()?;
    let watch = scope::watched(netns)?;
    let (packet, at) = (Packet::at_data(skb)?, now());
    if skb.is_received() && concerns(netns, &watch, &packet, skb, packet.source.address) {
        count(netns, Counter::Forwarded, watch.is_open(at).into());
    }
    if !concerns(netns, &watch, &packet, skb, packet.destination.address) {
        return None;
    }
    let straddles = take(&packet, Note::PassedOutbound);
    watch.is_open(at).then(|| {
        count(netns, Counter::Departed, 1);
        count(netns, Counter::DepartedStraddling, straddles.into());
    })
}

#[inline(always)]
fn concerns(netns: u64, watch: &Watch, packet: &Packet, skb: Object, peer: Address) -> bool {
    watch.end != 0
        && (packet.is_tcp || watch.tcp_only == 0)
        && (watch.port == 0
            || watch.port == packet.source.port
            || watch.port == packet.destination.port)
        && (PEERS.get(Key::new(PeerKey::BITS, PeerKey::new(netns, peer))))
            .is_some_and(|&is_loopback| is_loopback != 0 || !is_on_loopback(skb))
}

#[inline(always)]
fn wants_bystander(watch: &Watch, skb: Object, at: u64) -> bool {
    is_detailed() && watch.is_open(at) && !is_on_loopback(skb)
}

/// Inside a pod, ztunnel calls the application under the peer's address. That crosses no link.
#[inline(always)]
fn is_on_loopback(skb: Object) -> bool {
    const LOOPBACK_INDEX: u32 = 1;
    skb.follow(Field::SkbDevice).and_then(|it| it.read(Field::DeviceIndex)) == Some(LOOPBACK_INDEX)
}

/// Where a packet's note goes, and how it reads.
#[inline(always)]
fn slot(packet: &Packet, note: Note) -> Option<(*mut u64, u64)> {
    let fingerprint = packet.fingerprint();
    let index = fingerprint.wrapping_mul(0x9e37_79b1) >> (32 - NOTE_BITS);
    Some((NOTES.get_ptr_mut(index)?, u64::from(fingerprint) << 32 | note as u64))
}

#[inline(always)]
fn leave(packet: &Packet, note: Note) {
    if let Some((slot, text)) = slot(packet, note) {
        // SAFETY: the pointer is from a map lookup, and one aligned store cannot tear.
        unsafe { slot.write_volatile(text) };
    }
}

#[inline(always)]
fn take(packet: &Packet, note: Note) -> bool {
    let Some((slot, text)) = slot(packet, note) else { return false };
    // SAFETY: as in `leave`.
    unsafe {
        let found = slot.read_volatile() == text;
        if found {
            slot.write_volatile(0);
        }
        found
    }
}
