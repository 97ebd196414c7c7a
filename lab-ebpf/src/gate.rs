//! The time gate: the last match of a fault's rules, true only inside [start, end).
//!
//! Every namespace reads the same clock, so all switch at one instant, and a fault ends on time
//! whether or not anything is left to end it.

use aya_ebpf::{EbpfContext, macros::socket_filter, programs::SkBuffContext};
use lab_common::{Counter, Field, Kind, Probe};

use crate::{
    kernel::{Object, now},
    packet::Packet,
    report::emit,
    scope,
    witness::{self, count},
};

#[socket_filter]
fn gate_inbound(ctx: SkBuffContext) -> i64 {
    inbound(Object(ctx.as_ptr() as u64), ctx.len()).is_some().into()
}

#[socket_filter]
fn gate_outbound(ctx: SkBuffContext) -> i64 {
    outbound(Object(ctx.as_ptr() as u64), ctx.len()).is_some().into()
}

#[inline(always)]
fn inbound(skb: Object, length: u32) -> Option<()> {
    let netns = skb.follow(Field::SkbDevice)?.device_netns()?;
    let watch = scope::watched(netns)?;
    let (packet, at) = (Packet::at_data(skb)?, now());
    let is_open = watch.is_open(at);
    if is_open && (!packet.is_whole_unicast() || packet.is_reassembled(skb)) {
        count(netns, Counter::Unpaired, 1);
    } else {
        witness::count_straddling_arrival(netns, &packet, is_open);
    }
    let is_hit = if !is_open {
        false
    } else if watch.is_reset_fault != 0 && packet.is_reset() {
        // It may be the answer of this very fault, on loopback or from another target.
        count(netns, Counter::ResetsPassed, 1);
        false
    } else if watch.spare != 0 && watch.spares(witness::at_open_gate(netns)) {
        count(netns, Counter::Spared, 1);
        false
    } else {
        true
    };
    witness::set_passed_inbound(if is_hit { 0 } else { skb.0 });
    if !is_hit {
        return None;
    }
    count(netns, Counter::InboundPackets, 1);
    count(netns, Counter::InboundBytes, length.into());
    witness::expect_reset(netns, &watch, &packet);
    emit(Probe::GateInbound, &packet.incoming(Kind::HitInbound, at, netns));
    Some(())
}

#[inline(always)]
fn outbound(skb: Object, length: u32) -> Option<()> {
    // In OUTPUT a packet has a route, but no device yet.
    let netns = skb.route_netns()?;
    let watch = scope::watched(netns)?;
    let (packet, at) = (Packet::at_data(skb)?, now());
    if !watch.is_open(at) {
        witness::passed_outbound(&packet);
        return None;
    }
    count(netns, Counter::OutboundPackets, 1);
    count(netns, Counter::OutboundBytes, length.into());
    witness::expect_reset(netns, &watch, &packet);
    emit(Probe::GateOutbound, &packet.outgoing(Kind::HitOutbound, at, netns));
    Some(())
}
