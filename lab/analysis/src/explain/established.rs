//! Connections that were established, and were lost with their pod or closed by it.

use lab_model::{Instant, Order, PodName, Span, Stamp, event::Outcome};

use super::{Backend, Cause, Ending, ending::first_between, hindrance};
use crate::{
    Timeline,
    timeline::{Call, PodLife, Sight},
};

/// From a request's beginning until the server can read it, on a busy host.
const MAX_CROSSING_TIME: Span = Span::millis(50);
/// A server cannot have got a request, and given it up, sooner than this after its beginning.
const MIN_DELIVERY_TIME: Span = Span(100_000);
/// Servers count their idle timeouts in seconds.
const MIN_IDLE_TIMEOUT: Span = Span::millis(500);

pub(super) fn lost<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    Backend { pod, life }: Backend<'_, 'a>,
) -> Option<Cause<'a>> {
    let connected = timeline.sighted(call, |it| it == Sight::Connected);
    if !call.kept && !call.predates_recording && connected.is_none() {
        return None;
    }
    // The process that the connection led to is the one that ran as its SYN was routed.
    let opened = call.route?.0.beginning();
    let listened = life.listened.iter().rfind(|it| it.order(&opened) != Order::After);
    let since = listened.map(|it| it.latest).unwrap_or_default();
    let exit = first_between(&life.exited, since, Instant(u64::MAX));
    let until = call.connection.latest;
    let exited = exit.filter(|it| it.earliest <= until);
    let ending = Ending::of(timeline, life, (since, until), exited);

    let gone_before = call.kept && exit.is_some_and(|it| call.stamp.order(&it) == Order::After);
    let is_timeout = call.request.outcome == Outcome::Timeout;
    if gone_before || (is_timeout && !hindrance::is_planned(timeline, pod)) {
        return Some(Cause::OutlivedPod { pod, ending: ending?, exited: exited? });
    }
    // A client that gives a request up closes the connection itself.
    if is_timeout {
        return None;
    }
    // Both ends see a close, and the one that began it sees it first. Where the clocks cannot
    // tell, only the client's report of a reset shows that it was not the one.
    let at_client = timeline.sighted(call, |it| it == Sight::Closed(&call.client.pod));
    let first_at_server = |sight| {
        let is_first = |it: &Stamp| match at_client.map(|other| it.order(&other)) {
            Some(Order::Unknown) => call.request.outcome == Outcome::Reset,
            order => order != Some(Order::After),
        };
        timeline.sighted(call, |it| it == sight).filter(is_first)
    };
    let closed = first_at_server(Sight::Closed(pod));
    let listener = life.outage(call.connection).map(|it| it.closed);
    match ending {
        Some(ending) => {
            let closed = closed.or(first_at_server(Sight::ResetSent(pod)));
            // Without the exit, a kept connection may as well have outlived the pod.
            let is_proven = listener.or(closed).is_some() && (exit.is_some() || !call.kept);
            is_proven.then_some(Cause::ClosedByShutdown { pod, ending, listener, closed })
        }
        None if listener.or(exited).is_none() && was_running(timeline, life) => {
            classify_close(timeline, call, pod, closed?)
        }
        None => None,
    }
}

/// For a pod with no stop signal so far. In a run that may lack signals, that proves nothing
/// unless the pod also outlived the run.
fn was_running(timeline: &Timeline<'_>, life: &PodLife<'_>) -> bool {
    timeline.has_signals
        || (life.exited.is_empty() && life.outages.is_empty() && life.deleted.is_none())
}

/// Tells the close of an idle connection, which the request crossed, from a close in the request.
fn classify_close<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    pod: &'a PodName,
    closed: Stamp,
) -> Option<Cause<'a>> {
    let waited = closed.estimate().earliest - call.stamp.estimate().earliest;
    let is_unanswered = call.request.outcome == Outcome::Reset;
    let unanswered = is_unanswered.then_some(Cause::ClosedWithoutResponse { pod, closed, waited });
    let is_after_start = closed.order(&call.stamp.beginning()) == Order::After;
    if !call.kept || (is_after_start && waited > MAX_CROSSING_TIME) {
        return unanswered;
    }
    // TCP resets a connection that closes with data unread, and one that gets data after its close.
    let is_unread = !is_after_start
        || waited <= MIN_DELIVERY_TIME
        || timeline.is_reset_by_server(call, closed.latest + MAX_CROSSING_TIME);
    if is_unread {
        return Some(Cause::CloseCrossed { pod, closed });
    }
    // The server read the request, which a lingering close after an idle timeout does too.
    let is_busy = timeline.find_idle_time(call).is_some_and(|idle| idle < MIN_IDLE_TIMEOUT);
    unanswered.filter(|_| is_busy)
}
