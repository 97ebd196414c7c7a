//! The kinds that are about replicas: `removal`, `leaves`, `restarts`, `stays` and `stalls`.

use lab_model::{NodeName, Order, Stamp, event::Outcome};

use super::{Checked, Checker};
use crate::{
    band::{Band, in_seconds},
    expect::Moment,
    judge::median,
    timeline::{PodLife, first_since},
};

impl Checker<'_, '_> {
    pub(super) fn removal(&mut self, band: Band) -> Checked {
        let (timeline, fault) = (self.timeline, self.moment(Moment::Fault, None)?);
        let emptied = first_since(&timeline.endpoints, fault.earliest, <[_]>::is_empty);
        self.spreads("the last replica", (fault, band), emptied, |node| {
            first_since(&timeline.nodes.get(node)?.commits, fault.earliest, <[_]>::is_empty)
        });
        Ok(())
    }

    pub(super) fn leaves(&mut self, band: Band) -> Checked {
        let (timeline, fault) = (self.timeline, self.moment(Moment::Fault, None)?);
        let target = timeline.plan.target.as_ref();
        let pod = target.ok_or_else(|| self.misfit("the run has no target that could leave"))?;
        self.spreads(pod.as_str(), (fault, band), timeline.unlisted(pod, fault.earliest), |node| {
            timeline.dropped(node, pod, fault.earliest)
        });
        Ok(())
    }

    /// Checks a drop in the EndpointSlice, whose time is the run's value, and on every node.
    fn spreads(
        &mut self,
        whom: &str,
        (fault, band): (Stamp, Band),
        in_slice: Option<Stamp>,
        on_node: impl Fn(&NodeName) -> Option<Stamp>,
    ) {
        self.check.value =
            self.timed(&format!("the Service's drop of {whom}"), fault, in_slice, band);
        let band = band + Band::up_to(self.rules.poll);
        let timeline = self.timeline;
        for node in timeline.nodes.keys().filter(|it| !timeline.is_unread(it)) {
            self.timed(&format!("{node}'s drop of {whom}"), fault, on_node(node), band);
        }
    }

    pub(super) fn restarts(&mut self, band: Band) -> Checked {
        let (timeline, fault) = (self.timeline, self.moment(Moment::Fault, None)?);
        let only = timeline.plan.target.as_ref().filter(|_| self.rules.has_evidence());
        let hit = timeline.replicas().filter(|(pod, _)| only.is_none_or(|target| target == *pod));
        let times = hit.filter_map(|(pod, life)| {
            self.timed(&format!("SIGTERM to {pod}"), fault, sigterm(life, fault), band)
        });
        self.check.value = median(times);
        Ok(())
    }

    pub(super) fn never_restarts(&mut self) -> Checked {
        let (timeline, fault) = (self.timeline, self.moment(Moment::Fault, None)?);
        let until = timeline.heal.map_or(timeline.observed.end, |heal| heal.latest);
        let signalled: Vec<_> = (timeline.replicas())
            .filter_map(|(pod, life)| Some((pod, sigterm(life, fault)?)))
            .filter(|(_, signal)| signal.earliest <= until)
            .collect();
        self.count(signalled.len());
        if let Some((pod, signal)) = signalled.first() {
            self.contradict(format!("{pod} got SIGTERM after {}", signal.latest - fault.earliest));
        }
        Ok(())
    }

    pub(super) fn stays(&mut self) -> Checked {
        let (timeline, fault) = (self.timeline, self.moment(Moment::Fault, None)?);
        self.count(self.failures.len());
        for (pod, _) in timeline.replicas() {
            let drop = timeline.unlisted(pod, fault.earliest);
            if let Some(drop) = drop.filter(|it| it.earliest <= timeline.observed.end) {
                let after = drop.latest - fault.earliest;
                self.contradict(format!("the Service dropped {pod} after {after}"));
            }
        }
        let rules = self.rules;
        let refused = self.failures.iter().filter(|it| {
            it.call.request.outcome == Outcome::Refused
                && rules.place(it.call.stamp).order(&fault) != Order::Before
        });
        self.forbid("by refusal", refused);
        Ok(())
    }

    pub(super) fn stalls(&mut self) -> Checked {
        let timeline = self.timeline;
        let heal = self.moment(Moment::Heal, None)?;
        let deleted = timeline.replicas().map(|(pod, life)| (pod, life.deleted, "deleted"));
        let ready = timeline.newcomers().map(|(pod, life)| (pod, life.ready, "ready"));
        let early = |at: &Option<Stamp>| at.is_some_and(|it| it.latest <= heal.earliest);
        if let Some((pod, _, state)) = deleted.chain(ready).find(|(_, at, _)| early(at)) {
            return Err(self.misfit(&format!("{pod} was {state} before the heal")));
        }
        let first_ready =
            timeline.newcomers().filter_map(|(_, it)| it.ready).min_by_key(|it| it.latest);
        let first_ready = first_ready.ok_or_else(|| self.lacks("a new replica that is ready"))?;
        if !timeline.replicas().any(|(_, it)| it.gone.is_some_and(|it| it.latest > heal.earliest)) {
            return Err(self.lacks("the removal of an old replica"));
        }
        self.check.value = Some(in_seconds(self.rules.elapsed(heal, first_ready).hi));
        Ok(())
    }
}

fn sigterm(life: &PodLife<'_>, fault: Stamp) -> Option<Stamp> {
    life.terminated.iter().copied().find(|signal| signal.order(&fault) != Order::Before)
}
