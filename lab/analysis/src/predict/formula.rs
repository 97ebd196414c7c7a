//! The bare formulas: what timers alone would do. Real runs need an allowance on top.

use lab_model::{
    Declaration, Health, KubeletProbe, Latch, Period, Poll, RedisUse, ServerSettings, Span,
};

use crate::band::{Band, scaled};

/// Two retransmissions of a SYN, in which a connect to a vanished pod hangs.
pub(super) const SYN_RETRANSMISSIONS: Span = Span::millis(2128);

/// From a probe's beginning to fail until kubelet acts on it.
pub fn kubelet(probe: &KubeletProbe) -> Band {
    repeated(probe.threshold, Band::exactly(probe.period.span()))
}

/// The same for a pod that does not answer.
pub fn kubelet_hanging(probe: &KubeletProbe) -> Band {
    kubelet(probe) + Band::exactly(probe.timeout.span())
}

/// From a check's beginning to fail until its latch trips.
pub fn latch(latch: Latch, poll: &Poll) -> Band {
    match latch {
        Latch::Debounce { fail_after, .. } => repeated(fail_after, interval(poll)),
        Latch::Window { fail_after, .. } => {
            Band::exactly(fail_after.span()) + Band::up_to(interval(poll).hi)
        }
    }
}

/// What a latch takes longer if Redis does not answer.
pub fn silence(redis: &RedisUse, poll: &Poll) -> Band {
    Band::up_to(redis.request_timeout.min(poll.timeout).span())
}

/// Propagation when changes follow each other, so that kube-proxy holds one back.
pub fn rolling(alone: Band, min_sync_period: Period) -> Band {
    Band::new(alone.lo, min_sync_period.span() + alone.hi + alone.hi)
}

/// The longest of gRPC's waits that can begin while connects fail for `outage`.
pub fn longest_backoff(outage: Span) -> Span {
    let wait = |base: f64, nth, cap: f64| scaled(Span::seconds(1), base.powi(nth).min(cap));
    // From here on both bounds are at their caps.
    const LAST_GROWTH: i32 = 20;
    let mut waited = Span(0);
    let outlasting = (0..LAST_GROWTH).find(|&nth| {
        waited = waited + wait(1.28, nth, 96.0);
        waited > outage
    });
    wait(1.92, outlasting.unwrap_or(LAST_GROWTH), 144.0) + Span::millis(10)
}

/// When a gRPC client's failures end, after a change that takes `propagation` to reach its node.
pub fn grpc_recovery(propagation: Band) -> Band {
    Band::new(Span::seconds(1), propagation.hi + longest_backoff(propagation.hi))
}

/// The earliest that a deleted replica closes its listener.
pub fn intake(server: &ServerSettings) -> Span {
    pre_stop(server) + server.shutdown_hold.span()
}

pub(crate) fn latch_of(declaration: &Declaration, health: Health) -> Latch {
    match health {
        Health::Readiness => declaration.readiness,
        Health::Liveness => declaration.liveness,
    }
}

/// kubelet cuts the hook short when the grace period ends.
pub(super) fn pre_stop(server: &ServerSettings) -> Span {
    server.pre_stop.min(server.grace).span()
}

pub(super) fn interval(poll: &Poll) -> Band {
    let times = |factor| scaled(poll.interval.span(), factor);
    Band::new(times(1.0 - poll.jitter), times(1.0 + poll.jitter))
}

/// Until the last of `count` tries, the first of which may come at once.
fn repeated(count: u32, apart: Band) -> Band {
    Band::new(scaled(apart.lo, count.saturating_sub(1).into()), scaled(apart.hi, count.into()))
}
