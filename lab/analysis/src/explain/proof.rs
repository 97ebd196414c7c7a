//! The events that prove a cause, in words.

use lab_model::{PodName, Stamp, clock::GiveOrTake};

use super::{Cause, Circumstances, Ending, Fate, Hindrance, Kind, Retry};
use crate::{Timeline, timeline::Call};

/// An event, and what it says.
pub(super) type Said = (Stamp, String);

impl<'a> Fate<'a> {
    /// Its proof in one line, with times counted from the trigger.
    pub fn summary(&self, timeline: &Timeline<'a>, call: &Call<'a>) -> String {
        let at = |(stamp, what): Said| {
            let time = stamp.estimate().earliest - timeline.trigger();
            format!("{time:+}{} {what}", GiveOrTake(stamp.error()))
        };
        let verdict = match self.kind() {
            None => Some("served"),
            Some(Kind::Unexplained) => Some(Kind::Unexplained.title()),
            Some(_) => None,
        };
        let parts = verdict
            .map(String::from)
            .into_iter()
            .chain(self.proof(timeline, call).into_iter().map(at));
        parts.collect::<Vec<_>>().join("; ")
    }

    /// In time order.
    pub(super) fn proof(&self, timeline: &Timeline<'a>, call: &Call<'a>) -> Vec<Said> {
        let mut proof = self.cause().map(Cause::proof).unwrap_or_default();
        if let Some(cause) = self.cause()
            && let Some(circumstances) = Circumstances::find(timeline, call, cause)
        {
            let facts = circumstances.list_facts(call, cause);
            // A fact replaces the cause's own on the same event, since it says at least as much.
            proof.retain(|(stamp, _)| facts.iter().all(|(other, _)| other != stamp));
            proof.extend(facts);
        }
        proof.extend(match *self {
            Self::Masked(Retry::Syn(at), _) => Some((at, "the client sent the SYN again".into())),
            Self::Masked(Retry::Segment(at, pod), _) => Some(resent(at, pod)),
            Self::Masked(Retry::Resend(at), _) => {
                Some((at, "the client sent the request again".into()))
            }
            Self::Masked(Retry::Sidecar(at, attempts), _) => {
                Some((at, format!("the client's sidecar made {attempts} attempts")))
            }
            _ => None,
        });
        proof.sort_by_key(|(stamp, _)| stamp.estimate().earliest);
        proof
    }
}

pub(super) fn resent(at: Stamp, pod: &PodName) -> Said {
    (at, format!("{pod} sent a segment again"))
}

pub(super) fn routed(at: Stamp, backend: impl std::fmt::Display) -> Said {
    (at, format!("the node sent the SYN to {backend}"))
}

pub(super) fn listener_closed(at: Stamp, pod: &PodName) -> Said {
    (at, format!("{pod} closed its listener"))
}

fn connection_closed(at: Stamp, pod: &PodName) -> Said {
    (at, format!("{pod} closed the connection"))
}

pub(super) fn ended(ending: Ending, pod: &PodName) -> Said {
    match ending {
        Ending::Terminated(at, signal) => (at, format!("{pod} got {signal}")),
        Ending::Deleted(at) => (at, format!("{pod} was deleted")),
        Ending::Killed(at) => (at, format!("{pod} got SIGKILL, with no stop signal before it")),
        Ending::Exited(at) => (at, format!("{pod} exited unasked")),
    }
}

fn faulted(gate: Stamp, hit: Stamp, pod: &PodName) -> Vec<Said> {
    vec![
        (gate, format!("the fault's gate opened for {:.0}", gate.estimate().width())),
        (hit, format!("the fault's rule in {pod} matched a packet of the connection")),
    ]
}

fn hindered(Hindrance { what, hold, during, .. }: Hindrance, pod: &PodName) -> Said {
    (during, format!("{pod} {what} for {hold}"))
}

impl Cause<'_> {
    fn proof(&self) -> Vec<Said> {
        match *self {
            Self::ClosedBackend { pod, ending, closed, node, sent, dropped, reopened } => {
                let mut proof = vec![ended(ending, pod), listener_closed(closed, pod)];
                proof.push(match (routed(sent, pod), dropped.or(reopened)) {
                    ((at, what), None) => {
                        (at, format!("{what}, and was not seen to drop that pod"))
                    }
                    (said, Some(_)) => said,
                });
                proof.extend(dropped.map(|at| (at, format!("{node} dropped {pod}"))));
                proof.extend(reopened.map(|at| (at, format!("{pod} listened again"))));
                proof
            }
            Self::LateProxy { pod, unlisted, closed, sent } => vec![
                (unlisted, format!("{pod} left the endpoints")),
                listener_closed(closed, pod),
                (sent, format!("the proxy sent the SYN to {pod}")),
            ],
            Self::NotListening { pod, sent, listened } => {
                vec![routed(sent, pod), (listened, format!("{pod} began to listen"))]
            }
            Self::StaleEntry { pod, node, earlier, dropped, sent } => vec![
                (earlier, format!("the last connection from this port went to {pod}")),
                (dropped, format!("{node} dropped {pod}")),
                routed(sent, pod),
            ],
            Self::Fault { pod, gate, hit, .. } => faulted(gate, hit, pod),
            Self::Silenced { pod, gate, hit, node, dropped } => {
                let mut proof = faulted(gate, hit, pod);
                proof.extend(dropped.map(|at| {
                    (at, format!("{node} dropped {pod}, which moves only new connections"))
                }));
                proof
            }
            Self::NoBackend { node, since, sent } => vec![
                (since, format!("{node} dropped its last backend")),
                (sent, "the client sent a SYN, which went to no backend".into()),
            ],
            Self::OutlivedPod { pod, ending, exited } => vec![
                ended(ending, pod),
                (exited, format!("{pod}, to which the connection led, was gone")),
            ],
            Self::ClosedByShutdown { pod, ending, listener, closed } => {
                let mut proof = vec![ended(ending, pod)];
                proof.extend(listener.map(|at| listener_closed(at, pod)));
                proof.extend(closed.map(|at| connection_closed(at, pod)));
                proof
            }
            Self::Mesh(ref cause) => cause.proof(),
            Self::CloseCrossed { pod, closed } => vec![connection_closed(closed, pod)],
            Self::ClosedWithoutResponse { pod, closed, waited } => {
                let text = format!(
                    "{pod} was running, and closed the connection {waited:.0} into the request"
                );
                vec![(closed, text)]
            }
            Self::Backoff { attempt, ref connect } => {
                let failed = attempt.end();
                let mut proof = connect.proof();
                proof.push((failed, "that connect failed, and the client backed off".into()));
                proof
            }
            Self::Answered { pod, status, at, closed, hindrance } => {
                let server = pod.map_or("the server", PodName::as_str);
                let at = at.end();
                let mut proof = vec![(at, format!("{server} answered with status {status}"))];
                proof.extend(closed.zip(pod).map(|(at, pod)| listener_closed(at, pod)));
                proof.extend(hindrance.zip(pod).map(|(it, pod)| hindered(it, pod)));
                proof
            }
            Self::Unanswered { pod, hindrance, sent } => {
                vec![hindered(hindrance, pod), routed(sent, pod)]
            }
        }
    }
}
