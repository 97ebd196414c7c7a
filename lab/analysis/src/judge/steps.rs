//! The steps by which replicas left and came. Times are nanoseconds from the trigger.

use std::ops::Not;

use lab_model::{Instant, NodeName, PodName, Span, Stamp};
use serde::Serialize;

use super::times::Step;
use crate::{Timeline, timeline::first_since};

/// The steps of a replica's leaving that all nodes share. One that was not seen is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Steps {
    /// The replica.
    pub pod: PodName,
    /// The watch event with its deletion arrived.
    pub watch_event_ns: Option<Span>,
    /// The EndpointSlice without it arrived.
    pub endpoint_slice_ns: Option<Span>,
    /// It was sent SIGTERM.
    pub sigterm_ns: Option<Span>,
    /// It closed its listener.
    pub listener_close_ns: Option<Span>,
    /// It exited.
    pub exit_ns: Option<Span>,
    /// It listened again, after a restart.
    pub listening_again_ns: Option<Span>,
}

/// When one node dropped one replica.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeDrop {
    /// The node.
    pub node: NodeName,
    /// The replica.
    pub pod: PodName,
    /// It had not, at this time. If it never did, this is the end of the run.
    pub earliest_ns: Span,
    /// It had, by this time. `None` if it never did, or if there is only a lower bound.
    pub latest_ns: Option<Span>,
    /// Whether its rules could not be read. Then `earliest_ns` is its last connection to the
    /// replica, or the trigger if none came after that.
    #[serde(skip_serializing_if = "Not::not")]
    pub lower_bound: bool,
    /// The failed requests that it sent to this replica. `None` if the record has no routes.
    pub failures: Option<usize>,
}

impl NodeDrop {
    /// Its last connection to the replica, if that stands in for the drop and came after the trigger.
    pub(crate) fn last_connection(&self) -> Option<Span> {
        Some(self.earliest_ns).filter(|it| self.lower_bound && it.0 > 0)
    }
}

/// The steps of a new replica's coming. One that was not seen is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Arrival {
    /// The replica.
    pub pod: PodName,
    /// The watch event with its Ready condition arrived.
    pub ready_ns: Option<Span>,
    /// The EndpointSlice with it arrived.
    pub endpoint_slice_ns: Option<Span>,
    /// What each node did.
    pub nodes: Vec<NodeAdd>,
}

/// When one node began to use a new replica.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeAdd {
    /// The node.
    pub node: NodeName,
    /// Its rules did not have the replica at this time. If they never did, this is the run's end.
    pub earliest_ns: Span,
    /// They did by this time.
    pub latest_ns: Option<Span>,
    /// Whether its rules could not be read. Then those two are the trigger and its first SYN.
    #[serde(skip_serializing_if = "Not::not")]
    pub upper_bound: bool,
    /// Its first SYN left for the replica.
    pub first_packet_ns: Option<Span>,
}

/// The replicas of the scene that left, for good or for a time, in the order in which they began to.
pub(super) fn departures(timeline: &Timeline<'_>, trigger: Instant) -> Vec<Steps> {
    let all = timeline.replicas().map(|(pod, _)| {
        let seen = |step: Step| step.of_leaver(timeline, pod).map(|it| it.latest - trigger);
        Steps {
            pod: pod.clone(),
            watch_event_ns: seen(Step::WatchEvent),
            endpoint_slice_ns: seen(Step::EndpointSlice),
            sigterm_ns: seen(Step::Sigterm),
            listener_close_ns: seen(Step::ListenerClose),
            exit_ns: seen(Step::Exit),
            listening_again_ns: seen(Step::ListeningAgain),
        }
    });
    let began = |it: &Steps| {
        let steps = [
            it.watch_event_ns,
            it.endpoint_slice_ns,
            it.sigterm_ns,
            it.listener_close_ns,
            it.exit_ns,
        ];
        steps.into_iter().flatten().min()
    };
    let mut left: Vec<_> = all.filter(|it| began(it).is_some()).collect();
    left.sort_by_key(began);
    left
}

/// A node need not drop a replica that comes back, and then has no entry for it.
pub(super) fn propagation(
    timeline: &Timeline<'_>,
    pod: &PodName,
    trigger: Instant,
) -> Vec<NodeDrop> {
    let must_drop = timeline.pods.get(pod).is_some_and(|life| life.left_for_good());
    let has_routes = timeline.calls.iter().any(|call| call.route.is_some());
    let drops = timeline.nodes.keys().map(|&node| {
        let lower_bound = timeline.is_unread(node);
        let (earliest_ns, latest_ns) = if lower_bound {
            let last = timeline.last_connection(node, pod, None);
            (last.map_or(trigger, |it| it.earliest.max(trigger)) - trigger, None)
        } else {
            bounds(timeline, timeline.dropped(node, pod, trigger), trigger)
        };
        let sent_there = (timeline.calls_from(node))
            .filter(|call| !call.succeeded() && timeline.is_routed_to(call, pod));
        let failures = (has_routes && !timeline.is_blind(node)).then(|| sent_there.count());
        let (node, pod) = (node.clone(), pod.clone());
        NodeDrop { node, pod, earliest_ns, latest_ns, lower_bound, failures }
    });
    drops.filter(|it| must_drop || it.latest_ns.is_some()).collect()
}

/// The replicas that the run made, in the order in which they became ready.
pub(super) fn arrivals(timeline: &Timeline<'_>, trigger: Instant) -> Vec<Arrival> {
    let after = |stamp: Option<Stamp>| stamp.map(|it| it.latest - trigger);
    let all = timeline.newcomers().map(|(pod, life)| {
        let (backend, reused) = (timeline.backend(pod), timeline.find_address_reuse(pod));
        let since = reused.unwrap_or(trigger);
        let nodes = timeline.nodes.iter().map(|(&node, did)| {
            let added =
                backend.and_then(|it| first_since(&did.commits, since, |all| all.contains(&it)));
            let first_packet_ns = after(match reused {
                None => backend.and_then(|backend| did.first_routed.get(&backend).copied()),
                // `first_routed` has the time of the address's previous owner.
                Some(_) => (timeline.calls_from(node))
                    .find(|call| timeline.is_routed_to(call, pod))
                    .and_then(|call| Some(call.route?.0)),
            });
            let upper_bound = did.is_unread;
            let (earliest_ns, latest_ns) = if upper_bound {
                (Span(0), first_packet_ns)
            } else {
                bounds(timeline, added, trigger)
            };
            NodeAdd { node: node.clone(), earliest_ns, latest_ns, upper_bound, first_packet_ns }
        });
        let listed = backend
            .and_then(|it| first_since(&timeline.endpoints, since, |all| all.contains(&it.ip())));
        Arrival {
            pod: pod.clone(),
            ready_ns: after(life.ready),
            endpoint_slice_ns: after(listed),
            nodes: nodes.collect(),
        }
    });
    let mut arrivals: Vec<_> = all.collect();
    arrivals.sort_by_key(|it| (it.ready_ns.is_none(), it.ready_ns));
    arrivals
}

pub(super) fn bounds(
    timeline: &Timeline<'_>,
    commit: Option<Stamp>,
    trigger: Instant,
) -> (Span, Option<Span>) {
    let earliest = commit.map_or(timeline.observed.end, |it| it.earliest);
    (earliest - trigger, commit.map(|it| it.latest - trigger))
}
