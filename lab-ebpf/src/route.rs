//! IPv4 connects that an `unreachable`, `prohibit` or `blackhole` route rejects. They change no
//! socket's state, and the kernel has no counter for them.

use aya_ebpf::{macros::raw_tracepoint, programs::RawTracePointContext};
use lab_common::{Address, Field, Kind, Probe, RawEvent};

use crate::{
    kernel::{Object, now},
    packet::TCP,
    report::emit,
    scope,
};

/// One table has no matching route. If none has, the kernel counts `IpOutNoRoutes`.
const EAGAIN: i32 = 11;

#[raw_tracepoint]
fn route_lookup(ctx: RawTracePointContext) -> i32 {
    let result: i32 = ctx.arg(3);
    if result < 0 && result != -EAGAIN {
        on_rejected_lookup(Object(ctx.arg(1)), result.unsigned_abs());
    }
    0
}

#[inline(always)]
fn on_rejected_lookup(query: Object, errno: u32) -> Option<()> {
    // Only `connect` looks a TCP route up before a source port is chosen, in the calling task.
    if query.read::<u8>(Field::RouteQueryProtocol)? != TCP
        || query.port(Field::RouteQuerySourcePort)? != 0
    {
        return None;
    }
    let netns = Object::current_task().task_net()?.read(Field::NetCookie)?;
    scope::watched(netns)?;
    let mut event = RawEvent::new(Kind::ConnectFailed, now(), netns);
    event.detail = errno;
    event.local.address = Address::v4(0);
    event.remote.address = Address::v4(query.read(Field::RouteQueryDestination)?);
    event.remote.port = query.port(Field::RouteQueryDestinationPort)?;
    emit(Probe::RouteLookup, &event);
    Some(())
}
