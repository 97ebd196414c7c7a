//! The clocks of other kernels: what round trips show of them, and their stamps on the runner's.
//!
//! A round trip bounds a clock's offset, however its delay is split between the two ways. The one
//! assumption is [`MAX_DRIFT`], which carries those bounds to the times in between.

mod bounds;
mod translate;

use std::borrow::Cow;

use self::bounds::History;
pub use self::bounds::RoundTrip;
pub use crate::estimate::{ClockEstimate, Drift, GiveOrTake, MAX_DRIFT};
use crate::{
    ClockId, Instant, NetnsId, NodeName, Source, Span, Stamp,
    act::Act,
    event::{Body, Event, NodeEvent, PodEvent},
    fault::Gate,
    protocol::Command,
};

/// A namespace's cookie is a counter of one kernel, so its id has the clock's number in front.
/// With this factor every id stays exact in readers of JSON that have only floats.
const NAMESPACES: u64 = 100_000_000_000;

/// The clocks of the agents that are not on the runner's kernel.
#[derive(Debug, Default)]
pub struct Clocks(Vec<Clock>);

#[derive(Debug)]
struct Clock {
    node: NodeName,
    history: History,
    recent: ClockEstimate,
}

impl ClockId {
    /// Marks an event as one of this clock's kernel. Its instants stay as they were read.
    pub fn mark(self, event: &mut Event) {
        event.stamp.clock = self;
        if let Body::Pod { netns, .. } = &mut event.body {
            netns.0 += u64::from(self.0) * NAMESPACES;
        }
    }

    fn index(self) -> usize {
        usize::from(self.0) - 1
    }
}

impl Clocks {
    /// Takes up a node's clock, with the first that is known of it.
    pub fn add(&mut self, node: NodeName, first: RoundTrip) -> ClockId {
        let history = History::new(first);
        self.0.push(Clock { node, recent: history.recent(), history });
        ClockId(self.0.len().try_into().expect("Kubernetes has at most 5000 nodes"))
    }

    /// Round trips must come in the order in which the agent took them up.
    pub fn note(&mut self, clock: ClockId, trip: RoundTrip) {
        let Clock { history, recent, .. } = &mut self.0[clock.index()];
        history.add(trip);
        *recent = history.recent();
    }

    /// The largest error that a clock has had of late.
    pub fn error(&self) -> Span {
        self.0.iter().map(|it| it.recent.error).max().unwrap_or_default()
    }

    /// A command in the terms of that clock's kernel.
    pub fn localise(&self, clock: ClockId, mut command: Command) -> Command {
        let unmark = |netns: &mut NetnsId| netns.0 %= NAMESPACES;
        match &mut command {
            Command::StartClient(netns, _)
            | Command::Instruct(netns, _)
            | Command::Detach(netns) => unmark(netns),
            Command::Arm(all, _) | Command::Disarm(all) => all.iter_mut().for_each(unmark),
            Command::SetGate(gate) => {
                let estimate = self.0[clock.index()].history.estimate_since(Instant(0));
                let [start, end] = [gate.start, gate.end].map(|it| estimate.reading_at(it));
                *gate = Gate { start, end };
            }
            // The others name no namespace and no instant.
            _ => {}
        }
        command
    }

    /// A marked event on the runner's clock, by what is known so far: enough to steer a run by.
    pub fn for_now<'a>(&self, event: &'a Event) -> Cow<'a, Event> {
        let mut event = Cow::Borrowed(event);
        if event.stamp.is_as_read() {
            self.0[event.stamp.clock.index()].recent.translate(event.to_mut());
            // The next event may be moved otherwise, so the two must not pass for one clock's.
            event.to_mut().stamp.clock = ClockId::RUNNER;
        }
        event
    }

    /// Puts a run's marked events on the runner's clock, with one estimate for each kernel, and
    /// adds those estimates. What was known of earlier times is forgotten.
    pub fn settle(&mut self, events: &mut Vec<Event>) {
        let mut firsts = vec![Instant(u64::MAX); self.0.len()];
        for Event { stamp, .. } in events.iter().filter(|it| it.stamp.is_as_read()) {
            let first = &mut firsts[stamp.clock.index()];
            *first = stamp.latest.min(*first);
        }
        let estimates: Vec<_> = (self.0.iter_mut().zip(firsts))
            .map(|(Clock { history, .. }, first)| {
                history.forget_before(first);
                history.estimate_since(first)
            })
            .collect();
        for event in events.iter_mut().filter(|it| it.stamp.is_as_read()) {
            estimates[event.stamp.clock.index()].translate(event);
        }
        widen_link_fault(events);
        events.extend((1..).zip(&self.0).zip(estimates).map(|((id, clock), estimate)| Event {
            stamp: Stamp { clock: ClockId(id), ..estimate.covers(Source::Runner) },
            body: Body::Node { node: clock.node.clone(), what: NodeEvent::Clock(estimate) },
        }));
    }
}

/// The runner stamped a link fault and its heal with the gate that it asked for. Other kernels
/// keep that gate by their own clocks.
fn widen_link_fault(events: &mut [Event]) {
    let is_cut = |event: &Event| matches!(event.body, Body::Act(Act::CutLinks(_)));
    let Some(asked) = events.iter().find(|it| is_cut(it)).map(|it| it.stamp) else { return };
    let strays = events.iter().filter_map(|event| match event.body {
        Body::Pod { what: PodEvent::GateSet(gate), .. } if event.stamp.error_ns > 0 => {
            Some((asked.earliest - gate.start).max(gate.end - asked.latest))
        }
        _ => None,
    });
    let stray = strays.fold(Span(0), Span::max);
    for event in events.iter_mut().filter(|it| is_cut(it) || it.body == Body::Heal) {
        event.stamp = event.stamp.widened(stray);
    }
}
