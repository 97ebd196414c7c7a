//! One run's events in words, each in the lane of whoever it happened to. Requests are not here.

mod api;
mod gap;
mod node;
mod pod;
mod trigger;
mod words;

use std::net::SocketAddr;

use lab_model::{Instant, NodeName, PodName, Span, Stamp};
use serde::Serialize;

use self::words::{change, ending};
pub(crate) use self::{
    gap::{Race, worst_race},
    words::{ShortNodes, readable},
};
use crate::Timeline;

/// What happened to one party.
#[derive(Debug, Serialize)]
pub(crate) struct Lane {
    pub(crate) title: String,
    /// What the title leaves out, such as the full name.
    pub(crate) detail: String,
    /// The node, if it is one's lane.
    #[serde(skip)]
    pub(crate) node: Option<NodeName>,
    /// What lasted.
    pub(crate) bands: Vec<Entry>,
    /// What happened at one instant between an entry's two times.
    pub(crate) marks: Vec<Entry>,
}

/// Something in a lane. Its times count from the trigger.
#[derive(Debug, Serialize)]
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    /// A few words.
    pub(crate) label: String,
    /// A sentence, for a reader who does not know them.
    pub(crate) text: String,
    pub(crate) from: Span,
    pub(crate) to: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Event,
    /// A commit that left the Service's backends as they were.
    Minor,
    Fault,
    Predicted,
    Gap,
    Margin,
    /// A replica listens.
    Up,
    /// It does not.
    Down,
}

/// The trigger, the API server, the pods and the nodes. A lane in which nothing happened is left
/// out, unless it is a node's.
pub(crate) fn lanes(timeline: &Timeline<'_>) -> Vec<Lane> {
    let writer = Writer { timeline, trigger: timeline.trigger() };
    let mut lanes = vec![trigger::lane(&writer), api::lane(&writer)];
    lanes.extend(pod::lanes(&writer));
    lanes.extend(node::lanes(&writer));
    lanes.retain(|it| it.node.is_some() || !it.bands.is_empty() || !it.marks.is_empty());
    lanes
}

impl Lane {
    pub(crate) fn new(title: impl ToString, detail: impl ToString) -> Self {
        let (title, detail) = (title.to_string(), detail.to_string());
        Self { title, detail, node: None, bands: Vec::new(), marks: Vec::new() }
    }
}

/// Makes one run's entries.
struct Writer<'t, 'a> {
    timeline: &'t Timeline<'a>,
    trigger: Instant,
}

impl Writer<'_, '_> {
    fn band(
        &self,
        kind: Kind,
        [from, to]: [Instant; 2],
        label: impl ToString,
        text: impl ToString,
    ) -> Entry {
        let (label, text) = (label.to_string(), text.to_string());
        Entry { kind, label, text, from: from - self.trigger, to: to.max(from) - self.trigger }
    }

    fn mark(&self, stamp: Stamp, label: impl ToString, text: impl ToString) -> Entry {
        self.band(Kind::Event, [stamp.earliest, stamp.latest], label, text)
    }

    fn short<'n>(&self, pod: &'n PodName) -> &'n str {
        if self.timeline.scene.redis.as_ref().is_some_and(|it| it.pod == *pod) {
            return "Redis";
        }
        ending(pod.as_str(), self.timeline.pods.keys().map(|it| it.as_str()))
    }

    fn format_backend(&self, backend: SocketAddr, time: Stamp) -> String {
        let pod = self.timeline.find_pod(backend, time);
        pod.map_or_else(|| backend.ip().to_string(), |(pod, _)| self.short(pod).into())
    }
}
