//! A run's requests, sorted into series of like ones.

use std::collections::BTreeMap;

use lab_model::{NodeName, Span};

use crate::{
    Timeline,
    explain::{self, Fate, RequestId},
};

/// Of one series, this many requests get their story.
const STORIES: usize = 200;

/// The requests of one node that went to one pod and ended alike, by their beginning.
#[derive(Debug)]
pub(super) struct Series {
    pub(super) node: NodeName,
    pub(super) row: Row,
    /// Their outcome.
    pub(super) ending: String,
    /// Their cause, or who served them.
    pub(super) title: String,
    pub(super) sent: Vec<Sent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Row {
    Served,
    Masked,
    Failed,
}

#[derive(Debug)]
pub(super) struct Sent {
    pub(super) number: u64,
    pub(super) from: Span,
    pub(super) to: Span,
    /// Its id for `lab explain`, and what happened to it.
    pub(super) story: Option<Box<[String; 2]>>,
}

/// Each story that is told is taken off `stories_left`. The first of a series is always told.
pub(super) fn series(run: usize, timeline: &Timeline<'_>, stories_left: &mut usize) -> Vec<Series> {
    let trigger = timeline.trigger();
    let mut all = BTreeMap::new();
    for call in &timeline.calls {
        let (fate, request) = (explain::fate(timeline, call), call.request);
        let row = match fate {
            Fate::Served => Row::Served,
            Fate::Masked(..) => Row::Masked,
            Fate::Failed(_) => Row::Failed,
        };
        let (node, kind, server) = (&call.client.node, fate.kind(), request.answered_by.as_ref());
        let root = fate.cause().map(|it| it.root().kind());
        let series =
            all.entry((node, row, request.outcome, kind, root, server)).or_insert_with(|| {
                let served = || server.map_or("served".into(), |pod| format!("served by {pod}"));
                let title = kind.map_or_else(served, |it| it.title().into());
                let ending = request.outcome.to_string();
                Series { node: node.clone(), row, ending, title, sent: Vec::new() }
            });
        let is_told = row != Row::Served && series.sent.len() < STORIES.min(*stories_left).max(1);
        let story = is_told.then(|| {
            *stories_left = stories_left.saturating_sub(1);
            Box::new([RequestId::of(run, call).to_string(), fate.summary(timeline, call)])
        });
        let (from, to) =
            (call.stamp.estimate().earliest - trigger, call.stamp.estimate().latest - trigger);
        series.sent.push(Sent { number: request.id, from, to, story });
    }
    all.into_values().collect()
}
