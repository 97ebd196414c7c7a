//! One run of the reference lab, as a run of ours that says the same.

use std::collections::{BTreeMap, BTreeSet};

use lab_model::{
    NetnsId, NodeName, Period, PodName, Source, Stamp,
    act::Act,
    event::{Body, Event, NodeEvent},
};

use super::{
    ReferenceError,
    events::{
        MAIN, NOWHERE, SERVICE, TARGET_PORT, event, listener_updates, of_api, of_client, of_server,
    },
    line::{Backends, Line},
    quantity::Millis,
    record::{self, Acts},
};
use crate::{
    Member, Plan, Scene, Timeline,
    predict::Prediction,
    record::{Begin, End, Observed, Run},
};

/// How a cell's runs are to be read.
pub(super) struct Reading {
    is_crash: bool,
    is_policy: bool,
    /// Whether a node's backends are its sidecar's, and not its rules'.
    by_sidecar: bool,
}

/// What a run says that none of our events can.
pub(super) struct BeyondEvents {
    resume: Option<Stamp>,
    listener_updates: Option<BTreeMap<PodName, Vec<Stamp>>>,
}

impl BeyondEvents {
    pub(super) fn amend(self, timeline: &mut Timeline<'_>) {
        timeline.resume = self.resume;
        timeline.listener_updates = self.listener_updates;
        // The reference lab assigns a request to a run by the request's start alone.
        let run_start = timeline.observed.start;
        timeline.exclude_earlier_calls(|request| request.earliest < run_start);
    }
}

impl Reading {
    pub(super) fn new(cell: &record::Cell, prediction: &Prediction) -> Self {
        Self {
            is_crash: cell.trigger.kind == "crash",
            is_policy: cell.trigger.kind == "authorization-policy",
            by_sidecar: cell.mesh.as_ref().is_some_and(|mesh| mesh.mode == "sidecar")
                && !matches!(prediction, Prediction::Removal(_)),
        }
    }

    pub(super) fn convert(
        &self,
        mut run: record::Run,
    ) -> Result<(Run, BeyondEvents), ReferenceError> {
        let Acts { fault, heal, resume, cycles } = run.acts.take().unwrap_or_default();
        if cycles.is_some_and(|cycles| cycles.len() > 1) {
            return Err(ReferenceError::Unsupported("runs[].acts.cycles".into()));
        }
        let target = run.target.take().map(|it| it.pod);
        if let Some(pod) =
            target.as_ref().filter(|pod| run.replicas.iter().all(|it| it.pod != **pod))
        {
            return Err(ReferenceError::Inconsistent(format!("the target {pod} is no replica")));
        }
        let scene = self.scene(&run);
        let act = match &target {
            Some(pod) if self.is_crash => Act::Kill(pod.clone()),
            // Of any other act, only the time is read.
            _ => Act::Wait(Period::default()),
        };
        let mut events: Vec<_> = fault.map(|at| event(at, Body::Act(act))).into_iter().collect();
        events.extend(heal.map(|at| event(at, Body::Heal)));
        events.extend(run.lines.iter().flat_map(|line| of_api(line, &run)));
        events.extend(self.of_nodes(&run));
        events.extend(scene.replicas.iter().flat_map(|it| of_server(it, &run)));
        events.extend(scene.clients.iter().flat_map(|it| of_client(it, &run.lines)));

        let beyond = BeyondEvents {
            resume: resume.map(Millis::stamp),
            listener_updates: self.is_policy.then(|| listener_updates(&run.lines, [fault, heal])),
        };
        let plan = Plan { target, paused: run.paused, ..Plan::default() };
        let begin =
            Begin { scene, plan, settings: None, environment: run.env, warm_up: run.warmup };
        let observed =
            Observed { start: run.start.0, end: run.end.0, unmet: None, host_idle: None };
        let end = run.void.map_or(End::Observed(observed), End::Aborted);
        Ok((Run { begin: Some(begin), events, end }, beyond))
    }

    fn backends<'a>(&self, lines: &'a [Line]) -> impl Iterator<Item = &'a Backends> {
        lines.iter().filter_map(|line| match (line, self.by_sidecar) {
            (Line::Rules(backends), false) | (Line::Eds(backends), true) => Some(backends),
            _ => None,
        })
    }

    /// A node that has no line is left out, as that lab leaves it out.
    fn scene(&self, run: &record::Run) -> Scene {
        let nodes: BTreeSet<_> = self.backends(&run.lines).map(|it| it.node.clone()).collect();
        let clients: BTreeMap<_, _> = (run.lines.iter())
            .filter_map(|line| match line {
                Line::Req { p, n, .. } | Line::Sock { p, n, .. } => Some((p, n)),
                _ => None,
            })
            .collect();
        let mut count = 0;
        let mut member = |pod: &PodName, node: &NodeName, ip| {
            count += 1;
            Member { pod: pod.clone(), node: node.clone(), ip, netns: NetnsId(count), pid: MAIN }
        };
        Scene {
            service: SERVICE,
            target_port: TARGET_PORT,
            nodes: nodes.into_iter().collect(),
            unread: Vec::new(),
            replicas: run.replicas.iter().map(|it| member(&it.pod, &it.node, it.ip)).collect(),
            clients: clients.into_iter().map(|(pod, node)| member(pod, node, NOWHERE)).collect(),
            redis: None,
            program: None,
            dependencies: Vec::new(),
            held: Vec::new(),
            recent_backends: [].into(),
            accepted_statuses: [].into(),
            mesh: None,
        }
    }

    fn of_nodes(&self, run: &record::Run) -> impl Iterator<Item = Event> {
        let mut last_seen = BTreeMap::new();
        self.backends(&run.lines).map(move |Backends { t, prev, node, backends }| {
            let unchanged = last_seen.insert(node, *t).max(*prev).unwrap_or(run.start).min(*t);
            let what = NodeEvent::Commit { generation: 0, backends: backends.clone() };
            Event {
                stamp: Stamp::between(unchanged.0, t.0, Source::Agent),
                body: Body::Node { node: node.clone(), what },
            }
        })
    }
}
