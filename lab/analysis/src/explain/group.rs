//! Requests, grouped by cause.

use std::{cmp::Reverse, collections::BTreeMap};

use lab_model::{NodeName, Span, event::Outcome};
use serde::{Serialize, Serializer};

use super::{Cause, Kind, Story};
use crate::{
    remedy::{Action, Remedy, RemedySelector},
    timeline::Call,
};

/// The requests of one cause that have the same remedy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    /// The cause.
    pub kind: Kind,
    /// For a backoff, why the connect that began it failed.
    pub after: Option<Kind>,
    /// Both, in words.
    pub cause: String,
    /// What to do about it.
    pub remedy: Remedy,
    /// How many requests it has.
    pub requests: usize,
    /// How many ended in each way.
    #[serde(serialize_with = "by_name")]
    pub outcomes: BTreeMap<Outcome, usize>,
    /// How many came from each node.
    pub nodes: BTreeMap<NodeName, usize>,
    /// How long the slowest took.
    pub slowest_ns: Span,
    /// The first.
    pub example: Story,
}

fn by_name<S: Serializer>(counts: &BTreeMap<Outcome, usize>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(counts.iter().map(|(outcome, count)| (outcome.to_string(), count)))
}

/// Groups in the making.
pub(crate) struct Grouping(BTreeMap<(Kind, Option<Kind>, Action), Group>);

impl Grouping {
    pub(crate) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn add<'a>(
        &mut self,
        run: usize,
        selector: &RemedySelector<'_, 'a>,
        call: &Call<'a>,
        cause: Option<&Cause<'a>>,
    ) {
        let kind = cause.map_or(Kind::Unexplained, Cause::kind);
        let after = cause.map(|it| it.root().kind()).filter(|root| *root != kind);
        let action = selector.select_action(call, cause);
        let group = self.0.entry((kind, after, action)).or_insert_with(|| Group {
            kind,
            after,
            cause: format_title(kind, after, action),
            remedy: selector.select_remedy(call, cause),
            requests: 0,
            outcomes: BTreeMap::new(),
            nodes: BTreeMap::new(),
            slowest_ns: Span(0),
            example: Story::with_selector(run, selector, call),
        });
        group.remedy.add_duration(selector.measure_duration(action, call, cause));
        group.requests += 1;
        *group.outcomes.entry(call.request.outcome).or_default() += 1;
        *group.nodes.entry(call.client.node.clone()).or_default() += 1;
        group.slowest_ns = group.slowest_ns.max(call.stamp.estimate().width());
    }

    pub(crate) fn merge(&mut self, other: &Group) {
        let entry =
            self.0.entry((other.kind, other.after, other.remedy.action)).and_modify(|group| {
                group.remedy.add_duration(other.remedy.durations);
                group.requests += other.requests;
                add_counts(&mut group.outcomes, &other.outcomes);
                add_counts(&mut group.nodes, &other.nodes);
                group.slowest_ns = group.slowest_ns.max(other.slowest_ns);
            });
        entry.or_insert_with(|| other.clone());
    }

    pub(crate) fn largest_first(self) -> Vec<Group> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.requests));
        groups
    }
}

fn format_title(kind: Kind, after: Option<Kind>, action: Action) -> String {
    let qualifier = action.get_qualifier().map(|text| format!(", {text}")).unwrap_or_default();
    match after {
        Some(root) => format!("{} (its connect: {}{qualifier})", kind.title(), root.title()),
        None => format!("{}{qualifier}", kind.title()),
    }
}

fn add_counts<K: Clone + Ord>(sum: &mut BTreeMap<K, usize>, more: &BTreeMap<K, usize>) {
    more.iter().for_each(|(key, count)| *sum.entry(key.clone()).or_default() += count);
}
