//! `none` and `events`, and what `window` shares with them.

use lab_model::{Order, event::Outcome};

use super::{Checked, Checker, Missing};
use crate::{
    expect::Nodes,
    explain::{Cause, MeshCause},
    judge::findings::Failure,
    predict::Failures,
};

impl<'t, 'a> Checker<'t, 'a> {
    pub(super) fn none(&mut self, outcomes: &[Outcome]) -> Checked {
        let named = self.failures.iter().filter(|it| is_among(it, outcomes));
        self.count(named.clone().count());
        self.forbid("against the prediction", named);
        Ok(())
    }

    /// The windows come from the run's own stamps, so they have no tolerance of their own.
    pub(super) fn events(&mut self, allowed: &Failures) -> Checked {
        let (inside, outside): (Vec<_>, Vec<_>) =
            self.relevant(allowed)?.into_iter().partition(|it| self.follows_from_events(it));
        let (unseen, outside): (Vec<_>, Vec<_>) = (outside.into_iter())
            .partition(|it| it.cause.is_none() && self.timeline.is_unread(&it.call.client.node));
        self.check.censored = self.describe("on a node whose rules could not be read", unseen);
        self.forbid("against the prediction", outside);
        self.forbid_other_outcomes(allowed, &inside);
        Ok(())
    }

    fn follows_from_events(&self, Failure { call, cause }: &Failure<'t, 'a>) -> bool {
        let proven = cause.as_ref().is_some_and(|cause| {
            cause.closing_pod().is_some()
                || matches!(
                    cause.root(),
                    Cause::Fault { .. }
                        | Cause::Silenced { .. }
                        | Cause::Mesh(
                            MeshCause::Denied { enforced: Some(_), .. }
                                | MeshCause::ProxyStopped { .. }
                        )
                )
        });
        let timeline = self.timeline;
        let gated = |pod| timeline.pods.get(pod).is_some_and(|life| life.gate.is_some());
        let backend = timeline.find_backend(call);
        let on_its_path = backend.is_none_or(|(pod, _)| gated(pod))
            || timeline.scene.depended_on().any(|it| gated(&it.pod));
        let open =
            timeline.gate().is_some_and(|it| call.stamp.order(&it.stamp()) == Order::Unknown);
        proven || (open && on_its_path)
    }

    /// The failures on the nodes that may have some. Their number is the run's value.
    pub(super) fn relevant(
        &mut self,
        allowed: &Failures,
    ) -> Result<Vec<&'t Failure<'t, 'a>>, Missing> {
        let only = match (allowed.nodes, &self.timeline.plan.paused) {
            (Nodes::All, _) => None,
            (Nodes::Paused, Some(node)) => Some(node),
            (Nodes::Paused, None) => return Err(self.misfit("the run paused no node")),
        };
        let (relevant, elsewhere): (Vec<_>, Vec<_>) = self
            .failures
            .iter()
            .partition(|it| only.is_none_or(|node| it.call.client.node == *node));
        self.count(relevant.len());
        self.forbid("on a node that was not paused", elsewhere);
        if allowed.certain && relevant.is_empty() {
            self.contradict("no request failed, though some were certain to".into());
        }
        Ok(relevant)
    }

    pub(super) fn forbid_other_outcomes(
        &mut self,
        allowed: &Failures,
        inside: &[&Failure<'t, 'a>],
    ) {
        let others = inside.iter().copied().filter(|it| !is_among(it, &allowed.outcomes));
        self.forbid("in a way that was not predicted", others);
    }

    pub(super) fn forbid<'f>(
        &mut self,
        how: &str,
        failures: impl IntoIterator<Item = &'f Failure<'t, 'a>>,
    ) where
        't: 'f,
    {
        if let Some(why) = self.describe(how, failures) {
            self.contradict(why);
        }
    }

    /// A sentence on some failures, if there are any.
    pub(super) fn describe<'f>(
        &self,
        how: &str,
        failures: impl IntoIterator<Item = &'f Failure<'t, 'a>>,
    ) -> Option<String>
    where
        't: 'f,
    {
        let mut failures = failures.into_iter();
        let first = failures.next()?.story(self.timeline);
        Some(match failures.count() {
            0 => format!("1 request failed {how}: {first}"),
            more => format!("{} requests failed {how}, the first being {first}", more + 1),
        })
    }
}

/// An empty list stands for every outcome.
fn is_among(failure: &Failure<'_, '_>, outcomes: &[Outcome]) -> bool {
    outcomes.is_empty() || outcomes.contains(&failure.call.request.outcome)
}
