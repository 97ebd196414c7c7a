//! The traffic that a fault is not for. If the fault hits nothing, this shows what it missed.

use aya_ebpf::{bindings::BPF_NOEXIST, macros::map, maps::LruHashMap};
use lab_common::{Address, BystanderKey, Endpoint};

use crate::{packet::Packet, report::add};

#[map]
static BYSTANDERS: LruHashMap<BystanderKey, [u64; 1]> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
pub fn count(netns: u64, packet: &Packet, address: Address) {
    let port = packet.source.port.min(packet.destination.port);
    // What has no ports is mostly neighbour discovery.
    if port == 0 {
        return;
    }
    let key =
        BystanderKey { netns, remote: Endpoint { address, port }, is_tcp: packet.is_tcp.into() };
    match BYSTANDERS.get_ptr_mut(key) {
        Some(packets) => add(packets, 0, 1),
        // A race loses one packet of a count that only hints.
        None => _ = BYSTANDERS.insert(key, [1], BPF_NOEXIST.into()),
    }
}
