//! The measured shutdown of a deleted pod.

use std::collections::HashMap;

use lab_model::{Instant, Period, PodName, Protocol, Span, Stamp};
use serde::Serialize;

use crate::{
    DeclaredSettings, Timeline,
    timeline::{Call, PodLife, first_since},
};

/// The watch event of a deletion can trail kubelet's by this much, so that a hook seems shorter.
const MAX_WATCH_LAG: Span = Span::seconds(1);
/// A close this soon after a response is the one that the response announced.
const MAX_CLOSE_DELAY: Span = Span::millis(20);

/// One deleted pod. Times count from its deletion, and are `None` for what was not seen. Of each
/// stamp this takes the end that leaves the smaller margin.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Shutdown {
    /// By then every node, and the proxy if there is one, sent new connections to other pods.
    #[serde(rename = "dropped_ns")]
    pub dropped: Option<Span>,
    /// Whether the Service had no other ready endpoint, so that `dropped` includes a pod's start-up.
    pub was_last_endpoint: bool,
    /// The end of the hook's leading sleep, from which the rest of the shutdown counts.
    #[serde(rename = "slept_ns")]
    pub slept: Span,
    /// It got its stop signal.
    #[serde(rename = "signalled_ns")]
    pub signalled: Option<Span>,
    /// It closed its listener.
    #[serde(rename = "closed_ns")]
    pub closed: Option<Span>,
    /// The end of the first request that it got after `slept`, and failed.
    #[serde(rename = "first_failure_ns")]
    pub first_failure: Option<Span>,
    /// It got SIGKILL.
    #[serde(rename = "killed_ns")]
    pub killed: Option<Span>,
    /// It exited.
    #[serde(rename = "exited_ns")]
    pub exited: Option<Span>,
    /// Whether keep-alive connections went on bringing it requests after it was dropped, and were
    /// not ended in a way that is safe.
    pub held: bool,
}

/// What a process does on its stop signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    /// It exits.
    Exits,
    /// It stops listening or answers with errors, and runs until SIGKILL.
    Lingers,
    /// It goes on serving until SIGKILL.
    Ignores,
}

impl Shutdown {
    /// The shutdown of each replica of the scene that was deleted.
    pub fn measure_all(timeline: &Timeline<'_>) -> Vec<Self> {
        timeline.replicas().filter_map(|(pod, life)| Self::measure(timeline, pod, life)).collect()
    }

    fn measure(timeline: &Timeline<'_>, pod: &PodName, life: &PodLife<'_>) -> Option<Self> {
        let (deleted, settings) = (life.deleted?.latest, timeline.settings?);
        let get_first = |stamps: &[Stamp]| stamps.first().map(|stamp| stamp.earliest - deleted);
        let (signalled, exited) = (get_first(&life.terminated), get_first(&life.exited));
        let dropped = find_last_drop(timeline, pod, &settings).map(|dropped| dropped - deleted);
        let slept = (signalled.filter(|_| !settings.hook.has_unknown_step))
            .unwrap_or(settings.hook.sleep.span());
        let list_calls_after = |offset: Span, is_relevant: fn(&Call<'_>) -> bool| {
            let index =
                timeline.calls.partition_point(|call| call.stamp.earliest - deleted < offset);
            let calls = timeline.calls[index..].iter();
            calls.filter(move |call| is_relevant(call) && timeline.is_routed_to(call, pod))
        };
        let get_end = |call: &Call<'_>| call.stamp.latest - deleted;
        let late_calls = dropped
            .into_iter()
            .flat_map(|dropped| list_calls_after(dropped, |call| call.is_pinned()));
        let unlisted = timeline.unlisted(pod, timeline.trigger());
        Some(Self {
            dropped,
            was_last_endpoint: (timeline.endpoints.iter())
                .any(|(stamp, ready)| ready.is_empty() && Some(*stamp) == unlisted),
            slept,
            signalled,
            closed: life.outages.first().map(|outage| outage.closed.earliest - deleted),
            first_failure: list_calls_after(slept, |call| !call.succeeded()).map(get_end).min(),
            killed: get_first(&life.killed).filter(|&killed| Some(killed) < exited),
            exited,
            held: has_unsafe_close(life, settings.protocol, late_calls),
        })
    }

    /// Until when it served every request.
    pub fn get_serving_end(&self) -> Option<Span> {
        self.closed.map(|closed| closed.min(self.first_failure.unwrap_or(closed)))
    }

    /// For how long it went on serving after it was dropped.
    pub fn get_margin(&self) -> Option<Span> {
        Some(self.get_serving_end()? - self.dropped?)
    }

    /// `None` if its exit was not seen.
    pub fn get_reaction(&self) -> Option<Reaction> {
        self.exited?;
        Some(match self.killed {
            None => Reaction::Exits,
            Some(killed) if self.get_serving_end()? < killed => Reaction::Lingers,
            Some(_) => Reaction::Ignores,
        })
    }
}

/// Whether a keep-alive connection of `late_calls` ended in a way that a request can cross. Only
/// HTTP/2 can end an idle connection safely, and not by the process's exit.
fn has_unsafe_close<'t>(
    life: &PodLife<'_>,
    protocol: Protocol,
    late_calls: impl Iterator<Item = &'t Call<'t>>,
) -> bool {
    let last_responses: HashMap<_, _> =
        late_calls.filter_map(|call| Some((call.address()?, call.stamp.latest))).collect();
    let process_end = life.killed.iter().chain(&life.exited).map(|stamp| stamp.earliest).min();
    let is_http2 = matches!(protocol, Protocol::H2c | Protocol::Grpc);
    !last_responses.is_empty()
        && life.closes().any(|(closed, flow)| {
            last_responses.get(&flow.remote).is_some_and(|&last_response| {
                let is_idle_close = closed.earliest - last_response > MAX_CLOSE_DELAY;
                process_end.is_some_and(|end| closed.latest >= end) || (is_idle_close && !is_http2)
            })
        })
}

/// A node whose Service has no other ready endpoint goes on using the terminating one, or has
/// none. So the pod is needed until every node has a replacement.
fn find_last_drop(
    timeline: &Timeline<'_>,
    pod: &PodName,
    settings: &DeclaredSettings,
) -> Option<Instant> {
    let (backend, since) = (timeline.backend(pod)?, timeline.fault()?.earliest);
    let by_proxy = timeline.unlisted(pod, since)?.latest + settings.deregistration_delay.span();
    timeline.nodes.values().try_fold(by_proxy, |last, node| {
        let is_replaced = |backends: &[_]| !backends.is_empty() && !backends.contains(&backend);
        Some(last.max(first_since(&node.commits, since, is_replaced)?.latest))
    })
}

/// A preStop hook that ended well before its leading sleep was over, and so failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EarlyHookEnd {
    pub(crate) declared: Period,
    /// From the pod's deletion to its stop signal.
    pub(crate) measured: Span,
}

pub(crate) fn find_early_hook_end(
    timeline: &Timeline<'_>,
    life: &PodLife<'_>,
) -> Option<EarlyHookEnd> {
    let DeclaredSettings { hook, grace, .. } = timeline.settings?;
    let measured = (life.terminated.first()?.latest - life.deleted?.earliest).max(Span(0));
    // A later command of the hook may send the signal itself, and kubelet ends a hook with the grace period.
    let expected = hook.sleep.min(grace).span();
    let tolerance = MAX_WATCH_LAG.min(Span(expected.0 / 2));
    (measured + tolerance < expected).then_some(EarlyHookEnd { declared: hook.sleep, measured })
}
