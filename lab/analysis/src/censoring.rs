//! Steps that one run of a record lacks and another has.
//!
//! A run ends without waiting for some steps, such as a node's first packet to a new replica. The
//! runs that lack such a step are its slowest, so omitting them would bias every quantile low.

use std::collections::{BTreeMap, BTreeSet};

use lab_model::{NodeName, Span};

use crate::{
    Timeline,
    judge::{Findings, Step, StepTime, Way, step_times},
};

/// One run's steps, and what decides which other steps were due in that run.
#[derive(Default)]
pub(crate) struct RunSteps {
    times: Vec<StepTime>,
    /// The run was observed at least until this time after the trigger.
    observed_until: Span,
    nodes: BTreeSet<NodeName>,
    /// A first packet is due from these nodes even if no run has one from them.
    client_nodes: BTreeSet<NodeName>,
    unread_nodes: BTreeSet<NodeName>,
}

/// The steps of each replica, by its way and index, that any of some runs has, with their nodes.
pub(crate) struct ExpectedSteps(BTreeMap<(Way, usize), BTreeMap<Step, BTreeSet<NodeName>>>);

/// The steps of each of `runs`, with a censored entry for each step that only other runs have.
pub(crate) fn list_step_times(runs: &[Findings]) -> Vec<Vec<StepTime>> {
    let runs = Vec::from_iter(runs.iter().map(RunSteps::from_findings));
    let expected = ExpectedSteps::new(&runs);
    runs.into_iter().map(|run| run.into_completed(&expected)).collect()
}

impl ExpectedSteps {
    pub(crate) fn new<'a>(runs: impl IntoIterator<Item = &'a RunSteps>) -> Self {
        let mut replicas = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for time in runs.into_iter().flat_map(|run| &run.times) {
            let steps = replicas.entry((time.way, time.nth)).or_default();
            steps.entry(time.step).or_default().extend(time.node.clone());
        }
        Self(replicas)
    }
}

impl RunSteps {
    pub(crate) fn from_timeline(timeline: &Timeline<'_>) -> Self {
        let scene = &timeline.scene;
        Self {
            times: step_times(timeline),
            observed_until: timeline.observed.end - timeline.trigger(),
            nodes: scene.nodes.iter().cloned().collect(),
            client_nodes: scene.clients.iter().map(|client| client.node.clone()).collect(),
            unread_nodes: scene.unread.iter().cloned().collect(),
        }
    }

    fn from_findings(run: &Findings) -> Self {
        let additions = run.arrivals.iter().flat_map(|arrival| &arrival.nodes);
        Self {
            times: run.times.clone(),
            observed_until: run.times.iter().map(|time| time.earliest_ns).max().unwrap_or_default(),
            nodes: additions.map(|addition| addition.node.clone()).collect(),
            client_nodes: BTreeSet::new(),
            unread_nodes: run.unread.iter().cloned().collect(),
        }
    }

    /// Each replica's entries are followed by those of `expected` that it lacks.
    pub(crate) fn into_completed(self, expected: &ExpectedSteps) -> Vec<StepTime> {
        let mut completed = Vec::new();
        for present in self.times.chunk_by(|a, b| (a.way, a.nth) == (b.way, b.nth)) {
            completed.extend_from_slice(present);
            let StepTime { way, nth, ref pod, .. } = present[0];
            let keys =
                BTreeSet::from_iter(present.iter().map(|time| (time.step, time.node.as_ref())));
            for (&step, nodes) in expected.0.get(&(way, nth)).into_iter().flatten() {
                let (earliest_ns, latest_ns) = match step {
                    // No connection after the trigger bounds the drop by the trigger itself.
                    Step::LastConnection => (Span(0), Some(Span(0))),
                    _ => (self.observed_until, None),
                };
                let due_nodes = self.list_due_nodes(step, nodes).into_iter();
                completed.extend(due_nodes.filter(|node| !keys.contains(&(step, *node))).map(
                    |node| {
                        let (pod, node) = (pod.clone(), node.cloned());
                        StepTime { way, nth, pod, step, node, earliest_ns, latest_ns }
                    },
                ));
            }
        }
        completed
    }

    /// `None` stands for a step that belongs to no node. Other runs have `step` on `seen_on`.
    fn list_due_nodes(&self, step: Step, seen_on: &BTreeSet<NodeName>) -> Vec<Option<&NodeName>> {
        match step {
            Step::FirstPacket => (self.nodes.iter())
                .filter(|node| seen_on.contains(*node) || self.client_nodes.contains(*node))
                .map(Some)
                .collect(),
            Step::LastConnection => self.unread_nodes.iter().map(Some).collect(),
            // The judge knows from one run whether these are due, and has censored them already.
            Step::Dropped | Step::Added => Vec::new(),
            _ => vec![None],
        }
    }
}
