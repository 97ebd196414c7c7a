//! Packets that the kernel drops.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use lab_common::{Field, Kind, Probe};

use crate::{
    kernel::{Object, config, now},
    packet::Packet,
    report::emit,
    scope,
};

#[raw_tracepoint]
fn discard(ctx: RawTracePointContext) -> i32 {
    let reason = ctx.arg::<u32>(2);
    // Much that is freed with no reason was not lost.
    if reason != config(|config| &config.unspecified_drop) {
        on_drop(Object(ctx.arg(0)), reason);
    }
    0
}

#[inline(always)]
fn on_drop(skb: Object, reason: u32) -> Option<()> {
    let netns = netns_of(skb)?;
    scope::watched(netns)?;
    let (packet, at) = (Packet::at_network_header(skb)?, now());
    let mut event = if skb.is_received() {
        packet.incoming(Kind::Dropped, at, netns)
    } else {
        packet.outgoing(Kind::Dropped, at, netns)
    };
    event.detail = reason;
    emit(Probe::Discard, &event);
    Some(())
}

/// A packet has no device before it is sent, nor once TCP has taken it.
#[inline(always)]
fn netns_of(skb: Object) -> Option<u64> {
    if let Some(device) = skb.follow(Field::SkbDevice) {
        return device.device_netns();
    }
    if let Some(netns) = skb.route_netns() {
        return Some(netns);
    }
    skb.follow(Field::SkbSocket)?.socket_netns()
}
