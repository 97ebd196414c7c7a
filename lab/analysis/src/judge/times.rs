//! A run's steps as one table, with both bounds of each. Times are nanoseconds from the trigger.

use std::fmt;

use lab_model::{NodeName, PodName, Span, Stamp};
use serde::Serialize;

use super::steps::{Arrival, NodeDrop, Steps, arrivals, bounds, departures, propagation};
use crate::Timeline;

/// Which way a replica is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    /// Out of the Service, for good or for a time.
    Leaving,
    /// Into it.
    New,
}

/// A step on either way, in the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The watch event with its deletion arrived.
    WatchEvent,
    /// The watch event with its Ready condition arrived.
    Ready,
    /// The EndpointSlice with the change arrived.
    EndpointSlice,
    /// It was sent SIGTERM.
    Sigterm,
    /// It closed its listener.
    ListenerClose,
    /// It exited.
    Exit,
    /// It listened again, after a restart.
    ListeningAgain,
    /// A node's rules dropped it.
    Dropped,
    /// A node whose rules cannot be read sent it a last connection. The drop came after that.
    LastConnection,
    /// A node's rules took it up.
    Added,
    /// A node's first SYN left for it.
    FirstPacket,
}

/// When one replica took one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepTime {
    /// Which way it was going.
    pub way: Way,
    /// Its place among those that went that way, from 1. Unlike a name, this holds over runs.
    pub nth: usize,
    /// The replica.
    pub pod: PodName,
    /// The step.
    pub step: Step,
    /// The node, if each has this step.
    pub node: Option<NodeName>,
    /// It had not come before this time.
    pub earliest_ns: Span,
    /// It had come by this time. `None` if it is censored: due, but not seen by the run's end.
    pub latest_ns: Option<Span>,
}

impl Step {
    /// Those of a leaving replica that all nodes share.
    const SHARED: [Self; 6] = [
        Self::WatchEvent,
        Self::EndpointSlice,
        Self::Sigterm,
        Self::ListenerClose,
        Self::Exit,
        Self::ListeningAgain,
    ];

    /// In words. A node's name may follow.
    pub fn label(self) -> &'static str {
        match self {
            Self::WatchEvent => "watch event",
            Self::Ready => "Ready",
            Self::EndpointSlice => "EndpointSlice change",
            Self::Sigterm => "stop signal",
            Self::ListenerClose => "listener closed",
            Self::Exit => "process exited",
            Self::ListeningAgain => "listening again",
            Self::Dropped => "dropped by",
            Self::LastConnection => "last connection from",
            Self::Added => "added by",
            Self::FirstPacket => "first packet from",
        }
    }

    /// When a leaving replica took one of the shared steps.
    pub(super) fn of_leaver(self, timeline: &Timeline<'_>, pod: &PodName) -> Option<Stamp> {
        let life = timeline.pods.get(pod)?;
        match self {
            Self::WatchEvent => life.deleted,
            Self::EndpointSlice => timeline.unlisted(pod, timeline.trigger()),
            Self::Sigterm => life.terminated.first().copied(),
            Self::ListenerClose => life.outages.first().map(|it| it.closed),
            Self::Exit => life.exited.first().copied(),
            Self::ListeningAgain => life.outages.first()?.reopened,
            _ => None,
        }
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Every step that a replica took in a run, and each that was due and did not come.
pub fn step_times(timeline: &Timeline<'_>) -> Vec<StepTime> {
    let trigger = timeline.trigger();
    let left = departures(timeline, trigger);
    let drops = Vec::from_iter(left.iter().flat_map(|it| propagation(timeline, &it.pod, trigger)));
    tabulate(timeline, &left, &drops, &arrivals(timeline, trigger))
}

/// The same, from steps that have been worked out already.
pub(super) fn tabulate(
    timeline: &Timeline<'_>,
    departures: &[Steps],
    drops: &[NodeDrop],
    arrivals: &[Arrival],
) -> Vec<StepTime> {
    let (trigger, mut times) = (timeline.trigger(), Vec::new());
    let mut add =
        |(way, nth, pod): (Way, usize, &PodName), step, node, (earliest_ns, latest_ns)| {
            times.push(StepTime { way, nth, pod: pod.clone(), step, node, earliest_ns, latest_ns });
        };
    for (nth, left) in (1..).zip(departures) {
        let who = (Way::Leaving, nth, &left.pod);
        let must_go = timeline.pods[&left.pod].left_for_good();
        for step in Step::SHARED {
            let stamp = step.of_leaver(timeline, &left.pod);
            if stamp.is_some() || (must_go && step == Step::EndpointSlice) {
                add(who, step, None, bounds(timeline, stamp, trigger));
            }
        }
        for drop in drops.iter().filter(|it| it.pod == left.pod) {
            let node = Some(drop.node.clone());
            if let Some(last) = drop.last_connection() {
                add(who, Step::LastConnection, node, (last, Some(last)));
            } else if !drop.lower_bound {
                add(who, Step::Dropped, node, (drop.earliest_ns, drop.latest_ns));
            }
        }
    }
    let at = |time: Option<Span>| (time.unwrap_or(timeline.observed.end - trigger), time);
    for (nth, came) in (1..).zip(arrivals) {
        let who = (Way::New, nth, &came.pod);
        add(who, Step::Ready, None, at(came.ready_ns));
        add(who, Step::EndpointSlice, None, at(came.endpoint_slice_ns));
        for it in came.nodes.iter().filter(|it| !it.upper_bound) {
            add(who, Step::Added, Some(it.node.clone()), (it.earliest_ns, it.latest_ns));
        }
        // A client that keeps its connections sends none, and a run may end before one is due.
        for it in came.nodes.iter().filter(|it| it.first_packet_ns.is_some()) {
            add(who, Step::FirstPacket, Some(it.node.clone()), at(it.first_packet_ns));
        }
    }
    times
}
