//! From the ring's bytes to the model's events.

use lab_common::{Kind, RawEvent};
use lab_model::{
    Instant, NetnsId, Pid, Source, Stamp,
    event::{Body, Event, Flow, PodEvent, Route, Segment},
    fault::Direction,
};

use super::layout::DropReasons;
use crate::listeners::{Listener, ListenerChange};

/// Something that a program saw.
pub(crate) enum Sighting {
    Pod(Event),
    Listener(ListenerChange),
    Routed(Stamp, Route),
    Flip(Flip),
}

/// What the kernel saw of one commit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flip {
    pub(crate) generation: u32,
    /// The bounds of the last flip that the committing CPU had noticed.
    pub(crate) bounds: [Instant; 2],
    /// When the commit was announced, which is after its flip and before the next.
    pub(crate) announced: Instant,
}

pub(super) fn decode(bytes: &[u8], reasons: &DropReasons) -> Sighting {
    let raw: RawEvent = bytemuck::checked::pod_read_unaligned(bytes);
    let stamp = Stamp::at(Instant(raw.at), Source::Kernel);
    let flow = Flow { local: raw.local.into(), remote: raw.remote.into() };
    let [first, second] = raw.values;
    let segment = Segment { flow, seq: first as u32, ack: second as u32, flags: raw.detail as u8 };
    let what = match raw.kind {
        Kind::Listening | Kind::ListenerClosed => {
            let (address, is_ipv6_only) = (flow.local, raw.detail != 0);
            return Sighting::Listener(ListenerChange {
                netns: NetnsId(raw.netns),
                at: stamp.latest,
                listener: Listener { address, is_ipv6_only, pointer: first, cookie: second },
                is_open: raw.kind == Kind::Listening,
            });
        }
        Kind::SynSent => PodEvent::SynSent(flow),
        Kind::Connected => PodEvent::Connected(flow),
        Kind::ConnectFailed => PodEvent::ConnectFailed { flow, errno: raw.detail },
        Kind::Accepted => PodEvent::Accepted(flow),
        Kind::Dropped => PodEvent::Dropped { flow, reason: reasons.name(raw.detail) },
        Kind::Closed => PodEvent::Closed(flow),
        Kind::Retransmitted => PodEvent::Retransmitted { flow, segments: raw.detail },
        Kind::SynAckRetransmitted => PodEvent::SynAckRetransmitted(flow),
        Kind::ResetSent => PodEvent::ResetSent(segment),
        Kind::ResetForged => PodEvent::ResetForged(segment),
        Kind::ResetReceived => PodEvent::ResetReceived(segment),
        Kind::HitInbound => PodEvent::Hit { direction: Direction::Inbound, segment },
        Kind::HitOutbound => PodEvent::Hit { direction: Direction::Outbound, segment },
        Kind::XdsReceived => PodEvent::Xds(Direction::Inbound),
        Kind::XdsSent => PodEvent::Xds(Direction::Outbound),
        Kind::Signalled => PodEvent::Signalled { pid: Pid(raw.detail), signal: first as u8 },
        Kind::Exited => PodEvent::Exited { pid: Pid(raw.detail), status: first as u32 },
        Kind::Routed => {
            let route =
                Route { client: flow.local, service: flow.remote, backend: raw.backend.into() };
            return Sighting::Routed(stamp, route);
        }
        Kind::Committed => {
            let bounds = raw.values.map(Instant);
            return Sighting::Flip(Flip {
                generation: raw.detail,
                bounds,
                announced: stamp.latest,
            });
        }
    };
    Sighting::Pod(Event { stamp, body: Body::Pod { netns: NetnsId(raw.netns), what } })
}
