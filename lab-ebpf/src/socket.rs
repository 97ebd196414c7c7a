//! The life of TCP sockets: listeners, connects and closes.

use aya_ebpf::{
    bindings::{
        BPF_TCP_CLOSE, BPF_TCP_ESTABLISHED, BPF_TCP_LISTEN, BPF_TCP_SYN_RECV, BPF_TCP_SYN_SENT,
    },
    macros::raw_tracepoint,
    programs::RawTracePointContext,
};
use aya_log_ebpf::debug;
use lab_common::{Address, Field, Kind, Probe, RawEvent};

use crate::{
    kernel::{Object, is_detailed, now},
    packet::TCP,
    report::emit,
    retransmit, scope,
};

const AF_INET: u16 = 2;

#[raw_tracepoint]
fn socket_state(ctx: RawTracePointContext) -> i32 {
    on_state(&ctx);
    0
}

#[inline(always)]
fn on_state(ctx: &RawTracePointContext) -> Option<()> {
    let socket = Object(ctx.arg(0));
    let (old, new): (u32, u32) = (ctx.arg(1), ctx.arg(2));
    let kind = match (old, new) {
        (BPF_TCP_CLOSE, BPF_TCP_LISTEN) => Some(Kind::Listening),
        // The port is not chosen yet. The SYN is reported as it leaves.
        (BPF_TCP_CLOSE, BPF_TCP_SYN_SENT) => None,
        (BPF_TCP_LISTEN, BPF_TCP_CLOSE) => Some(Kind::ListenerClosed),
        (BPF_TCP_SYN_SENT, BPF_TCP_ESTABLISHED) => Some(Kind::Connected),
        (BPF_TCP_SYN_SENT, BPF_TCP_CLOSE) => Some(Kind::ConnectFailed),
        (BPF_TCP_SYN_RECV, BPF_TCP_ESTABLISHED) if is_detailed() => Some(Kind::Accepted),
        (BPF_TCP_ESTABLISHED, _) => Some(Kind::Closed),
        (_, BPF_TCP_CLOSE) if is_detailed() => None,
        _ => return None,
    };
    let netns = socket.socket_netns()?;
    if scope::watched(netns).is_none() {
        // Only a socket's first step is sure to run in the task that owns it.
        if old != BPF_TCP_CLOSE || !scope::adopt(netns) {
            return None;
        }
        debug!(ctx, "probing the new network namespace {}", netns);
    }
    if socket.read::<u16>(Field::SockProtocol)? != u16::from(TCP) {
        return None;
    }
    if is_detailed() {
        retransmit::on_state_change(socket, netns, old, new);
    }
    let mut event = create_event(kind?, socket, netns)?;
    if old == BPF_TCP_LISTEN || new == BPF_TCP_LISTEN {
        event.detail = socket.read_bit(Field::SockIsIpv6Only)?.into();
        event.values = [socket.0, socket.read(Field::SockCookie)?];
    } else {
        event.detail = socket.read(Field::SockError)?;
    }
    emit(Probe::SocketState, &event);
    Some(())
}

#[inline(always)]
pub fn create_event(kind: Kind, socket: Object, netns: u64) -> Option<RawEvent> {
    let mut event = create_event_without_local_port(kind, socket, netns, Field::SockLocal4)?;
    event.local.port = socket.port(Field::SockLocalPort)?;
    Some(event)
}

/// Reads only `local_ipv4` and the `sock_common`, which a `request_sock` begins with too.
#[inline(always)]
pub fn create_event_without_local_port(
    kind: Kind,
    socket: Object,
    netns: u64,
    local_ipv4: Field,
) -> Option<RawEvent> {
    let mut event = RawEvent::new(kind, now(), netns);
    if socket.read::<u16>(Field::SockFamily)? == AF_INET {
        event.local.address = Address::v4(socket.read(local_ipv4)?);
        event.remote.address = Address::v4(socket.read(Field::SockRemote4)?);
    } else {
        event.local.address = socket.read(Field::SockLocal6)?;
        event.remote.address = socket.read(Field::SockRemote6)?;
    }
    event.remote.port = socket.port(Field::SockRemotePort)?;
    Some(event)
}
