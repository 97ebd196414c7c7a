//! Packets at network devices: SYNs, resets, a mesh's pushes, and the backend that a node chose.
//!
//! These tracepoints cover a new pod's devices with nothing to attach. Once the agent attaches a
//! namespace, [`crate::tap`] takes over.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use lab_common::{Address, Endpoint, Field, Kind, Probe, RawEvent};

use crate::{
    kernel::{Object, now},
    packet::Packet,
    report::emit,
    scope,
};

/// The low bits of `sk_buff._nfct` hold the packet's relation to its entry.
const CONNTRACK_INFO: u64 = 7;

#[raw_tracepoint]
fn arrival(ctx: RawTracePointContext) -> i32 {
    on_arrival(Object(ctx.arg(0)));
    0
}

#[raw_tracepoint]
fn departure(ctx: RawTracePointContext) -> i32 {
    on_departure(Object(ctx.arg(0)));
    0
}

#[inline(always)]
fn on_arrival(skb: Object) -> Option<()> {
    let netns = skb.follow(Field::SkbDevice)?.device_netns()?;
    scope::watched(netns).filter(|watch| watch.has_tap == 0)?;
    report_arrival(&Packet::at_data(skb)?, now(), netns)
}

#[inline(always)]
fn on_departure(skb: Object) -> Option<()> {
    let netns = skb.follow(Field::SkbDevice)?.device_netns()?;
    if scope::is_node(netns) {
        return on_forwarding(skb, netns);
    }
    scope::watched(netns).filter(|watch| watch.has_tap == 0)?;
    report_departure(&Packet::at_network_header(skb)?, now(), netns)
}

#[inline(always)]
pub fn report_arrival(packet: &Packet, at: u64, netns: u64) -> Option<()> {
    let kind = if packet.is_reset() {
        Kind::ResetReceived
    } else if packet.is_xds(&packet.source) {
        Kind::XdsReceived
    } else {
        return None;
    };
    emit(Probe::Arrival, &packet.incoming(kind, at, netns));
    Some(())
}

#[inline(always)]
pub fn report_departure(packet: &Packet, at: u64, netns: u64) -> Option<()> {
    let kind = if packet.is_reset() {
        Kind::ResetSent
    } else if packet.is_opening() {
        Kind::SynSent
    } else if packet.is_xds(&packet.destination) {
        Kind::XdsSent
    } else {
        return None;
    };
    emit(Probe::Departure, &packet.outgoing(kind, at, netns));
    Some(())
}

/// A packet keeps its conntrack entry until it leaves the node's namespace, and the entry's two
/// tuples hold the address that was called and the one that will answer.
#[inline(always)]
fn on_forwarding(skb: Object, netns: u64) -> Option<()> {
    let packet = Packet::at_network_header(skb).filter(Packet::is_opening)?;
    let entry = skb.follow_tagged(Field::SkbConntrack, CONNTRACK_INFO)?;
    let v4 = packet.is_ipv4;
    let mut event = RawEvent::new(Kind::Routed, now(), netns);
    event.local = tuple_end(entry, v4, Field::ConnClient, Field::ConnClientPort)?;
    event.remote = tuple_end(entry, v4, Field::ConnService, Field::ConnServicePort)?;
    event.backend = tuple_end(entry, v4, Field::ConnBackend, Field::ConnBackendPort)?;
    if event.backend != event.remote {
        emit(Probe::Departure, &event);
    }
    Some(())
}

#[inline(always)]
fn tuple_end(entry: Object, is_ipv4: bool, address: Field, port: Field) -> Option<Endpoint> {
    let address = if is_ipv4 { Address::v4(entry.read(address)?) } else { entry.read(address)? };
    Some(Endpoint { address, port: entry.port(port)? })
}
