//! The agents on a cluster's nodes, from the runner's side.

mod launcher;
mod link;
mod liveness;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use futures::future::{join_all, try_join_all};
use lab_image::bundle::Bundle;
use lab_model::{
    Instant, NodeName, Span,
    event::Event,
    protocol::{Command, Kernel},
};
use tokio::sync::Mutex;

pub(super) use self::launcher::{LOCAL, Launcher, LocalProcesses};
use self::{
    link::{Link, SharedClocks},
    liveness::Liveness,
};
use super::{Feed, RunError};
use crate::cluster::{Exec, Node};

/// Dropping this closes the agents' input, and they remove their rules and exit.
///
/// Commands are in the runner's terms. Events from another kernel stay on that kernel's clock
/// until [`Agents::settle`], since later round trips tell more about it.
pub struct Agents {
    links: BTreeMap<NodeName, Mutex<Link>>,
    liveness: BTreeMap<NodeName, Arc<Liveness>>,
    clocks: SharedClocks,
}

impl Agents {
    /// Starts one on each node. Their events go to `events`.
    pub(super) async fn start(
        nodes: &[Node],
        bundle: &Bundle,
        kernel: &Kernel,
        events: &Feed,
    ) -> Result<Self, RunError> {
        let launchers = Vec::from_iter(nodes.iter().map(|node| Launcher::for_node(node, bundle)));
        Self::launch(&launchers, |_| &[], kernel, events).await
    }

    /// Starts one with each launcher.
    pub(super) async fn launch(
        launchers: &[Launcher],
        get_flags: impl Fn(&Launcher) -> &'static [&'static str],
        kernel: &Kernel,
        events: &Feed,
    ) -> Result<Self, RunError> {
        let began = Instant::now();
        let processes = launchers.iter().map(async |launcher| {
            let node = launcher.get_node_name();
            let pipes = launcher
                .run_subcommand(&[&["agent", node.as_str()], get_flags(launcher)].concat())
                .await?;
            Ok::<_, RunError>((node, pipes, Some(launcher.clone())))
        });
        Self::open_links(try_join_all(processes).await?, began, kernel, events).await
    }

    /// Takes over agents that were started since `began`, over whatever pipes.
    pub async fn greet(
        pipes: Vec<(NodeName, Exec)>,
        began: Instant,
        kernel: &Kernel,
        events: &Feed,
    ) -> Result<Self, RunError> {
        let processes = pipes.into_iter().map(|(node, pipes)| (node, pipes, None)).collect();
        Self::open_links(processes, began, kernel, events).await
    }

    async fn open_links(
        processes: Vec<(NodeName, Exec, Option<Launcher>)>,
        began: Instant,
        kernel: &Kernel,
        events: &Feed,
    ) -> Result<Self, RunError> {
        let clocks = SharedClocks::default();
        let open = |(node, pipes, launcher)| {
            Link::open(node, pipes, launcher, (began, kernel), &clocks, events.clone())
        };
        let links = try_join_all(processes.into_iter().map(open)).await?;
        let liveness =
            links.iter().map(|link| (link.node.clone(), link.liveness.clone())).collect();
        let links = links.into_iter().map(|link| (link.node.clone(), Mutex::new(link))).collect();
        Ok(Self { links, liveness, clocks })
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.links.keys()
    }

    /// When this returns, the command's events are in the inbox.
    pub async fn tell(&self, node: &NodeName, command: &Command) -> Result<(), RunError> {
        let silent = || RunError::Silent { node: node.clone(), why: "the node has none".into() };
        self.links.get(node).ok_or_else(silent)?.lock().await.call(command).await
    }

    /// Fails if an agent is lost, so that no wait goes on for events that cannot come.
    pub(super) fn require_alive(&self) -> Result<(), RunError> {
        self.liveness.iter().try_for_each(|(node, liveness)| link::require_alive(node, liveness))
    }

    pub(super) fn get_lost_agent(&self, node: &NodeName) -> Option<&Liveness> {
        self.liveness.get(node).map(Arc::as_ref).filter(|agent| agent.get_loss_reason().is_some())
    }

    /// Every agent gets the command, even if one fails.
    pub async fn tell_all(&self, command: &Command) -> Result<(), RunError> {
        join_all(self.nodes().map(|node| self.tell(node, command))).await.into_iter().collect()
    }

    /// How much sooner a command with an instant must be sent, for agents that are far away.
    pub fn delay(&self) -> Span {
        // An error is about half a round trip.
        self.clocks.lock().error() * 4
    }

    /// An agent's event on the runner's clock, to steer a run by.
    pub fn for_now<'a>(&self, event: &'a Event) -> Cow<'a, Event> {
        self.clocks.lock().for_now(event)
    }

    /// A run's events on the runner's clock, for the record.
    pub fn settle(&self, mut events: Vec<Event>) -> Vec<Event> {
        self.clocks.lock().settle(&mut events);
        events
    }
}
