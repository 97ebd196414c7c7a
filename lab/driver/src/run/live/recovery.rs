//! Ends the faults of lost agents, and reads back that their rules are gone.

use std::slice;

use futures::future::join_all;
use lab_analysis::injection::Evidence;
use lab_model::{
    NetnsId, Pid,
    event::{Body, Event, PodEvent},
    protocol::Command,
};

use super::{ATTACHED, Session};
use crate::run::{
    Inbox, RunError,
    agents::{Agents, Launcher},
};

impl Session {
    pub(super) async fn end_orphaned_faults(&self, evidence: &mut Evidence) {
        let recoveries = self.launchers.iter().map(async |launcher| {
            let node = launcher.get_node_name();
            let liveness = self.agents.get_lost_agent(&node)?;
            let (targets, mut healed) = (self.targets.list_on_node(&node), Vec::new());
            if let Err(error) = self.read_back(launcher, liveness.pid, &targets, &mut healed).await {
                tracing::warn!("cannot read the rules back: {}", error.with_causes());
            }
            tracing::info!(
                "lost the agent on {node}; a new agent read back that the rules are gone from {} of its {} namespaces",
                healed.len(),
                targets.len()
            );
            Some((targets, liveness.get_last_alive(), healed))
        });
        for (targets, last_alive, healed) in join_all(recoveries).await.into_iter().flatten() {
            targets.into_iter().for_each(|netns| evidence.note_agent_loss(netns, last_alive));
            healed.into_iter().for_each(|event| evidence.add(event));
        }
    }

    /// Appends a `Healed` event to `healed` for each of `targets` that has no fault.
    async fn read_back(
        &self,
        launcher: &Launcher,
        owner: Pid,
        targets: &[NetnsId],
        healed: &mut Vec<Event>,
    ) -> Result<(), RunError> {
        let (node, (feed, mut events)) = (launcher.get_node_name(), Inbox::open());
        let agents =
            Agents::launch(slice::from_ref(launcher), |_| &[ATTACHED], &self.kernel, &feed).await?;
        for (_, alias) in self.targets.list_aliases().filter(|(_, alias)| alias.node == node) {
            match agents.tell(&node, &alias.attach).await {
                Err(error @ RunError::Refused { .. }) => tracing::warn!("{}: {error}", alias.name),
                other => other?,
            }
        }
        let outcome = agents.tell(&node, &Command::EndOrphanedFaults { owner }).await;
        while let Some(event) = events.try_next()? {
            // An alias may lead to another namespace by now.
            if matches!(event.body, Body::Pod { netns, what: PodEvent::Healed } if targets.contains(&netns))
            {
                healed.push(event);
            }
        }
        outcome
    }
}
