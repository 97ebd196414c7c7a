//! Why a request failed. A cause is built from events, or not given.
//!
//! No cause is what remains when another's events are missing. Each needs events of its own, and
//! where two could fit, one is ruled out by the plan or by two kinds of event. So a record that
//! lacks one kind has more requests with no cause, and none with another.

mod cause;
mod circumstances;
mod connect;
mod ending;
mod established;
mod group;
mod hindrance;
mod kind;
mod masked;
mod mesh;
mod mesh_cause;
mod proof;
mod story;

use lab_model::{
    Order, PodName,
    act::{Act, LinkCut},
    event::Outcome,
    fault::FaultKind,
};

pub use self::{
    cause::Cause,
    ending::Ending,
    group::Group,
    hindrance::Hindrance,
    kind::Kind,
    masked::Retry,
    mesh_cause::MeshCause,
    story::{Fact, RequestId, RequestIdError, Story},
};
pub(crate) use self::{circumstances::Circumstances, group::Grouping};
use crate::{
    Timeline,
    timeline::{Call, PodLife},
};

/// What became of a request. A cause is `None` where the events do not show one.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate<'a> {
    /// It succeeded at the first try.
    Served,
    /// It succeeded only at a later try. The cause is that of the first.
    Masked(Retry<'a>, Option<Cause<'a>>),
    /// It did not succeed.
    Failed(Option<Cause<'a>>),
}

impl<'a> Fate<'a> {
    /// Its cause, if it has one.
    pub fn cause(&self) -> Option<&Cause<'a>> {
        match self {
            Self::Served => None,
            Self::Masked(_, cause) | Self::Failed(cause) => cause.as_ref(),
        }
    }

    /// The kind of that, or `Unexplained`. A request that was served has none.
    pub fn kind(&self) -> Option<Kind> {
        (*self != Self::Served).then(|| self.cause().map_or(Kind::Unexplained, Cause::kind))
    }
}

/// What became of a request.
pub fn fate<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Fate<'a> {
    if !call.succeeded() {
        return Fate::Failed(cause(timeline, call));
    }
    match masked::retry(timeline, call) {
        Some(retry) => Fate::Masked(retry, masked::first_try(timeline, call, retry)),
        None => Fate::Served,
    }
}

/// The cause of a failed request, or `None` where the events do not show one.
pub fn cause<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Option<Cause<'a>> {
    let cause = match (&timeline.mesh, call.request.outcome) {
        (Some(mesh), _) => mesh::cause(timeline, mesh, call)?,
        (None, Outcome::Status(status)) => answered(timeline, call, status),
        (None, _) => fault(timeline, call).or_else(|| match Backend::of(timeline, call) {
            None => connect::no_backend(timeline, call),
            Some(backend) if is_cut_off(timeline, call, backend.pod) => None,
            Some(_) if connect::routed_too_late(call) => connect::no_backend(timeline, call),
            Some(backend) => connect::not_accepted(timeline, call, backend)
                .or_else(|| established::lost(timeline, call, backend))
                .or_else(|| hindrance::unanswered(timeline, call, backend)),
        })?,
    };
    if call.shared.is_some_and(|shared| shared.in_backoff) {
        return Some(Cause::Backoff { attempt: call.connection, connect: Box::new(cause) });
    }
    Some(cause)
}

fn answered<'a>(timeline: &Timeline<'a>, call: &Call<'a>, status: u16) -> Cause<'a> {
    let backend = Backend::of(timeline, call);
    let pod = backend.map(|it| it.pod).or(call.request.answered_by.as_ref());
    Cause::Answered {
        pod,
        status,
        at: call.stamp,
        closed: backend.and_then(|it| it.life.outage(call.stamp)).map(|it| it.closed),
        hindrance: pod.and_then(|pod| hindrance::in_force(timeline, call, pod)),
    }
}

/// The pod that a request's connection led to.
#[derive(Clone, Copy)]
struct Backend<'t, 'a> {
    pod: &'a PodName,
    life: &'t PodLife<'a>,
}

impl<'t, 'a> Backend<'t, 'a> {
    fn of(timeline: &'t Timeline<'a>, call: &Call<'a>) -> Option<Self> {
        let (pod, life) = timeline.find_backend(call)?;
        Some(Self { pod, life })
    }
}

fn fault<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Option<Cause<'a>> {
    let (&hit, pod) = call.hit?;
    let (gate, kind) = timeline.acts.iter().find_map(|&(gate, act)| match act {
        Act::CutLinks(cut) if cut.pods.contains(pod) => Some((gate, cut.kind)),
        _ => None,
    })?;
    let masked_attempt =
        call.request.first_attempt.as_ref().filter(|it| call.succeeded() && hit.latest < it.ended);
    let shared = masked_attempt.map_or(call.shared, |attempt| attempt.shared);
    let is_kept = shared.is_some_and(|it| !it.in_backoff) && !timeline.lost_a_syn(call);
    if kind == FaultKind::Blackhole && is_kept && timeline.mesh.is_none() {
        let node = &call.client.node;
        let dropped = timeline.dropped(node, pod, gate.earliest);
        let dropped = dropped.filter(|it| it.order(&call.stamp) == Order::Before);
        return Some(Cause::Silenced { pod, gate, hit, node, dropped });
    }
    // A black hole refuses nothing, so a later SYN got through.
    let got_through = kind == FaultKind::Blackhole && call.request.outcome == Outcome::Refused;
    (!got_through).then_some(Cause::Fault { kind, pod, gate, hit })
}

/// Whether a gate stood open between a request and its backend. Then only a hit explains it.
fn is_cut_off(timeline: &Timeline<'_>, call: &Call<'_>, pod: &PodName) -> bool {
    let cuts = |act: &Act| {
        matches!(act, Act::CutLinks(LinkCut { pods, peers, .. })
            if pods.contains(pod) && peers.contains(&call.client.pod))
    };
    let acted = timeline.acts.iter().find(|(_, act)| cuts(act)).map(|&(gate, _)| gate);
    timeline.plan.acts.iter().any(cuts)
        && (acted.or(timeline.gate().map(|gate| gate.stamp())))
            .is_some_and(|gate| call.stamp.order(&gate) == Order::Unknown)
}
