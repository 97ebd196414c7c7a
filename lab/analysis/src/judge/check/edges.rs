//! Whether a window's failures began soon enough, and lasted long enough.
//!
//! Requests only sample a window, and a success on another replica says nothing of this one. So
//! only a success that would have failed inside the window can show that an edge was missed.

use lab_model::{Instant, PodName};

use super::{Checker, window::Placed};
use crate::{
    judge::{findings::Failure, rules::Basis},
    timeline::Call,
};

impl<'t, 'a> Checker<'t, 'a> {
    pub(super) fn require_timely_start(
        &mut self,
        placed: &[Placed<'a>],
        inside: &[&Failure<'t, 'a>],
    ) {
        if !self.rules.has_evidence() {
            return;
        }
        for window in placed {
            let Some(first) = inside.iter().find(|it| window.holds(it.call.stamp)) else {
                continue;
            };
            let first = first.call;
            // Where windows overlap, a failure may be the other's.
            let is_own = placed.iter().filter(|it| it.holds(first.stamp)).count() == 1;
            let served_late = self.telling_successes(window.pod).any(|call| {
                call.client == first.client
                    && call.stamp.earliest > window.start.latest
                    && call.stamp.latest < first.stamp.earliest
            });
            if is_own && served_late {
                let trigger = self.timeline.trigger();
                self.contradict(format!(
                    "the failures began at {:+}, and were due by {:+}",
                    first.stamp.earliest - trigger,
                    window.start.latest - trigger,
                ));
            }
        }
    }

    pub(super) fn require_lasting(&mut self, placed: &[Placed<'a>], relevant: &[&Failure<'t, 'a>]) {
        let ends = placed.iter().filter_map(|it| Some((it.end?.earliest, it.pod)));
        let Some(((due, pod), last)) = ends.max().zip(relevant.last()) else { return };
        let ended_early = match self.rules.basis {
            Basis::Polls { slack } => last.call.stamp.earliest < due - slack,
            Basis::Evidence => self.over_by(pod, relevant).is_some_and(|over| over < due),
        };
        if ended_early {
            let trigger = self.timeline.trigger();
            self.contradict(format!(
                "the last failure began at {:+}, and they were to last until {:+}",
                last.call.stamp.earliest - trigger,
                due - trigger,
            ));
        }
    }

    /// When the last of the clients that had failures was shown to be past them.
    fn over_by(&self, pod: Option<&PodName>, failures: &[&Failure<'t, 'a>]) -> Option<Instant> {
        let mut over = failures.iter().map(|it| it.call.stamp.latest).max()?;
        for client in &self.timeline.scene.clients {
            let Some(last) = failures.iter().rfind(|it| it.call.client == client) else { continue };
            let next = self
                .telling_successes(pod)
                .find(|it| it.client == client && it.stamp.earliest > last.call.stamp.earliest)?;
            over = over.max(next.stamp.latest);
        }
        Some(over)
    }

    /// The successes that went to `pod`, or that no rule could have sent there any more.
    fn telling_successes(&self, pod: Option<&PodName>) -> impl Iterator<Item = &'t Call<'a>> {
        let timeline = self.timeline;
        let backend = pod.and_then(|pod| timeline.backend(pod));
        timeline.calls.iter().filter(|call| call.succeeded()).filter(move |call| {
            let Some(backend) = backend else { return true };
            let node = timeline.nodes.get(&call.client.node);
            call.route.is_some_and(|(_, chosen)| chosen == backend)
                || node
                    .and_then(|it| it.throughout(call.stamp, |all| !all.contains(&backend)))
                    .is_some()
        })
    }
}
