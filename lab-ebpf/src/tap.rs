//! Packets at the devices of an attached namespace, through the filter of a packet socket.
//!
//! A kernel may skip a tracepoint's program without counting a miss. It never skips a socket
//! filter, so the ledger's device counts are taken here.

use aya_ebpf::{EbpfContext, macros::socket_filter, programs::SkBuffContext};
use lab_common::{Field, Kind, Probe};

use crate::{
    device,
    kernel::{Object, now},
    packet::Packet,
    report::emit,
    scope, witness,
};

const PACKET_OTHERHOST: u32 = 3;
const PACKET_OUTGOING: u32 = 4;
const VLAN_ID_MASK: u32 = 0xfff;
const SOURCE_MAC_OFFSET: u64 = 6;

/// Returns 0, so that no packet is queued on the socket.
#[socket_filter]
fn tap(ctx: SkBuffContext) -> i64 {
    // SAFETY: the verifier checks each access to the context.
    let (packet_type, has_vlan_tag) = unsafe {
        let skb = &*ctx.skb.skb;
        (skb.pkt_type, skb.vlan_present != 0 && skb.vlan_tci & VLAN_ID_MASK != 0)
    };
    // Such frames belong to a macvlan or VLAN device, where they are seen again, or to another host.
    if packet_type != PACKET_OTHERHOST && !has_vlan_tag {
        on_frame(Object(ctx.as_ptr() as u64), packet_type == PACKET_OUTGOING);
    }
    0
}

#[inline(always)]
fn on_frame(skb: Object, is_outgoing: bool) -> Option<()> {
    let device = skb.follow(Field::SkbDevice)?;
    let netns = device.device_netns()?;
    let watch = scope::watched(netns).filter(|watch| watch.has_tap != 0)?;
    let (packet, at) = (Packet::at_network_header(skb)?, now());
    // On any device, because with `br_netfilter` the kernel sends such a reset straight to a port.
    if is_outgoing && witness::count_forged_reset(netns, &watch, &packet, skb) {
        emit(Probe::Departure, &packet.outgoing(Kind::ResetForged, at, netns));
        return Some(());
    }
    if has_master(device)? || is_outgoing && is_sent_by_macvlan(skb, device) == Some(true) {
        return None;
    }
    if is_outgoing {
        witness::count_outgoing_bystander(netns, &watch, &packet, skb, at);
        device::report_departure(&packet, at, netns)
    } else {
        witness::count_arrival(netns, &watch, &packet, skb, at);
        device::report_arrival(&packet, at, netns)
    }
}

/// The port of a bridge, bond or VRF, whose frames are also seen at the master. The kernel keeps
/// the master first in the list of upper devices.
#[inline(always)]
fn has_master(device: Object) -> Option<bool> {
    let list_head = device.member(Field::DeviceUpperList);
    let first_entry = Object(list_head.load()?);
    if first_entry.0 == list_head.0 {
        return Some(false);
    }
    Some(first_entry.to_container(Field::AdjacentList).read::<u8>(Field::AdjacentIsMaster)? != 0)
}

/// A macvlan's lower device has a receive handler, and sends its frames under another address.
#[inline(always)]
fn is_sent_by_macvlan(skb: Object, device: Object) -> Option<bool> {
    device.follow(Field::DeviceReceiveHandler)?;
    let offset: u16 = skb.read(Field::SkbMacHeader)?;
    let source = skb.follow(Field::SkbHead)?.plus(u64::from(offset) + SOURCE_MAC_OFFSET);
    let difference = source.load::<u64>()? ^ device.follow(Field::DeviceAddress)?.load::<u64>()?;
    Some(u64::from_be(difference) >> 16 != 0)
}
