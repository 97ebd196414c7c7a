//! A run without failures is evidence only if the trigger's targets had traffic.

use super::{Terms, evidence::Void};
use crate::{Member, Timeline, predict::Prediction, timeline::Call};

pub(super) fn require_target_traffic(timeline: &Timeline<'_>, terms: &Terms) -> Result<(), Void> {
    let targets = timeline.plan.list_targets(timeline.scene);
    // Some dataplanes show no backend selection, and users' servers do not sign their responses.
    let are_backends_known = timeline
        .calls
        .iter()
        .any(|call| call.route.is_some() || call.request.answered_by.is_some());
    if targets.is_empty()
        || !are_backends_known
        || !is_about_requests(terms)
        || timeline.failures().next().is_some()
    {
        return Ok(());
    }
    let mut served = (timeline.iter_recorded_calls())
        .filter(|call| targets.iter().any(|target| was_served_by(timeline, call, target)))
        .peekable();
    let names = Vec::from_iter(targets.iter().map(|target| target.pod.as_str())).join(", ");
    if served.peek().is_none() {
        return Err(format!("the trigger's target served no request: {names}"));
    }
    // A server that closes every connection after one response has no kept connection to break.
    let is_reuse = |call: &Call<'_>| call.shared.is_some();
    if terms.has_mixed_traffic && timeline.calls.iter().any(is_reuse) && !served.any(is_reuse) {
        return Err(format!("the trigger's target had no keep-alive connection: {names}"));
    }
    Ok(())
}

/// The other cells time changes of pods and rules, which need no traffic.
fn is_about_requests(terms: &Terms) -> bool {
    use Prediction::{Leaves, Removal, Restarts, Stalls};
    !terms.calibrates && !matches!(terms.prediction, Removal(_) | Leaves(_) | Restarts(_) | Stalls)
}

/// After its first exit, the replica's name and address may belong to a successor.
fn was_served_by(timeline: &Timeline<'_>, call: &Call<'_>, replica: &Member) -> bool {
    let is_backend = call.route.is_some_and(|(_, backend)| backend.ip() == replica.ip)
        || call.request.answered_by.as_ref().map(|pod| pod.in_api()) == Some(replica.pod.in_api());
    let exit = timeline.pods.get(&replica.pod).and_then(|life| life.exited.first());
    is_backend && exit.is_none_or(|exit| call.stamp.earliest <= exit.latest)
}
