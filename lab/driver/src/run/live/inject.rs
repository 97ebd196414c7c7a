//! One fault in all of a session's targets.

use futures::future::join_all;
use lab_analysis::injection::{Evidence, Injection};
use lab_model::{
    Instant, NetnsId, Period, Span,
    fault::{Gate, LinkFault},
    protocol::Command,
};

use super::{PULSE, Session};
use crate::run::{RunError, error::unless};

/// From choosing an edge of the gate to that edge. Every agent must hear of it in between.
const LEAD: Span = Span::millis(300);
/// For the packets that were between two hooks at the gate's end.
const SETTLING: Span = Span::millis(50);
/// Namespaces in one command, so that an agent answers in time however many it has.
const BATCH: usize = 32;

impl Session {
    /// Gives the ledger if a gate was ever set and no event was dropped, and whether all went as
    /// asked. An interrupt or a lost agent ends the fault early. Whatever happens, the agents are told to remove
    /// their rules.
    pub async fn inject(
        &mut self,
        fault: LinkFault,
        hold: Period,
    ) -> (Option<Injection>, Result<(), RunError>) {
        let mut evidence = Evidence::default();
        self.initial_events.drain(..).for_each(|event| evidence.add(event));
        let began = Instant::now();
        let arming = self.in_batches(|targets| Command::Arm(targets, fault.clone()), true);
        let mut outcome = unless(&self.interrupt, arming).await;
        let (arming, mut gate) = (Instant::now() - began, None);
        if outcome.is_ok() {
            tracing::info!("armed {} in {arming:.0}", self.extent());
            let start = Instant::now() + LEAD;
            let gate = *gate.insert(Gate { start, end: start + hold.span() });
            outcome = self.hold(gate, &mut evidence).await;
        }
        let healed = self.in_batches(Command::Disarm, false).await;
        let caught_up = self.catch_up(|event| evidence.add(event));
        self.end_orphaned_faults(&mut evidence).await;
        let gate = gate.filter(|_| caught_up.is_ok());
        (
            gate.map(|gate| evidence.conclude(fault, gate, arming)),
            outcome.and(healed).and(caught_up),
        )
    }

    async fn hold(&mut self, mut gate: Gate, evidence: &mut Evidence) -> Result<(), RunError> {
        let mut outcome = self.open_gate(gate, evidence).await;
        let has_fault = |node| {
            self.agents.get_lost_agent(node).is_none()
                && !self.targets.list_on_node(node).is_empty()
        };
        if !self.agents.nodes().any(has_fault) {
            return outcome;
        }
        if outcome.is_err() {
            let now = Instant::now();
            gate.end = if now < gate.start { gate.start } else { gate.end.min(now + LEAD) };
            outcome = outcome.and(self.agents.tell_all(&Command::SetGate(gate)).await);
        }
        tokio::time::sleep((gate.end + SETTLING - Instant::now()).to_wait()).await;
        if self.agents.require_alive().is_ok() {
            tracing::info!("the gate is closed");
        }
        outcome
    }

    /// Returns at the end of `gate`, or when the last target has been deleted.
    async fn open_gate(&mut self, gate: Gate, evidence: &mut Evidence) -> Result<(), RunError> {
        self.agents.tell_all(&Command::SetGate(gate)).await?;
        self.collect_until(gate.start, evidence).await?;
        if !self.targets.is_empty() {
            let remaining = gate.end - Instant::now();
            tracing::info!("the gate is open, and closes by itself in {remaining:.0}");
        }
        self.collect_until(gate.end, evidence).await
    }

    async fn collect_until(
        &mut self,
        deadline: Instant,
        evidence: &mut Evidence,
    ) -> Result<(), RunError> {
        while Instant::now() < deadline && !self.targets.is_empty() {
            let next_check = deadline.min(Instant::now() + PULSE);
            if !self.listen(next_check, |event| evidence.add(event)).await? {
                return Err(RunError::Interrupted);
            }
        }
        Ok(())
    }

    /// Tells each agent of its own targets, all agents at once.
    async fn in_batches(
        &self,
        command: impl Fn(Vec<NetnsId>) -> Command,
        stop_at_error: bool,
    ) -> Result<(), RunError> {
        let each = self.agents.nodes().map(async |node| {
            let mut outcome = Ok(());
            for batch in self.targets.list_on_node(node).chunks(BATCH) {
                if outcome.is_ok() || !stop_at_error {
                    outcome = outcome.and(self.agents.tell(node, &command(batch.into())).await);
                }
            }
            outcome
        });
        join_all(each).await.into_iter().collect()
    }
}
