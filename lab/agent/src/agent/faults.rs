//! The commands that concern link faults.

use std::{io::ErrorKind, thread};

use lab_model::{
    Instant, NetnsId, Pid, Source, Span, Stamp,
    event::{Body, Event, PodEvent},
    fault::{Gate, LinkFault},
};
use nix::sys::signal::Signal;

use super::{Agent, namespace};
use crate::{
    error::{Doing, Error, Result},
    inject::{self, Fault},
    namespace::Namespace,
    process,
};

/// Before an early end of a gate, to write it. After it, for the packets between two hooks.
const GATE_MARGIN: Span = Span::millis(10);
const OWNER_EXIT_TIMEOUT: Span = Span::seconds(10);
const OWNER_POLL_INTERVAL: Span = Span::millis(10);

impl Agent {
    /// What was armed before an error stays so, behind its closed gate, until the heal.
    pub(super) fn arm(&mut self, targets: &[NetnsId], link: LinkFault) -> Result<()> {
        let namespaces = targets.iter().map(|&netns| namespace(&self.attached, netns));
        let namespaces: Vec<_> = namespaces.collect::<Result<_>>()?;
        let mut outcome = Ok(());
        for (netns, armed) in targets.iter().zip(inject::arm(&namespaces, link, &mut self.probes)?)
        {
            let armed = armed.map_err(|why| Error::Arming(self.names[netns].clone(), why.into()));
            outcome = outcome.and(armed.and_then(|fault| {
                let opened = self.probes.open_tally(fault.netns, &fault.link.peers);
                self.faults.insert(fault.netns, fault);
                opened
            }));
        }
        outcome
    }

    pub(super) fn set_gate(&mut self, gate: Gate) -> Result<()> {
        self.gate = Some(gate);
        self.write_gate(gate, |_| true)
    }

    /// Ends the gates of `targets` now, and returns once their counts are final.
    pub(super) fn close_gates(&mut self, targets: &[NetnsId]) -> Result<()> {
        let has_fault = targets.iter().any(|netns| self.faults.contains_key(netns));
        let Some(gate) = self.gate.filter(|_| has_fault) else { return Ok(()) };
        let end = Instant::now() + GATE_MARGIN;
        if end < gate.end {
            let shortened = Gate { end: end.max(gate.start), ..gate };
            self.write_gate(shortened, |netns| targets.contains(&netns))?;
        }
        thread::sleep((GATE_MARGIN * 2).to_wait());
        Ok(())
    }

    fn write_gate(&mut self, gate: Gate, is_target: impl Fn(NetnsId) -> bool) -> Result<()> {
        let faults = (0..).zip(&self.faults).filter(|(_, (netns, _))| is_target(**netns));
        for (ordinal, (&netns, fault)) in faults {
            let began = Instant::now();
            self.probes.set_gate(netns, &fault.link, gate, ordinal)?;
            let body = Body::Pod { netns, what: PodEvent::GateSet(gate) };
            self.events.push(Event { stamp: Stamp::since(began, Source::Agent), body });
        }
        Ok(())
    }

    /// One namespace that fails does not keep the others' rules in place.
    pub(super) fn disarm(&mut self, targets: &[NetnsId]) -> Result<()> {
        let faults: Vec<_> = (targets.iter())
            .filter_map(|netns| Some((self.attached.get(netns)?, self.faults.remove(netns)?)))
            .collect();
        let began = Instant::now();
        let ends = inject::disarm(&faults, &mut self.probes);
        let stamp = Stamp::since(began, Source::Agent);
        let mut outcome = Ok(());
        for ((_, Fault { netns, .. }), (tally, removal)) in faults.iter().zip(ends) {
            let tallied = tally.map(|tally| PodEvent::Tallied(Box::new(tally)));
            for step in [tallied, removal.map(|()| PodEvent::Healed)] {
                let event =
                    step.map(|what| Event { stamp, body: Body::Pod { netns: *netns, what } });
                outcome = outcome.and(event.map(|event| self.events.push(event)));
            }
        }
        outcome
    }

    pub(super) fn end_orphaned_faults(&mut self, owner: Pid) -> Result<()> {
        let (mut outcome, deadline) = (Ok(()), Instant::now() + OWNER_EXIT_TIMEOUT);
        for (&netns, namespace) in &self.attached {
            let start = Instant::now();
            outcome = outcome.and(kill_fault_owner(namespace, owner, deadline).map(|is_healed| {
                let body = Body::Pod { netns, what: PodEvent::Healed };
                let event = Event { stamp: Stamp::since(start, Source::Agent), body };
                self.events.extend(is_healed.then_some(event));
            }));
        }
        outcome
    }
}

/// Returns whether `namespace` was read back without a fault. Any other owner is left alone.
fn kill_fault_owner(namespace: &Namespace, owner: Pid, deadline: Instant) -> Result<bool> {
    loop {
        let current_owner = inject::read_fault_owner(namespace)?;
        if current_owner != Some(owner) {
            return Ok(current_owner.is_none());
        }
        // This fails if the owner has just exited, which the next read shows.
        let killed = process::signal(owner, Signal::SIGKILL);
        if Instant::now() > deadline {
            let action = format!("end the fault of process {}", owner.0);
            return killed.and(Err(ErrorKind::TimedOut).doing(action));
        }
        thread::sleep(OWNER_POLL_INTERVAL.to_wait());
    }
}
