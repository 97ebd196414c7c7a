//! What the formulas leave out. The judge adds no tolerance, so a derived band needs these to be a
//! true bound.

use lab_model::{Declaration, KubeletProbe, Latch, RedisUse, Span};

use super::formula;
use crate::{
    Cell,
    band::{Band, scaled},
};

/// A timer fires late, a watch event trails its change, and a check or probe that was already on
/// its way can be the first to fail.
pub(super) const SCHEDULING: Span = Span::millis(100);

/// The probe's own duration, kubelet's sync and its relisting of containers, and its status
/// reaching the API server and the EndpointSlice.
const KUBELET: Span = Span::seconds(2);

/// For a new pod's sandbox and container.
const POD_START: Span = Span::seconds(3);

/// For every band that ends with kubelet acting on a probe.
pub(super) fn kubelet() -> Band {
    Band::new(-SCHEDULING, KUBELET)
}

/// A probe that hangs for longer than its period delays the next.
pub(super) fn hanging_probes(probe: &KubeletProbe) -> Band {
    overrun(probe.timeout.span(), probe.period.span(), probe.threshold)
}

/// A window opens with the first failed check, which may be a whole interval away.
pub(super) fn first_check(latch: Latch, declaration: &Declaration) -> Band {
    match latch {
        Latch::Debounce { .. } => Band::default(),
        Latch::Window { .. } => Band::up_to(formula::interval(&declaration.poll).hi),
    }
}

/// A check of a silent Redis may wait for a connect before its command, and may delay the next.
pub(super) fn silent_checks(latch: Latch, declaration: &Declaration, redis: &RedisUse) -> Band {
    let poll = &declaration.poll;
    let check =
        (redis.connect_timeout.span() + redis.request_timeout.span()).min(poll.timeout.span());
    let connect = Band::up_to(check - formula::silence(redis, poll).hi);
    let interval = formula::interval(poll).hi;
    match latch {
        Latch::Debounce { fail_after, .. } => connect + overrun(check, interval, fail_after),
        // Both the check that opens the window and the one that trips it take their time.
        Latch::Window { .. } => connect + Band::up_to(check) + overrun(check, interval, 2),
    }
}

/// Replicas fail one by one, so kube-proxy may hold the last change back.
pub(super) fn held_back_sync(cell: &Cell) -> Band {
    Band::up_to(cell.cluster.min_sync_period.span())
}

/// A generous estimate, from the last act. The judge checks that it was enough.
pub(super) fn until_last_deletion(cell: &Cell) -> Span {
    let server = &cell.server;
    let startup = server.startup_probe.as_ref().map_or(Span(0), |probe| probe.period.span());
    let replacement = POD_START + startup + server.readiness_probe.period.span();
    let turns = if cell.deletes_in_turn() { server.replicas } else { 0 };
    SCHEDULING + scaled(replacement, turns.into())
}

fn overrun(takes: Span, period: Span, count: u32) -> Band {
    Band::up_to(scaled((takes - period).max(Span(0)), count.into()))
}
