//! Failures that a retry hid: the request succeeded, but late.

use lab_model::{Order, PodName, Stamp};

use super::{Backend, Cause, connect, fault, is_cut_off, mesh};
use crate::{
    Timeline,
    timeline::{Call, Sight},
};

/// The try that got a request through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry<'a> {
    /// The client's TCP sent its SYN again.
    Syn(Stamp),
    /// This pod's TCP sent a segment again, after the fault had taken one.
    Segment(Stamp, &'a PodName),
    /// The client sent the request again, after the fault had taken a packet of its first attempt.
    Resend(Stamp),
    /// The client's sidecar made this many attempts.
    Sidecar(Stamp, u32),
}

/// The last retry that a successful request waited for.
pub(super) fn retry<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Option<Retry<'a>> {
    if let Some((&stamp, line)) = call.proxied.filter(|(_, line)| line.attempts > 1) {
        return Some(Retry::Sidecar(stamp, line.attempts));
    }
    if call.syn_resent && !call.kept {
        // A SYN after the handshake is of another connection from that port, such as a sidecar's.
        let handshake = timeline.sightings(call).take_while(|it| it.1 != Sight::Connected);
        let resent = handshake.filter(|it| it.1 == Sight::Syn).skip(1).last().map(|it| it.0);
        if let Some(resent) = resent.filter(|it| it.order(&call.stamp) != Order::Before) {
            return Some(Retry::Syn(resent));
        }
    }
    // TCP also sends segments again that were only slow, and no request waits for those.
    // In a mesh, a hit is known to be this request's only by its backend.
    let (hit, _) = call.hit.filter(|_| timeline.mesh.is_none() || call.route.is_some())?;
    if let Some(resent) = call.get_resend_time().filter(|it| hit.order(it) == Order::Before) {
        return Some(Retry::Resend(resent));
    }
    let &(&resent, pod) = timeline.retransmissions(call).last()?;
    (resent.earliest > hit.latest).then_some(Retry::Segment(resent, pod))
}

/// Why the first try failed.
pub(super) fn first_try<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    retry: Retry<'a>,
) -> Option<Cause<'a>> {
    fault(timeline, call).or_else(|| {
        let (backend, (sent, _)) = (Backend::of(timeline, call)?, call.route?);
        match retry {
            _ if is_cut_off(timeline, call, backend.pod) => None,
            Retry::Syn(_) if connect::routed_late(call) => connect::no_backend(timeline, call),
            Retry::Syn(_) => connect::unheard(timeline, call, backend, sent, sent.latest),
            Retry::Segment(..) | Retry::Resend(_) => None,
            Retry::Sidecar(..) => mesh::first_attempt(timeline, call),
        }
    })
}
