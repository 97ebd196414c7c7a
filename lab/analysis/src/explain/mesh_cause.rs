//! The causes that only a mesh has, and their proofs in words.

use lab_model::{PodName, Stamp, event::ProxiedRequest};

use super::{
    Ending, Kind,
    proof::{Said, ended, listener_closed},
};
use crate::timeline::Logged;

/// A cause that only a mesh has.
#[derive(Clone, Debug, PartialEq)]
pub enum MeshCause<'a> {
    /// An authorization policy refused it.
    Denied {
        /// The pod whose proxy enforced that.
        proxy: &'a PodName,
        /// When it logged the denial.
        at: Stamp,
        /// When that proxy had taken up the run's policy, if this can be its doing.
        enforced: Option<Stamp>,
    },
    /// The client's proxy chose a pod that had stopped listening.
    ClosedBackend {
        /// The pod.
        pod: &'a PodName,
        /// Why it stopped.
        ending: Ending,
        /// When it closed its listener.
        closed: Stamp,
        /// When the proxy sent the request there.
        sent: Stamp,
        /// When the proxy dropped the pod, if it did.
        dropped: Option<Stamp>,
        /// The answer that a sidecar made in the pod's place.
        answer: Option<Logged<'a, ProxiedRequest>>,
    },
    /// A sidecar made the answer itself, for a reason that only it gives.
    Answered(Logged<'a, ProxiedRequest>),
    /// Its backend's sidecar stopped while the server behind it still listened.
    SidecarStopped {
        /// The pod.
        pod: &'a PodName,
        /// When that was deleted.
        deleted: Stamp,
        /// When its sidecar stopped.
        stopped: Stamp,
        /// When its server closed its listener.
        closed: Stamp,
        /// The answer that the client's sidecar made in the pod's place.
        answer: Logged<'a, ProxiedRequest>,
    },
    /// A ztunnel on its way stopped.
    ProxyStopped {
        /// The ztunnel.
        proxy: &'a PodName,
        /// Why.
        ending: Ending,
        /// When it exited, if it did.
        exited: Option<Stamp>,
    },
}

impl<'a> MeshCause<'a> {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Denied { .. } => Kind::MeshDenied,
            Self::ClosedBackend { ending, .. } if ending.is_crash() => Kind::Crashed,
            Self::ClosedBackend { .. } => Kind::ClosedBackend,
            Self::Answered(_) => Kind::MeshAnswered,
            Self::SidecarStopped { .. } => Kind::SidecarStopped,
            Self::ProxyStopped { .. } => Kind::ProxyStopped,
        }
    }

    pub(super) fn proof(&self) -> Vec<Said> {
        match *self {
            Self::Denied { proxy, at, enforced } => {
                let taken =
                    enforced.map(|at| (at, format!("the proxy in {proxy} took up the policy")));
                taken.into_iter().chain([(at, format!("the proxy in {proxy} denied it"))]).collect()
            }
            Self::ClosedBackend { pod, ending, closed, sent, dropped, answer } => {
                let mut proof =
                    vec![ended(ending, pod), listener_closed(closed, pod), chosen(sent, pod)];
                proof.extend(answer.map(own_answer));
                proof.extend(dropped.map(|at| (at, format!("the client's proxy dropped {pod}"))));
                proof
            }
            Self::Answered(answer) => vec![own_answer(answer)],
            Self::SidecarStopped { pod, deleted, stopped, closed, answer } => vec![
                ended(Ending::Deleted(deleted), pod),
                own_answer(answer),
                (stopped, format!("the sidecar in {pod} stopped")),
                listener_closed(closed, pod),
            ],
            Self::ProxyStopped { proxy, ending, exited } => {
                let exit =
                    exited.map(|at| (at, format!("{proxy} exited, and its connections ended")));
                [ended(ending, proxy)].into_iter().chain(exit).collect()
            }
        }
    }
}

pub(super) fn chosen(at: Stamp, backend: impl std::fmt::Display) -> Said {
    (at, format!("the client's proxy sent it to {backend}"))
}

fn own_answer((at, (proxy, line)): Logged<'_, ProxiedRequest>) -> Said {
    let why = format!("{} {}", line.flags, line.details);
    // The log line spans the request, which the answer ended.
    (at.end(), format!("the sidecar in {proxy} answered it itself: {}", why.trim()))
}
