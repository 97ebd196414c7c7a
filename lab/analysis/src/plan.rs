//! What one run does, waits for and must prove. It is data, and goes into the record.

use lab_model::{
    NodeName, Period, PodName, Span,
    act::{Act, Instruction},
};
use serde::{Deserialize, Serialize};

use crate::{Cell, Member, Scene, scene::names};

/// One run, planned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// The replica whose leaving is timed, if any.
    pub target: Option<PodName>,
    /// The node whose kube-proxy is frozen, if any.
    pub paused: Option<NodeName>,
    /// What to do first. It is no part of the fault, and is not recorded.
    pub prepare: Vec<Act>,
    /// What must be true before the first act.
    pub before: Vec<Condition>,
    /// What to do, in order. Times count from the first.
    pub acts: Vec<Act>,
    /// If the fault has an end, how long after the first act that comes.
    pub hold: Option<Period>,
    /// What to do then.
    pub heal: Vec<Act>,
    /// The run ends when each of these has come true in turn, after the last act.
    pub done: Vec<Condition>,
    /// How long to wait for that. What has not come by then is kept as censored.
    pub patience: Span,
    /// What shows that the trigger hit. Without it the run is void.
    pub proof: Proof,
    /// What to do after the run, however it went, so that the next finds the same cluster.
    pub restore: Vec<Act>,
}

/// Something to wait for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// The pod has been ready for so long that kubelet is done with it. Until then kubelet holds
    /// SIGTERM back by up to two seconds, which hides the failures that an older pod would cause.
    Settled(PodName),
    /// The pod's main process has exited.
    Exited(PodName),
    /// The pod has been restarted.
    Restarted(PodName),
    /// The API and every node list exactly the wanted number of ready replicas.
    Converged,
    /// Every node has sent a connection to every replica.
    Reached,
    /// The proxies in these pods have changed their policies since the lab last did.
    Enforced(Vec<PodName>),
    /// Every client has been served since the wait for this began.
    Served,
}

/// The evidence that a trigger hit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// The kernel saw this pod's main process being told to stop.
    Signalled(PodName),
    /// These pods all had the same gate in time, and their ledger agrees and is not empty.
    Ledger(Vec<PodName>),
    /// The kernel confirmed a restraint.
    Held,
    /// These pods took their instruction.
    Instructed(Vec<PodName>),
    /// A replica that the scene does not have appeared.
    Created,
    /// A proxy was seen to change its policies.
    Enforced,
    /// Each of these.
    All(Vec<Proof>),
}

impl Default for Proof {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Plan {
    /// The replicas that the trigger stops or singles out.
    pub fn list_targets<'a>(&self, scene: &'a Scene) -> Vec<&'a Member> {
        let is_target = |replica: &&Member| {
            self.target.as_ref() == Some(&replica.pod)
                || self.done.contains(&Condition::Exited(replica.pod.clone()))
        };
        scene.replicas.iter().filter(is_target).collect()
    }

    /// Whether the trigger only pauses the clients, so that failures at rest are its subject.
    pub fn measures_steady_state(&self) -> bool {
        let is_pause =
            |act| matches!(act, &Act::Instruct { instruction: Instruction::Pause(_), .. });
        self.acts.iter().all(is_pause)
    }
}

/// For a pod to be scheduled, started and probed on a busy machine.
const START_UP: Span = Span::seconds(30);

/// The shapes that the triggers' plans have in common.
impl Plan {
    /// Waits until the cluster is whole again, and the clients are served.
    pub(crate) fn recovering(cell: &Cell) -> Self {
        let probes = cell.server.readiness_probe.period.span() * 3;
        Self {
            done: vec![Condition::Converged, Condition::Served],
            // A client's backoff may last longer than the fault that began it.
            patience: cell.server.start_timeout.map_or(START_UP, Period::span)
                + cell.clients.deregistration_delay.span()
                + probes
                + cell.clients.timeout.span()
                + cell.trigger.hold.unwrap_or_default().span(),
            ..Self::default()
        }
    }

    /// Sees replicas through their shutdown, one after another if need be.
    pub(crate) fn stopping<'a>(
        cell: &Cell,
        replicas: impl IntoIterator<Item = &'a Member>,
    ) -> Self {
        let (pods, recovering) = (names(replicas), Self::recovering(cell));
        let each = |condition: fn(PodName) -> Condition| pods.iter().cloned().map(condition);
        Self {
            target: pods.first().cloned(),
            before: each(Condition::Settled).collect(),
            done: each(Condition::Exited).chain(recovering.done).collect(),
            patience: (recovering.patience + cell.server.grace.span()) * pods.len() as u32,
            proof: Proof::All(pods.iter().cloned().map(Proof::Signalled).collect()),
            ..recovering
        }
    }

    /// Sees a replica through a restart of its container.
    pub(crate) fn restarting(cell: &Cell, pod: &PodName) -> Self {
        let recovering = Self::recovering(cell);
        Self {
            target: Some(pod.clone()),
            before: vec![Condition::Settled(pod.clone())],
            done: [Condition::Restarted(pod.clone())].into_iter().chain(recovering.done).collect(),
            patience: recovering.patience + cell.server.grace.span(),
            ..recovering
        }
    }

    /// Gives pods an instruction that ends by itself after `hold`.
    pub(crate) fn instructing<'a>(
        cell: &Cell,
        pods: impl IntoIterator<Item = &'a Member>,
        instruction: Instruction,
        hold: Period,
    ) -> Self {
        let pods = names(pods);
        Self {
            acts: vec![Act::Instruct { pods: pods.clone(), instruction }],
            hold: Some(hold),
            proof: Proof::Instructed(pods),
            ..Self::recovering(cell)
        }
    }
}
