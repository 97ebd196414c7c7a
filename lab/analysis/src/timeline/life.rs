//! What became of one pod, and what one node did.

use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, SocketAddr},
};

use lab_model::{
    NodeName, Order, Pid, Source, Span, Stamp,
    clock::ClockEstimate,
    event::{Body, Event, Flow, NodeEvent, PodEvent, PodState, ProbeCount, Role, Segment},
    fault::{Gate, Tally},
};
use serde::Serialize;

const SIGINT: u8 = 2;
const SIGQUIT: u8 = 3;
/// Of a wait status, the signal that ended the process.
const SIGNAL_BITS: u32 = 0x7f;
const SIGKILL: u8 = 9;
const SIGTERM: u8 = 15;
/// Istio's sidecar listens here until it exits, even while it drains.
const SIDECAR_PORT: u16 = 15001;
/// From a SIGKILL to the close of the process's last socket, at most.
const DYING: Span = Span::seconds(1);

/// What became of one pod. A single stamp is the first of its kind, and lists are in time order.
#[derive(Debug, Default)]
pub struct PodLife<'a> {
    /// Whether the run found it there.
    pub in_scene: bool,
    /// Its part, if the API server told of it before its deletion.
    pub role: Option<Role>,
    /// Its node, if the API server told of it.
    pub node: Option<&'a NodeName>,
    /// Its address.
    pub ip: Option<IpAddr>,
    /// The first watch event with its address, unless the pod was terminating by then.
    pub(super) address_assigned: Option<Stamp>,
    /// The watch event with its Ready condition.
    pub ready: Option<Stamp>,
    /// The last such that followed one without it.
    pub last_ready: Option<Stamp>,
    pub(super) was_ready: bool,
    /// The watch event with its deletion timestamp.
    pub deleted: Option<Stamp>,
    /// The removal of its object.
    pub gone: Option<Stamp>,
    /// Each SIGTERM to its main process, or the SIGINT or SIGQUIT that an image asks for instead.
    pub terminated: Vec<Stamp>,
    /// The signal of the first of `terminated`.
    pub stop_signal: StopSignal,
    /// Each SIGKILL to its main process.
    pub killed: Vec<Stamp>,
    /// Each exit of its main process.
    pub exited: Vec<Stamp>,
    /// Each time that it began to listen on the Service's target port.
    pub listened: Vec<Stamp>,
    /// Each time that it had no listener on the Service's target port.
    pub outages: Vec<Outage>,
    /// The end of its sidecar, up to the close of that one's listener for outbound calls.
    pub sidecar_stopped: Option<Stamp>,
    /// Each SIGKILL to another of its processes.
    pub(super) others_killed: Vec<Stamp>,
    /// What [`Self::closes`] reads. There are as many as requests, so they are not copied.
    pub(super) closes: Vec<&'a Event>,
    /// The last instruction that it took.
    pub instructed: Option<Stamp>,
    /// Its fault's gate, and when that was set.
    pub gate: Option<(Stamp, Gate)>,
    /// How many packets its fault's rules were seen to match.
    pub hits: usize,
    /// Its fault's counts.
    pub tally: Option<&'a Tally>,
    /// Whether its fault's rules were seen to be gone.
    pub healed: bool,
    /// The resets that its REJECT rule sent.
    pub resets_forged: Vec<&'a Segment>,
    /// The resets that came in.
    pub resets_received: Vec<&'a Segment>,
}

/// The signal with which a container is asked to stop: its image's `STOPSIGNAL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum StopSignal {
    /// The default.
    #[default]
    #[serde(rename = "SIGTERM")]
    Terminate,
    /// As in PostgreSQL's image.
    #[serde(rename = "SIGINT")]
    Interrupt,
    /// As in nginx's image.
    #[serde(rename = "SIGQUIT")]
    Quit,
}

impl StopSignal {
    fn from_number(signal: u8) -> Self {
        match signal {
            SIGINT => Self::Interrupt,
            SIGQUIT => Self::Quit,
            _ => Self::Terminate,
        }
    }
}

impl fmt::Display for StopSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A time in which a replica did not listen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outage {
    /// The close of its listener. A killed process closes its sockets in no fixed order, so for
    /// one this begins with the signal.
    pub closed: Stamp,
    /// When it listened again.
    pub reopened: Option<Stamp>,
}

/// What one node did.
#[derive(Debug, Default)]
pub struct NodeLife<'a> {
    /// Whether its rules could not be read. Then it has no commits.
    pub is_unread: bool,
    /// Each commit with the backends that it left, in time order.
    pub commits: Vec<(Stamp, &'a [SocketAddr])>,
    /// The first SYN that it sent to each backend.
    pub first_routed: BTreeMap<SocketAddr, Stamp>,
    /// For each restraint that was lifted, whether the kernel confirmed it.
    pub restraints: Vec<bool>,
    /// Its clock, if that is not the runner's.
    pub clock: Option<&'a ClockEstimate>,
    /// Each report of its probes' counts.
    pub health: Vec<(Stamp, &'a BTreeMap<String, ProbeCount>)>,
}

impl<'a> PodLife<'a> {
    /// The outage that `during` overlaps.
    pub fn outage(&self, during: Stamp) -> Option<Outage> {
        self.outages.iter().copied().find(|Outage { closed, reopened }| {
            during.order(closed) != Order::Before
                && reopened.is_none_or(|it| during.order(&it) != Order::After)
        })
    }

    /// Each of its connections that stopped being established.
    pub fn closes(&self) -> impl Iterator<Item = (Stamp, &'a Flow)> {
        self.closes.iter().filter_map(|event| match &event.body {
            Body::Pod { what: PodEvent::Closed(flow), .. } => Some((event.stamp, flow)),
            _ => None,
        })
    }

    /// Whether it was deleted, or closed its listener for good. Then every node must drop it.
    pub fn left_for_good(&self) -> bool {
        self.deleted.is_some() || self.outages.last().is_some_and(|it| it.reopened.is_none())
    }

    pub(super) fn fold_state(&mut self, stamp: Stamp, state: &'a PodState) {
        self.node = self.node.or(state.node.as_ref());
        self.ip = self.ip.or(state.ip);
        if !state.deleting {
            self.role = Some(state.role);
            self.address_assigned = self.address_assigned.or(state.ip.and(Some(stamp)));
        }
        if state.ready && !self.was_ready {
            self.last_ready = Some(stamp);
        }
        self.was_ready = state.ready;
        // A list tells how things stand, not when they changed.
        match (stamp.source, state.deleting) {
            (Source::Watch, true) => _ = self.deleted.get_or_insert(stamp),
            (Source::Watch, false) if state.ready => _ = self.ready.get_or_insert(stamp),
            _ => {}
        }
    }

    pub(super) fn fold(&mut self, event: &'a Event, what: &'a PodEvent, mains: &[Pid], port: u16) {
        let stamp = event.stamp;
        match *what {
            PodEvent::Signalled { pid, signal: signal @ (SIGTERM | SIGINT | SIGQUIT) }
                if mains.contains(&pid) =>
            {
                if self.terminated.is_empty() {
                    self.stop_signal = StopSignal::from_number(signal);
                }
                self.terminated.push(stamp);
            }
            PodEvent::Signalled { pid, signal: SIGKILL } if mains.contains(&pid) => {
                self.killed.push(stamp);
            }
            PodEvent::Signalled { signal: SIGKILL, .. } => self.others_killed.push(stamp),
            PodEvent::Exited { pid, status } if mains.contains(&pid) => {
                // As a PID 1 with several threads exits by itself, the kernel sends it SIGKILL too.
                if status & SIGNAL_BITS != u32::from(SIGKILL) {
                    let last_exit = self.exited.last().map(|it| it.latest);
                    self.killed.retain(|it| Some(it.latest) < last_exit);
                }
                self.exited.push(stamp);
            }
            PodEvent::ListenerClosed(closed) if closed == port => self.close_listener(stamp),
            PodEvent::ListenerClosed(SIDECAR_PORT) => {
                // Its agent kills Envoy, whose connections may close before its listeners do.
                let kill = self.others_killed.iter().find(|it| stamp.earliest - it.latest < DYING);
                self.sidecar_stopped
                    .get_or_insert(Stamp { earliest: kill.unwrap_or(&stamp).earliest, ..stamp });
            }
            PodEvent::Listening(opened) if opened == port => {
                self.listened.push(stamp);
                if let Some(outage) = self.outages.last_mut() {
                    outage.reopened.get_or_insert(stamp);
                }
            }
            PodEvent::Closed(_) => self.closes.push(event),
            PodEvent::Instructed => self.instructed = Some(stamp),
            PodEvent::GateSet(gate) => self.gate = Some((stamp, gate)),
            PodEvent::Hit { .. } => self.hits += 1,
            PodEvent::Tallied(ref tally) => self.tally = Some(tally),
            PodEvent::Healed => self.healed = true,
            PodEvent::ResetForged(ref segment) => self.resets_forged.push(segment),
            PodEvent::ResetReceived(ref segment) => self.resets_received.push(segment),
            _ => {}
        }
    }

    fn close_listener(&mut self, stamp: Stamp) {
        let listening_since = match self.outages.last() {
            Some(Outage { reopened: None, .. }) => return,
            last => last.and_then(|it| it.reopened).map(|it| it.latest),
        };
        let kill = self.killed.iter().find(|it| Some(it.earliest) > listening_since);
        let closed = Stamp { earliest: kill.unwrap_or(&stamp).earliest, ..stamp };
        self.outages.push(Outage { closed, reopened: None });
    }
}

impl<'a> NodeLife<'a> {
    /// The commit since which its rules were as `wanted` for the whole of `during`.
    pub fn throughout(
        &self,
        during: Stamp,
        wanted: impl Fn(&[SocketAddr]) -> bool,
    ) -> Option<Stamp> {
        let so_far =
            self.commits.iter().rev().skip_while(|it| during.order(&it.0) == Order::Before);
        let &(since, _) = so_far.take_while(|(_, backends)| wanted(backends)).last()?;
        (during.order(&since) == Order::After).then_some(since)
    }

    /// Whether a probe's counts vouch that it saw nothing in the run.
    pub fn counted_no(&self, probe: &str) -> bool {
        let [(_, before), .., (_, after)] = self.health[..] else { return false };
        before.get(probe) == after.get(probe)
    }

    pub(super) fn fold(&mut self, stamp: Stamp, event: &'a NodeEvent) {
        match event {
            NodeEvent::Commit { .. } if self.is_unread => {}
            NodeEvent::Commit { backends, .. } => self.commits.push((stamp, backends)),
            NodeEvent::Routed(route) => _ = self.first_routed.entry(route.backend).or_insert(stamp),
            NodeEvent::Released { held } => self.restraints.push(*held),
            NodeEvent::Clock(estimate) => self.clock = Some(estimate),
            NodeEvent::Health(counts) => self.health.push((stamp, counts)),
            NodeEvent::StaleEntriesDeleted(_) | NodeEvent::ProgrammingMetric { .. } => {}
        }
    }
}
