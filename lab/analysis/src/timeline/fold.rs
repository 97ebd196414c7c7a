//! Building a timeline from a run's events.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use lab_model::{
    NetnsId, Pid, PodName, Source, Stamp,
    act::Act,
    event::{ApiEvent, Body, Event, NodeEvent, PodEvent},
};

use super::{Call, MeshLife, NodeLife, PodLife, Timeline, connection::Connections};
use crate::{
    Scene,
    record::{Begin, End, Observed, Run},
};

impl Run {
    /// Its timeline, if it was seen through.
    pub fn timeline(&self) -> Option<Timeline<'_>> {
        let End::Observed(observed) = &self.end else { return None };
        Some(Timeline::new(self.begin.as_ref()?, &self.events, observed))
    }
}

impl<'a> Timeline<'a> {
    /// Folds one run.
    pub fn new(begin: &'a Begin, events: &'a [Event], observed: &'a Observed) -> Self {
        let Begin { scene, plan, .. } = begin;
        let found = |ip| PodLife { in_scene: true, ip: Some(ip), ..PodLife::default() };
        let node =
            |name| NodeLife { is_unread: scene.unread.contains(name), ..NodeLife::default() };
        let is_policy = plan.acts.iter().any(|act| matches!(act, Act::Deny(_)));
        let (events, owners) = (in_time_order(events), owners(scene, events));
        let pod_names = owners.iter().map(|(&netns, &(pod, _))| (netns, pod));
        let mut timeline = Self {
            scene,
            plan,
            settings: begin.settings,
            observed,
            acts: Vec::new(),
            heal: None,
            resume: None,
            pods: scene.members().map(|it| (&it.pod, found(it.ip))).collect(),
            nodes: scene.nodes.iter().map(|name| (name, node(name))).collect(),
            endpoints: Vec::new(),
            calls: Vec::new(),
            earlier_calls: Vec::new(),
            later_calls: Vec::new(),
            listener_updates: is_policy
                .then(|| scene.enforcers().iter().map(|it| (it.pod.clone(), Vec::new())).collect()),
            mesh: scene.mesh.as_ref().map(MeshLife::new),
            has_routes: false,
            has_signals: false,
            connections: Connections::new(scene, events.len(), pod_names),
            by_node: Default::default(),
            first_successes: Default::default(),
        };

        let mut requests = Vec::new();
        for event @ Event { stamp, body } in events {
            match body {
                Body::Act(act) => timeline.acts.push((*stamp, act)),
                Body::Heal => _ = timeline.heal.get_or_insert(*stamp),
                Body::Api(what) => timeline.fold_api(*stamp, what),
                Body::Node { node, what } => {
                    match (what, &mut timeline.mesh) {
                        (NodeEvent::Routed(route), _) if route.service != scene.service => continue,
                        (NodeEvent::Routed(route), None) => {
                            timeline.connections.fold_route(event, route)
                        }
                        (NodeEvent::Routed(route), Some(mesh)) => {
                            _ = mesh.bypassed.get_or_insert(route)
                        }
                        (NodeEvent::Commit { .. }, Some(_)) => continue,
                        _ => {}
                    }
                    timeline.nodes.get_mut(node).into_iter().for_each(|it| it.fold(*stamp, what));
                }
                Body::Pod { netns, what } => {
                    let Some((pod, mains)) = owners.get(netns) else { continue };
                    timeline.has_signals |= matches!(what, PodEvent::Signalled { .. });
                    timeline.connections.fold_pod(event, pod, what);
                    timeline.mesh.iter_mut().for_each(|it| it.fold_pod(stamp, pod, what));
                    let life = timeline.pods.entry(pod).or_default();
                    life.fold(event, what, mains, scene.target_port);
                }
                Body::Proxy { pod, what } => timeline.fold_proxy(event, pod, what),
                Body::Request(_) => requests.push(event),
            }
        }
        // A gate ends by itself.
        let gate_end = timeline.gate().map(|gate| Stamp::at(gate.end, Source::Kernel));
        timeline.heal = timeline.heal.or(gate_end);
        timeline.resume = timeline.heal;
        timeline.has_routes = timeline.nodes.values().any(|it| !it.first_routed.is_empty());
        timeline.has_signals |= timeline.nodes.values().all(|it| it.counted_no("signal"));

        timeline.connections.group();
        timeline.calls = timeline.join(&requests);
        timeline.join_mesh();
        let later_index = timeline.calls.partition_point(|it| it.stamp.earliest <= observed.end);
        timeline.later_calls = timeline.calls.split_off(later_index);
        timeline.exclude_earlier_calls(|request| request.latest < observed.start);
        timeline
    }

    /// Moves the requests whose stamp satisfies `is_earlier` from `calls` to `earlier_calls`.
    pub(crate) fn exclude_earlier_calls(&mut self, is_earlier: impl Fn(Stamp) -> bool) {
        self.earlier_calls.extend(self.calls.extract_if(.., |call| is_earlier(call.stamp)));
        self.earlier_calls.sort_by_key(|call| call.stamp.earliest);
    }

    fn join(&mut self, requests: &[&'a Event]) -> Vec<Call<'a>> {
        // Runs differ a little in size, and a block of the same size can take the last one's place.
        let mut calls = Vec::with_capacity(requests.len().next_power_of_two());
        for Event { stamp, body } in requests {
            let Body::Request(request) = body else { continue };
            calls.extend(self.connections.join(self.scene, self.observed.start, *stamp, request));
        }
        calls
    }

    fn fold_api(&mut self, stamp: Stamp, event: &'a ApiEvent) {
        match event {
            ApiEvent::Pod(state) => {
                self.pods.entry(&state.pod).or_default().fold_state(stamp, state)
            }
            ApiEvent::PodGone(pod) => {
                _ = self.pods.entry(pod).or_default().gone.get_or_insert(stamp)
            }
            ApiEvent::Endpoints(ready) if stamp.source == Source::Watch => {
                self.endpoints.push((stamp, ready));
            }
            ApiEvent::Endpoints(_) | ApiEvent::WatchBroke { .. } | ApiEvent::Listed { .. } => {}
        }
    }
}

/// Events with equal stamps are ordered by their content, never by their place in the record.
fn in_time_order<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<&'a Event> {
    // Sorting is much faster with each key beside its event's address than behind it.
    let mut sorted: Vec<_> =
        events.into_iter().map(|event| (event.stamp.earliest, event)).collect();
    sorted.sort_by_key(|&(earliest, _)| earliest);
    for tied in sorted.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        tied.sort_by_cached_key(|(_, event)| {
            let generation = match event.body {
                Body::Node { what: NodeEvent::Commit { generation, .. }, .. } => generation,
                _ => 0,
            };
            (event.stamp.latest, generation, format!("{event:?}"))
        });
    }
    let mut events: Vec<_> = sorted.into_iter().map(|(_, event)| event).collect();
    events.shrink_to_fit();
    events
}

/// Each namespace's pod, with every main process that it had. It may be named after its first events.
fn owners<'a>(
    scene: &'a Scene,
    events: &'a [Event],
) -> HashMap<NetnsId, (&'a PodName, Vec<Pid>), RandomState> {
    let naming = |event: &'a Event| match &event.body {
        Body::Pod { netns, what: PodEvent::Named { pod, pid } } => Some((*netns, pod, *pid)),
        _ => None,
    };
    let named = in_time_order(events.iter().filter(|it| naming(it).is_some()));
    let named = named.into_iter().filter_map(naming);
    let mut owners = HashMap::default();
    for (netns, pod, pid) in scene.members().map(|it| (it.netns, &it.pod, it.pid)).chain(named) {
        owners.entry(netns).or_insert((pod, Vec::new())).1.push(pid);
    }
    owners
}
