//! An agent on the router, with the client and the server attached.

use std::{env, net::UdpSocket, thread, time::Duration};

use lab_agent::{Agent, Options, Scope};
use lab_analysis::ledger::{Ledger, resets_reached};
use lab_model::{
    Instant, NetnsId, Span,
    event::{Body, Event, NodeEvent, PodEvent},
    fault::{FaultKind, Gate, LinkFault, Tally},
    protocol::{Command, Target},
};

use crate::network::{Host, Network, at, ip};

/// Longer than any test, however slow the machine.
pub(crate) const UNTIL_ENDED: Span = Span::seconds(3600);

/// Emulation makes a machine about this many times slower.
pub(crate) fn slowness() -> u16 {
    if env::var_os("LAB_EMULATED").is_some() { 20 } else { 1 }
}

pub(crate) struct Rig<'a> {
    pub(crate) network: &'a Network,
    pub(crate) agent: Agent,
    pub(crate) client: NetnsId,
    pub(crate) server: NetnsId,
    pub(crate) events: Vec<Event>,
}

pub(crate) fn bind_udp(host: &Host, address: &str) -> UdpSocket {
    let socket = host.enter(|| UdpSocket::bind(at(address)).unwrap());
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket
}

pub(crate) fn sleep_until(instant: Instant) {
    thread::sleep((instant - Instant::now()).to_wait());
}

impl Rig<'_> {
    /// Runs a test on the router, with a ring that holds all its events.
    pub(crate) fn with(test: impl FnOnce(Rig<'_>) + Send) {
        Self::with_ring(((128 << 20) / u32::from(slowness())).next_power_of_two(), test);
    }

    pub(crate) fn with_ring(ring_bytes: u32, test: impl FnOnce(Rig<'_>) + Send) {
        let options = Options { ring_bytes, ..Options::new("router".into(), Scope::Router) };
        Self::with_options(options, test);
    }

    pub(crate) fn with_options(options: Options, test: impl FnOnce(Rig<'_>) + Send) {
        let network = &Network::new();
        network.router.enter(|| {
            let mut agent = Agent::start(options).unwrap_or_else(|error| panic!("{error}"));
            let client =
                agent.attach("client".into(), &Target::Process(network.client.thread)).unwrap();
            let server =
                agent.attach("server".into(), &Target::Process(network.server.thread)).unwrap();
            test(Rig { network, agent, client, server, events: Vec::new() });
        });
    }

    /// Carries out a command, and keeps the events so far.
    pub(crate) fn execute(&mut self, command: Command) {
        self.agent.execute(command).unwrap_or_else(|error| panic!("{error}"));
        self.events.extend(self.agent.drain().unwrap());
    }

    /// Arms a fault in the server.
    pub(crate) fn arm(&mut self, kind: FaultKind, peers: &[&str]) {
        self.arm_with(LinkFault::new(kind, peers.iter().copied().map(ip)));
    }

    /// The same, for any fault.
    pub(crate) fn arm_with(&mut self, fault: LinkFault) {
        self.execute(Command::Arm(vec![self.server], fault));
    }

    /// Opens the gate now.
    pub(crate) fn open_gate(&mut self, hold: Span) -> Gate {
        let start = Instant::now();
        let gate = Gate { start, end: start + hold };
        self.execute(Command::SetGate(gate));
        gate
    }

    /// Has the clock open the gate, as in a run, and waits for that.
    pub(crate) fn open_gate_by_clock(&mut self) -> Gate {
        self.pass_edge(|start| Gate { start, end: start + UNTIL_ENDED })
    }

    /// Has the clock end the gate, as in a run, and waits for that.
    pub(crate) fn end_gate_by_clock(&mut self, gate: Gate) -> Gate {
        self.pass_edge(|end| Gate { end, ..gate })
    }

    /// Sets a gate with an edge ahead, again if the machine stalled past it, and waits for it.
    fn pass_edge(&mut self, gate_with: impl Fn(Instant) -> Gate) -> Gate {
        loop {
            let edge = Instant::now() + Span::millis(200);
            self.agent.execute(Command::SetGate(gate_with(edge))).unwrap();
            if Instant::now() < edge {
                sleep_until(edge);
                return gate_with(edge);
            }
        }
    }

    /// Waits for such an event in a namespace, stamped from now on.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, netns: NetnsId, wanted: impl Fn(&PodEvent) -> bool) {
        self.wait_since(Instant::now(), netns, wanted);
    }

    /// Waits until a namespace has had such an event, stamped `since` or later.
    #[track_caller]
    pub(crate) fn wait_since(
        &mut self,
        since: Instant,
        netns: NetnsId,
        wanted: impl Fn(&PodEvent) -> bool,
    ) {
        let is_wanted = |event: &Event| {
            event.stamp.earliest >= since
                && matches!(&event.body, Body::Pod { netns: of, what } if *of == netns && wanted(what))
        };
        let deadline = Instant::now() + Span::seconds(60);
        while !self.events.iter().rev().any(is_wanted) {
            assert!(Instant::now() < deadline, "the event never came");
            thread::sleep(Span::millis(10).to_wait());
            self.events.extend(self.agent.drain().unwrap());
        }
    }

    /// Heals, and balances what was counted.
    pub(crate) fn heal(&mut self) -> (Tally, Ledger) {
        self.execute(Command::Heal);
        let (mut tally, mut forged, mut received) = (None, Vec::new(), Vec::new());
        for what in self.of(self.server).chain(self.of(self.client)) {
            match what {
                PodEvent::Tallied(counts) => tally = Some(Tally::clone(counts)),
                PodEvent::ResetForged(reset) => forged.push(reset),
                PodEvent::ResetReceived(reset) => received.push(reset),
                _ => {}
            }
        }
        let tally = tally.expect("a heal tallies");
        let ledger =
            Ledger::new(&[(&"server".into(), &tally)], Some(resets_reached(forged, received)));
        (tally, ledger)
    }

    /// Heals, and asserts that the ledger agrees on `expected_hits` packets.
    #[track_caller]
    pub(crate) fn assert_hits(&mut self, expected_hits: u64) -> Tally {
        let (tally, ledger) = self.heal();
        assert!(ledger.agree && ledger.tables == expected_hits, "{ledger:#?}");
        tally
    }

    /// The events of one namespace.
    pub(crate) fn of(&self, wanted: NetnsId) -> impl Iterator<Item = &PodEvent> {
        self.events.iter().filter_map(move |event| match &event.body {
            Body::Pod { netns, what } if *netns == wanted => Some(what),
            _ => None,
        })
    }

    /// The events of the router.
    pub(crate) fn of_router(&self) -> impl Iterator<Item = (lab_model::Stamp, &NodeEvent)> {
        self.events.iter().filter_map(|event| match &event.body {
            Body::Node { what, .. } => Some((event.stamp, what)),
            _ => None,
        })
    }
}
