//! What one counted run shows. Times are nanoseconds from the trigger.

use std::collections::BTreeSet;

use lab_model::{NodeName, Span};
use serde::Serialize;

use super::{
    Terms,
    check::{Check, Checker, Predicted, node_drop},
    mesh::MeshFindings,
    rules::Rules,
    steps::{self, Arrival, NodeDrop, Steps},
    times::{StepTime, tabulate},
};
use crate::{
    Timeline,
    band::Band,
    explain::{self, Cause, Fate, Group, Grouping},
    ledger::Ledger,
    remedy::{Remedy, RemedySelector, Shutdown},
    timeline::Call,
};

/// One counted run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Findings {
    /// Its place in the record, from 1.
    pub run: usize,
    /// Which of the cell's clusters it was on, from 0.
    pub environment: u32,
    /// The requests that overlap it.
    pub requests: usize,
    /// Those that did not succeed.
    pub failures: usize,
    /// Those of them for which the events show no cause.
    pub unexplained: usize,
    /// What the prediction is about, in the verdict's unit.
    pub value: Option<f64>,
    /// How the run contradicts the prediction, if it does.
    pub contradiction: Option<String>,
    /// How a band was too short though the mechanism was right, if it was.
    pub tail: Option<String>,
    /// What had not come when the run ended, if anything.
    pub censored: Option<String>,
    /// The nodes whose rules could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<NodeName>,
    /// The 4xx statuses that count as served, because the service returned them at rest.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub accepted_statuses: BTreeSet<u16>,
    /// The way out of each replica that left.
    pub steps: Vec<Steps>,
    /// For each of those and each node, the commit that dropped it.
    pub propagation: Vec<NodeDrop>,
    /// The way in of each new replica.
    pub arrivals: Vec<Arrival>,
    /// For a link fault, its start and end in every pod.
    pub gate_ns: Option<[Span; 2]>,
    /// For a link fault, its counts.
    pub ledger: Option<Ledger>,
    /// If nodes were on other kernels, the largest error of their clocks. All bounds include it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_error_ns: Option<Span>,
    /// In a mesh, what its proxies did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<MeshFindings>,
    /// The failures, by cause, the largest group first.
    pub causes: Vec<Group>,
    /// The requests that succeeded only on a second try, likewise.
    pub masked: Vec<Group>,
    /// The remedy for a preStop hook that ended before its sleep did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_hook: Option<Remedy>,
    /// What a preStop sleep must cover.
    #[serde(skip)]
    pub shutdowns: Vec<Shutdown>,
    /// Its steps, propagation and arrivals as one table.
    #[serde(skip)]
    pub times: Vec<StepTime>,
    /// Where the prediction's bands fell in this run.
    #[serde(skip)]
    pub(crate) predicted: Vec<Predicted>,
    /// For a calibration: how long each node took, or `None` if it never made the change.
    #[serde(skip)]
    pub(super) delays: Vec<Option<Band>>,
}

/// A request that did not succeed.
pub(super) struct Failure<'t, 'a> {
    pub(super) call: &'t Call<'a>,
    pub(super) cause: Option<Cause<'a>>,
}

impl<'a> Failure<'_, 'a> {
    pub(super) fn story(&self, timeline: &Timeline<'a>) -> String {
        format!(
            "request {} from {} at {:+} ({}): {}",
            self.call.request.id,
            self.call.client.node,
            self.call.stamp.earliest - timeline.trigger(),
            self.call.request.outcome,
            Fate::Failed(self.cause.clone()).summary(timeline, self.call),
        )
    }
}

impl Findings {
    pub(super) fn new(
        (run, environment): (usize, u32),
        timeline: &Timeline<'_>,
        ledger: Option<Ledger>,
        terms: &Terms,
    ) -> Self {
        let (trigger, rules) = (timeline.trigger(), terms.rules);
        let (mut failures, mut causes, mut masked) = (Vec::new(), Grouping::new(), Grouping::new());
        let selector = RemedySelector::new(timeline);
        for call in &timeline.calls {
            match explain::fate(timeline, call) {
                Fate::Served => {}
                Fate::Masked(_, cause) => masked.add(run, &selector, call, cause.as_ref()),
                Fate::Failed(cause) => {
                    causes.add(run, &selector, call, cause.as_ref());
                    failures.push(Failure { call, cause });
                }
            }
        }
        let Check { value, contradiction, tail, censored, predicted } =
            Checker::new(timeline, &failures, terms).against(&terms.prediction);
        let steps = steps::departures(timeline, trigger);
        let propagation: Vec<_> =
            steps.iter().flat_map(|it| steps::propagation(timeline, &it.pod, trigger)).collect();
        let arrivals = steps::arrivals(timeline, trigger);
        let never_dropped = (propagation.iter())
            .find(|it| it.latest_ns.is_none() && !it.lower_bound && rules.has_evidence())
            .map(|it| format!("{} had not dropped {} after {}", it.node, it.pod, it.earliest_ns));
        let unmet = timeline.observed.unmet.as_ref().map(|it| format!("at its end, {it}"));
        Self {
            run,
            environment,
            requests: timeline.calls.len(),
            failures: failures.len(),
            unexplained: failures.iter().filter(|it| it.cause.is_none()).count(),
            value,
            contradiction,
            tail,
            censored: censored.or(never_dropped).or(unmet),
            unread: timeline.scene.unread.clone(),
            accepted_statuses: timeline.scene.accepted_statuses.clone(),
            times: tabulate(timeline, &steps, &propagation, &arrivals),
            steps,
            propagation,
            arrivals,
            gate_ns: timeline.gate().map(|gate| [gate.start - trigger, gate.end - trigger]),
            ledger,
            clock_error_ns: timeline.clock_error(),
            mesh: MeshFindings::new(timeline),
            causes: causes.largest_first(),
            masked: masked.largest_first(),
            failed_hook: selector.find_hook_remedy(),
            shutdowns: selector.shutdowns,
            predicted,
            delays: delays(timeline, rules).unwrap_or_default(),
        }
    }
}

fn delays(timeline: &Timeline<'_>, rules: Rules) -> Option<Vec<Option<Band>>> {
    if timeline.listener_updates.is_some() {
        let fault = timeline.fault()?;
        let updates = timeline.listener_updates_after(fault);
        return Some(updates.map(|(_, it)| Some(rules.elapsed(fault, it?))).collect());
    }
    let pod = timeline.plan.target.as_ref()?;
    let deleted = timeline.pods.get(pod)?.deleted?;
    let drops = timeline.nodes.keys().map(|node| node_drop(timeline, rules, node, (pod, deleted)));
    Some(drops.map(|it| Some(rules.elapsed(deleted, it?))).collect())
}
