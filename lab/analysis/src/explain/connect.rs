//! Connects that failed: the node had no backend, or chose one that did not listen.

use lab_model::{Instant, Order, Span, Stamp, event::Outcome};

use super::{Backend, Cause, Ending};
use crate::{
    Timeline,
    timeline::{Call, Outage, Sight},
};

/// TCP sends a SYN again after a second by its own coarse clock, which may be behind on a busy host.
const SYN_RESENT: Span = Span::millis(800);

/// Whether its first SYN went to no backend, and only one that TCP sent again was routed.
pub(super) fn routed_late(call: &Call<'_>) -> bool {
    call.route.is_some_and(|(sent, _)| sent.earliest - call.connection.earliest >= SYN_RESENT)
}

/// Whether it then timed out, which it might not have with that second to spare.
pub(super) fn routed_too_late(call: &Call<'_>) -> bool {
    !call.kept && call.request.outcome == Outcome::Timeout && routed_late(call)
}

/// Its first SYN met rules that had no backend.
pub(super) fn no_backend<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Option<Cause<'a>> {
    let syn = timeline.sighted(call, |it| it == Sight::Syn);
    let unrouted = call.route.is_none() && (timeline.has_routes || syn.is_none());
    let was_established =
        call.kept || matches!(call.request.outcome, Outcome::Reset | Outcome::Error);
    if was_established || !(unrouted || routed_late(call)) {
        return None;
    }
    let sent = syn.unwrap_or(call.connection.beginning());
    let node = &call.client.node;
    let commits = &timeline.nodes.get(node)?.commits;
    // Stretches of commits that all left none, or all left some. An edge that the SYN overlaps is
    // settled by its having had no route.
    let mut stretches = commits.chunk_by(|a, b| a.1.is_empty() == b.1.is_empty()).peekable();
    while let Some([(since, backends), ..]) = stretches.next() {
        let over = stretches.peek().is_some_and(|next| sent.order(&next[0].0) == Order::After);
        if backends.is_empty() && !over && sent.order(since) != Order::Before {
            return Some(Cause::NoBackend { node, since: *since, sent });
        }
    }
    None
}

/// The connect never succeeded, and a SYN of it had gone to the backend while that did not listen.
pub(super) fn not_accepted<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    backend: Backend<'_, 'a>,
) -> Option<Cause<'a>> {
    let failed = timeline.sighted(call, |it| matches!(it, Sight::ConnectFailed(_)));
    let chosen = call.route?.1;
    // A proxy calls the pod's own address, so no node routes its SYNs.
    let wanted = if call.request.backend.is_some() { Sight::Syn } else { Sight::Routed(&chosen) };
    let mut syns = timeline.sightings(call).filter(|it| it.1 == wanted);
    let Some(failed) = failed else {
        // A connect that calls share goes on when one of them is given up.
        let (sent, _) = syns.next_back()?;
        let is_pending = call.request.outcome == Outcome::Timeout
            && timeline.sighted(call, |it| it == Sight::Connected).is_none()
            && sent.order(&backend.life.outage(sent)?.closed) == Order::After;
        return unheard(timeline, call, backend, sent, sent.latest).filter(|_| is_pending);
    };
    if call.request.outcome == Outcome::Refused {
        // The refusal answered the last SYN, which was under way until then.
        let (sent, _) = syns.next_back()?;
        return unheard(timeline, call, backend, sent, failed.latest);
    }
    syns.find_map(|(sent, _)| unheard(timeline, call, backend, sent, sent.latest))
}

/// Why a SYN that was `sent`, and had arrived by `arrived`, found no listener.
pub(super) fn unheard<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    Backend { pod, life }: Backend<'_, 'a>,
    sent: Stamp,
    arrived: Instant,
) -> Option<Cause<'a>> {
    let Some(outage @ Outage { closed, reopened }) = life.outage(Stamp { latest: arrived, ..sent })
    else {
        let &listened = life.listened.first().filter(|_| !life.in_scene)?;
        let too_soon = sent.order(&listened) == Order::Before;
        return too_soon.then_some(Cause::NotListening { pod, sent, listened });
    };
    if call.request.backend.is_some() {
        let unlisted = timeline.unlisted(pod, timeline.observed.start)?;
        return Some(Cause::LateProxy { pod, unlisted, closed, sent });
    }
    let (node, (routed, chosen)) = (&call.client.node, call.route?);
    let rules = timeline.nodes.get(node)?;
    let earlier = timeline.earlier_route(call).filter(|it| it.1 == chosen).map(|it| it.0);
    // Only the rules in force as the connect began could choose its backend.
    let choice = Stamp { latest: routed.latest, ..call.connection };
    if let Some(dropped) = rules.throughout(choice, |offered| !offered.contains(&chosen)) {
        return Some(Cause::StaleEntry { pod, node, earlier: earlier?, dropped, sent });
    }
    let unlisted = timeline.unlisted(pod, timeline.observed.start);
    // Without the rules, only a reused port leaves it open whether they or conntrack chose.
    let is_open = match rules.is_unread {
        true => earlier.is_some(),
        false => rules.commits.is_empty() && !rules.counted_no("commit"),
    };
    if unlisted.is_some() && is_open {
        // The node had reason to drop the pod, and the record does not tell whether it did.
        return None;
    }
    let ending = Ending::behind(outage, timeline, life)?;
    let dropped = (timeline.dropped(node, pod, call.connection.earliest))
        .filter(|it| reopened.is_none_or(|reopened| it.order(&reopened) != Order::After));
    let reopened = reopened.filter(|_| dropped.is_none());
    Some(Cause::ClosedBackend { pod, ending, closed, node, sent, dropped, reopened })
}
