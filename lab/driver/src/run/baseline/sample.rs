//! The requests of a few seconds without a trigger.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use lab_model::{Span, Stamp, event::Outcome};

/// Request Timeout and Too Many Requests, which signal overload.
const OVERLOAD_STATUSES: [u16; 2] = [408, 429];

/// Ordered by the requests' start times.
#[derive(Clone, Default)]
pub(super) struct Sample(pub(super) Vec<(Stamp, Outcome)>);

impl Sample {
    pub(super) fn count_failures(&self) -> usize {
        self.iter_failures().count()
    }

    pub(super) fn has_success(&self) -> bool {
        self.count_failures() < self.0.len()
    }

    pub(super) fn get_failure_share(&self) -> f64 {
        self.count_failures() as f64 / self.0.len().max(1) as f64
    }

    /// The most frequent outcome first.
    pub(super) fn group_failures(&self) -> Vec<(Outcome, usize)> {
        let mut counts = BTreeMap::<_, usize>::new();
        self.iter_failures().for_each(|outcome| *counts.entry(outcome).or_default() += 1);
        let mut groups = Vec::from_iter(counts);
        groups.sort_by_key(|&(_, count)| Reverse(count));
        groups
    }

    pub(super) fn is_rate_limited(&self) -> bool {
        self.iter_failures()
            .any(|outcome| OVERLOAD_STATUSES.map(Outcome::Status).contains(&outcome))
    }

    /// The median latency of the first and of the last third.
    pub(super) fn get_latencies(&self) -> [Span; 2] {
        self.split_thirds().map(|requests| {
            let mut latencies = Vec::from_iter(requests.iter().map(|(stamp, _)| stamp.width()));
            latencies.sort();
            latencies.get(latencies.len() / 2).copied().unwrap_or_default()
        })
    }

    /// The 4xx statuses of the last third, except those that signal overload. A status that has
    /// ceased by then belonged to the service's start-up.
    pub(super) fn list_client_errors(&self) -> BTreeSet<u16> {
        let [_, last_third] = self.split_thirds();
        let statuses = last_third.iter().filter_map(|&(_, outcome)| match outcome {
            Outcome::Status(status @ 400..500) => Some(status),
            _ => None,
        });
        statuses.filter(|status| !OVERLOAD_STATUSES.contains(status)).collect()
    }

    fn iter_failures(&self) -> impl Iterator<Item = Outcome> {
        self.0.iter().map(|&(_, outcome)| outcome).filter(|&outcome| outcome != Outcome::Ok)
    }

    fn split_thirds(&self) -> [&[(Stamp, Outcome)]; 2] {
        let length = self.0.len().div_ceil(3);
        [&self.0[..length], &self.0[self.0.len() - length..]]
    }
}
