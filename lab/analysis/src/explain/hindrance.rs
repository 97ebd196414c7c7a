//! Pods that an act kept from answering.

use lab_model::{
    Order, Period, PodName, Stamp,
    act::{Act, Instruction, Process, Restraint},
    event::{Outcome, Role},
};

use super::{Backend, Cause, Kind, ending::last_before};
use crate::{Timeline, timeline::Call};

/// Something that was done to a pod, or to what it depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hindrance {
    /// What it does to requests.
    pub kind: Kind,
    /// What was done, as words that follow the pod's name.
    pub what: &'static str,
    /// For how long.
    pub hold: Period,
    /// From the act to the end of its hold.
    pub during: Stamp,
}

/// What an act does to a pod, and for how long.
fn effect(
    timeline: &Timeline<'_>,
    act: &Act,
    pod: &PodName,
) -> Option<(Kind, &'static str, Period)> {
    let is_dependency = |it: &PodName| timeline.scene.depended_on().any(|other| other.pod == *it);
    Some(match *act {
        Act::Restrain { process: Process::Pod(ref it), restraint, hold } if it == pod => {
            match restraint {
                Restraint::Freeze => (Kind::Stalled, "was frozen", hold),
                Restraint::Throttle { .. } => (Kind::Throttled, "was throttled", hold),
            }
        }
        Act::Instruct { ref pods, instruction } if pods.contains(pod) => match instruction {
            Instruction::Stall(hold) => (Kind::Stalled, "was stalled", hold),
            Instruction::CannotServe { hold, serves: false } => {
                (Kind::Answered, "was told to refuse work", hold)
            }
            _ => return None,
        },
        Act::Restrain { process: Process::Pod(ref it), hold, .. } if is_dependency(it) => {
            (Kind::RedisAway, "had its dependency frozen", hold)
        }
        Act::CutLinks(ref cut) if cut.pods.iter().any(is_dependency) && cut.peers.contains(pod) => {
            (Kind::RedisAway, "was cut off from its dependency", cut.hold)
        }
        Act::Scale { role: Role::Redis, replicas: 0 } => {
            (Kind::RedisAway, "had its Redis removed", timeline.plan.hold?)
        }
        _ => return None,
    })
}

/// Whether the run set out to hinder a pod, whatever its events say.
pub(super) fn is_planned(timeline: &Timeline<'_>, pod: &PodName) -> bool {
    timeline.plan.acts.iter().any(|act| effect(timeline, act, pod).is_some())
}

/// What hindered a pod while a request was open.
pub(super) fn in_force(
    timeline: &Timeline<'_>,
    call: &Call<'_>,
    pod: &PodName,
) -> Option<Hindrance> {
    timeline.acts.iter().find_map(|&(stamp, act)| {
        let (kind, what, hold) = effect(timeline, act, pod)?;
        // A link fault's stamp is its whole gate.
        let began = if matches!(act, Act::CutLinks(_)) { stamp.beginning() } else { stamp };
        let during = Stamp { latest: began.latest + hold.span(), ..stamp };
        (call.stamp.order(&during) == Order::Unknown).then_some(Hindrance {
            kind,
            what,
            hold,
            during,
        })
    })
}

/// A timeout at a pod that was listening, and was hindered.
pub(super) fn unanswered<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    Backend { pod, life }: Backend<'_, 'a>,
) -> Option<Cause<'a>> {
    let (sent, _) = call.route.filter(|_| call.request.outcome == Outcome::Timeout)?;
    let hindrance = in_force(timeline, call, pod).filter(|it| it.kind != Kind::Answered)?;
    // Either the listener's close or the exit shows that the request had no process to reach.
    let reached = sent.latest.max(call.stamp.beginning().latest);
    let closed = life.outage(Stamp { earliest: sent.earliest, latest: reached, ..sent });
    let exited = last_before(&life.exited, reached) > last_before(&life.listened, sent.latest);
    (closed.is_none() && !exited).then_some(Cause::Unanswered { pod, hindrance, sent })
}
