//! `window`: where failures may lie, and what excuses one that lies elsewhere.

use lab_model::{Instant, PodName, Span, Stamp, event::Outcome};

use super::{Checked, Checker, Missing, node_drop};
use crate::{
    band::Band,
    expect::Moment,
    explain::{Cause, MeshCause},
    judge::{findings::Failure, rules::Basis},
    predict::Window,
};

/// When one edge of a window may come, in this run.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) earliest: Instant,
    pub(super) latest: Instant,
}

/// A window, placed in this run.
pub(super) struct Placed<'a> {
    pub(super) pod: Option<&'a PodName>,
    pub(super) start: Edge,
    pub(super) end: Option<Edge>,
}

impl Placed<'_> {
    pub(super) fn holds(&self, request: Stamp) -> bool {
        request.latest >= self.start.earliest && !self.precedes(request)
    }

    fn precedes(&self, request: Stamp) -> bool {
        self.end.is_some_and(|end| request.earliest > end.latest)
    }
}

impl<'t, 'a> Checker<'t, 'a> {
    pub(super) fn window(&mut self, window: &Window) -> Checked {
        let placed = self.place(window)?;
        for Placed { start, end, .. } in &placed {
            self.predict("failed requests", start.earliest, end.map(|it| it.latest));
        }
        let relevant = self.relevant(&window.failures)?;
        let (inside, outside): (Vec<_>, Vec<_>) = relevant.iter().copied().partition(|it| {
            placed.iter().any(|window| window.holds(self.rules.place(it.call.stamp)))
        });
        let (tail, stray): (Vec<_>, Vec<_>) = (outside.into_iter())
            .filter(|it| !self.reuses_port(it, window, &placed))
            .partition(|it| placed.iter().any(|window| self.is_tail(it, window)));
        self.forbid("outside the window", stray);
        self.check.tail = self.describe("after the window, while the change was under way", tail);
        self.forbid_other_outcomes(&window.failures, &inside);

        self.require_timely_start(&placed, &inside);
        if window.failures.certain {
            self.require_lasting(&placed, &relevant);
        }
        if let Some(slow) = window.propagation.and_then(|band| self.slow_change(&placed, band)) {
            self.check.tail.get_or_insert(slow);
        }
        if let Some(end) = placed.iter().filter_map(|it| it.end).map(|it| it.latest).max() {
            self.require_observed(end);
        }
        Ok(())
    }

    fn place(&mut self, window: &Window) -> Result<Vec<Placed<'a>>, Missing> {
        let timeline = self.timeline;
        let pods: Vec<_> = if window.each {
            timeline
                .replicas()
                .filter(|(_, it)| it.deleted.is_some())
                .map(|it| Some(it.0))
                .collect()
        } else {
            vec![timeline.plan.target.as_ref()]
        };
        if pods.is_empty() {
            return Err(self.lacks("the deletion of any replica"));
        }
        let mut edge = |(from, band): (Moment, Band), pod| {
            let (from, band) = (self.moment(from, pod)?, band.widened(self.rules.tolerance));
            Ok(Edge { earliest: from.earliest + band.lo, latest: from.latest + band.hi })
        };
        let placed = pods.into_iter().map(|pod| {
            let start = edge(window.start, pod)?;
            Ok(Placed { pod, start, end: window.end.map(|end| edge(end, pod)).transpose()? })
        });
        placed.collect()
    }

    /// Whether a conntrack entry that was made inside a window took it to the closed replica.
    fn reuses_port(
        &self,
        failure: &Failure<'t, 'a>,
        window: &Window,
        placed: &[Placed<'a>],
    ) -> bool {
        if let Some(&Cause::StaleEntry { pod, .. }) = failure.cause.as_ref().map(Cause::root) {
            return placed.iter().any(|window| window.pod == Some(pod));
        }
        let call = failure.call;
        let Some((life, outcome)) = window.after_reset else { return false };
        let alive = Band::up_to(life + self.rules.tolerance);
        call.request.outcome == outcome
            && call.request.port.is_some()
            && self.failures.iter().any(|Failure { call: reset, .. }| {
                reset.request.outcome == Outcome::Reset
                    && (&reset.request.client, reset.request.port)
                        == (&call.request.client, call.request.port)
                    && alive.overlaps(Band::exactly(call.stamp.earliest - reset.stamp.latest))
            })
    }

    /// Whether it came after a window only because the change took longer than the band.
    fn is_tail(&self, Failure { call, cause }: &Failure<'t, 'a>, window: &Placed<'a>) -> bool {
        if !window.precedes(call.stamp) {
            return false;
        }
        let Basis::Polls { slack } = self.rules.basis else {
            return cause.as_ref().is_some_and(|cause| match *cause.root() {
                Cause::ClosedBackend { pod, .. }
                | Cause::Mesh(MeshCause::ClosedBackend { pod, .. }) => Some(pod) == window.pod,
                Cause::Mesh(MeshCause::Denied { enforced, .. }) => enforced.is_some(),
                _ => false,
            });
        };
        let timeline = self.timeline;
        let dropped = window.pod.and_then(|pod| {
            let origin = timeline.origin(pod)?;
            let drop = node_drop(timeline, self.rules, &call.client.node, (pod, origin))?;
            Some(origin.latest + self.rules.elapsed(origin, drop).hi)
        });
        let updated = timeline.heal.and_then(|heal| {
            let updates = timeline.listener_updates_after(heal).filter_map(|(_, update)| update);
            Some(heal.latest + updates.map(|it| self.rules.elapsed(heal, it).hi).max()? + slack)
        });
        dropped.max(updated).is_some_and(|it| call.stamp.earliest <= it + self.rules.tolerance)
    }

    /// The first change that took longer than `propagation`, in words.
    fn slow_change(&self, placed: &[Placed<'a>], propagation: Band) -> Option<String> {
        let timeline = self.timeline;
        let slow = |from: Stamp, change: Option<Stamp>| -> Option<Span> {
            let waited = timeline.observed.end - from.latest;
            let took = change.map_or(waited, |change| self.rules.elapsed(from, change).lo);
            (took > propagation.hi + self.rules.tolerance).then_some(took)
        };
        let note = |what: String, took| format!("{what} took {took} or more, beyond {propagation}");
        if timeline.listener_updates.is_some() {
            return [timeline.fault(), timeline.heal].into_iter().flatten().find_map(|from| {
                timeline.listener_updates_after(from).find_map(|(pod, update)| {
                    Some(note(format!("the listener update of {pod}"), slow(from, update)?))
                })
            });
        }
        let has_evidence = self.rules.has_evidence();
        // A replica that comes back is dropped when kubelet notices, if at all.
        let stays = |pod: &PodName| {
            has_evidence && !timeline.pods.get(pod).is_some_and(|it| it.left_for_good())
        };
        let pods = placed.iter().filter_map(|it| it.pod).filter(|pod| !stays(pod));
        pods.filter_map(|pod| Some((pod, timeline.origin(pod)?))).find_map(|(pod, origin)| {
            timeline.nodes.keys().find_map(|&node| {
                let was_frozen = has_evidence && timeline.plan.paused.as_ref() == Some(node);
                let resume = timeline.resume.filter(|it| was_frozen && it.latest > origin.latest);
                let drop = match timeline.is_unread(node) {
                    true => Some(timeline.last_connection(node, pod, None)?),
                    false => node_drop(timeline, self.rules, node, (pod, origin)),
                };
                Some(note(format!("{node}'s drop of {pod}"), slow(resume.unwrap_or(origin), drop)?))
            })
        })
    }
}
