//! Retransmitted segments, counted as the kernel counts `TcpRetransSegs`.

use aya_ebpf::{
    bindings::{BPF_TCP_CLOSE, BPF_TCP_SYN_RECV},
    macros::{map, raw_tracepoint},
    maps::LruHashMap,
    programs::RawTracePointContext,
};
use lab_common::{Field, Kind, Probe};

use crate::{
    kernel::{Object, config, is_detailed},
    report::emit,
    scope, socket,
};

/// By socket address, the value of `tcp_sock.total_retrans` up to which segments were reported.
/// That counter rises with `TcpRetransSegs`, so the socket's next event makes up for a skipped one.
#[map]
static REPORTED_SEGMENTS: LruHashMap<u64, u32> = LruHashMap::with_max_entries(65536, 0);

#[raw_tracepoint]
fn retransmit(ctx: RawTracePointContext) -> i32 {
    let has_failed = config(|config| &config.has_retransmit_error) != 0 && ctx.arg::<i32>(2) != 0;
    on_retransmit(Object(ctx.arg(0)), Object(ctx.arg(1)), has_failed);
    0
}

#[raw_tracepoint]
fn retransmit_synack(ctx: RawTracePointContext) -> i32 {
    on_synack(Object(ctx.arg(0)), Object(ctx.arg(1)));
    0
}

#[inline(always)]
fn on_retransmit(socket: Object, skb: Object, has_failed: bool) -> Option<()> {
    let netns = socket.socket_netns()?;
    scope::watched(netns)?;
    // A socket that is older than the probe has no entry before its first retransmission.
    let unreported = if is_detailed() { take_unreported_segments(socket) } else { None };
    let segment_count = match unreported {
        Some(count) => count,
        None if has_failed => 0,
        None => skb.member(Field::SkbControlBlock).read::<u16>(Field::ControlBlockSegments)?.into(),
    };
    report_segments(socket, netns, segment_count)
}

#[inline(always)]
pub fn on_state_change(socket: Object, netns: u64, old_state: u32, new_state: u32) {
    let unreported = take_unreported_segments(socket);
    // A new socket may have a former one's address, and inherits its SYN-ACK retransmissions.
    if old_state != BPF_TCP_CLOSE && old_state != BPF_TCP_SYN_RECV {
        report_segments(socket, netns, unreported.unwrap_or(0));
    }
    if new_state == BPF_TCP_CLOSE {
        let _ = REPORTED_SEGMENTS.remove(socket.0);
    }
}

/// Returns `None` for a socket without an entry, and gives it one. TCP holds the socket's lock.
#[inline(always)]
fn take_unreported_segments(socket: Object) -> Option<u32> {
    let total: u32 = socket.read(Field::SockRetransmittedSegments)?;
    let Some(reported) = REPORTED_SEGMENTS.get_ptr_mut(socket.0) else {
        let _ = REPORTED_SEGMENTS.insert(socket.0, total, 0);
        return None;
    };
    // SAFETY: the pointer is from a map lookup.
    Some(total.saturating_sub(unsafe { reported.replace(total) }))
}

#[inline(always)]
fn report_segments(socket: Object, netns: u64, segment_count: u32) -> Option<()> {
    if segment_count > 0 {
        let mut event = socket::create_event(Kind::Retransmitted, socket, netns)?;
        event.detail = segment_count;
        emit(Probe::Retransmit, &event);
    }
    Some(())
}

#[inline(always)]
fn on_synack(listener: Object, request: Object) -> Option<()> {
    let netns = listener.socket_netns()?;
    scope::watched(netns)?;
    let kind = Kind::SynAckRetransmitted;
    let mut event =
        socket::create_event_without_local_port(kind, request, netns, Field::RequestLocal4)?;
    event.local.port = request.read::<u16>(Field::RequestLocalPort)?.into();
    emit(Probe::RetransmitSynAck, &event);
    Some(())
}
