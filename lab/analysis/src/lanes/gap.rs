//! The race between a replica's closing and each node's dropping it.

use std::cmp::Reverse;

use lab_model::{NodeName, PodName, Span, Stamp};

use crate::Timeline;

/// How one node fared when one replica closed its listener.
#[derive(Debug)]
pub(super) struct Gap<'a> {
    pub(super) node: &'a NodeName,
    pub(super) pod: &'a PodName,
    pub(super) closed: Stamp,
    pub(super) end: End,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    /// The node had dropped the replica already, so there was no gap.
    Forestalled(Stamp),
    Dropped(Stamp),
    Reopened(Stamp),
    /// The node's rules could not be read, and this was its last connection to the closed replica.
    LastConnection(Stamp),
    /// The run ended first.
    Unseen,
}

/// The outcome of such a race. The greater is the worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Race {
    /// The node dropped the replica at least this long before it closed.
    Margin(Reverse<Span>),
    /// It could send the closed replica new connections for at most this long.
    Gap(Span),
    /// It still could after this long, and the end of that was not seen.
    OpenGap(Span),
}

impl Gap<'_> {
    pub(super) fn race(&self, timeline: &Timeline<'_>) -> Race {
        let closed = self.closed;
        match self.end {
            End::Forestalled(dropped) => Race::Margin(Reverse(closed.earliest - dropped.latest)),
            End::Dropped(end) | End::Reopened(end) => Race::Gap(end.latest - closed.earliest),
            End::LastConnection(last) => Race::OpenGap(last.earliest - closed.latest),
            End::Unseen => Race::OpenGap(timeline.observed.end - closed.latest),
        }
    }
}

/// The worst of a run's races, if a replica closed.
pub(crate) fn worst_race(timeline: &Timeline<'_>) -> Option<Race> {
    gaps(timeline).iter().map(|gap| gap.race(timeline)).max()
}

/// One for each node and each time that a replica of the scene closed within the run.
pub(super) fn gaps<'a>(timeline: &Timeline<'a>) -> Vec<Gap<'a>> {
    let outages = timeline.replicas().flat_map(|(pod, life)| {
        let within = life.outages.iter().filter(|it| it.closed.latest <= timeline.observed.end);
        within.filter_map(move |outage| Some((pod, timeline.backend(pod)?, outage)))
    });
    let gaps = outages.flat_map(|(pod, backend, outage)| {
        timeline.nodes.iter().filter_map(move |(&node, did)| {
            let earlier = did.throughout(outage.closed, |all| !all.contains(&backend));
            let dropped = timeline.dropped(node, pod, outage.closed.earliest);
            let end = match (earlier, dropped, outage.reopened) {
                (.., reopened) if did.is_unread => {
                    let last = timeline.last_connection(node, pod, reopened.map(|it| it.earliest));
                    End::LastConnection(last.filter(|it| it.earliest > outage.closed.latest)?)
                }
                (Some(dropped), ..) => End::Forestalled(dropped),
                (_, Some(dropped), reopened)
                    if reopened.is_none_or(|it| dropped.latest <= it.latest) =>
                {
                    End::Dropped(dropped)
                }
                (.., reopened) => reopened.map_or(End::Unseen, End::Reopened),
            };
            Some(Gap { node, pod, closed: outage.closed, end })
        })
    });
    gaps.collect()
}
