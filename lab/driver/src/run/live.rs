//! Faults and probes on namespaces that the user names, with the agents that cells use.

mod aim;
mod directory;
mod follow;
mod inject;
mod lookup;
mod recovery;
mod targets;
mod watch;

use std::{collections::HashSet, rc::Rc};

use lab_image::bundle::Bundle;
use lab_model::{
    Instant, Span,
    event::{Body, Event, PodEvent},
    fault::IpNet,
    protocol::{Command, Kernel},
};
use tokio_util::sync::CancellationToken;

pub use self::aim::{Peer, Place, Pods};
use self::{
    directory::{Directory, Located},
    targets::Targets,
};
use super::{
    Inbox, RunError,
    agents::{Agents, LOCAL, Launcher, LocalProcesses},
    error::unless,
};

/// Has an agent probe only what it is told to.
const ATTACHED: &str = "--attached";
/// The same, with the backends that its node selects and the first events of new pods.
const DETAILED_NODE: &str = "--detailed-node";
/// How often a wait looks whether the agents live.
const PULSE: Span = Span::millis(100);

/// What a session is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// [`Session::inject`], which has agents only on the nodes of its targets.
    Inject,
    /// [`Session::watch`], which follows pods to any node.
    Watch,
}

/// Agents that are attached to the user's targets.
pub struct Session {
    /// The addresses that the user's peers stand for.
    pub peers: Vec<IpNet>,
    peer_specs: Vec<Peer>,
    places: Vec<Place>,
    directory: Rc<Directory>,
    kernel: Kernel,
    launchers: Vec<Launcher>,
    agents: Agents,
    events: Inbox,
    targets: Targets,
    /// The events that named the first targets, and any deletion before the last was attached.
    initial_events: Vec<Event>,
    interrupt: CancellationToken,
}

impl Session {
    /// Does the work once every target is found and attached, and leaves no agent behind.
    pub async fn with<T, E: From<RunError>>(
        purpose: Purpose,
        aims: (&[Place], &[Peer]),
        kernel: &Kernel,
        interrupt: CancellationToken,
        work: impl AsyncFnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let local = LocalProcesses::default();
        let opening = Self::open(purpose, aims, kernel, interrupt.clone(), &local);
        let outcome = match unless(&interrupt, opening).await {
            Ok(mut session) => work(&mut session).await,
            Err(error) => Err(error.into()),
        };
        local.wait_for_exit().await;
        outcome
    }

    async fn open(
        purpose: Purpose,
        (places, peer_specs): (&[Place], &[Peer]),
        kernel: &Kernel,
        interrupt: CancellationToken,
        local: &LocalProcesses,
    ) -> Result<Self, RunError> {
        let directory = Directory::for_aims(places, peer_specs).await?;
        let located = directory.locate(places, purpose).await?;
        let peers = directory.resolve(peer_specs).await?;
        let is_used = |node: &str| located.iter().any(|it| it.node.as_str() == node);
        let mut launchers = Vec::new();
        if let Some(cluster) = directory.cluster()
            && places.iter().any(|it| matches!(it, Place::Pods(_)))
        {
            let bundle = Bundle::of_this_process()?;
            cluster.install(&bundle).await?;
            let nodes = cluster.nodes().iter();
            let nodes =
                nodes.filter(|node| purpose == Purpose::Watch || is_used(node.name.as_str()));
            launchers.extend(nodes.map(|node| Launcher::for_node(node, &bundle)));
        }
        launchers.extend(is_used(LOCAL).then(|| Launcher::Local(local.clone())));
        let get_flags = |launcher: &Launcher| match (launcher, purpose) {
            (Launcher::Node { .. }, Purpose::Watch) => &[DETAILED_NODE][..],
            _ => &[ATTACHED],
        };
        let (feed, events) = Inbox::open();
        let mut session = Self {
            peers,
            peer_specs: peer_specs.into(),
            places: places.into(),
            directory: Rc::new(directory),
            kernel: kernel.clone(),
            agents: Agents::launch(&launchers, get_flags, kernel, &feed).await?,
            launchers,
            events,
            targets: Targets::default(),
            initial_events: Vec::new(),
            interrupt,
        };
        let mut initial_events = Vec::new();
        let mut keep_lifecycle_event = |event: Event| {
            if let Body::Pod { what: PodEvent::Named { .. } | PodEvent::NamespaceDeleted, .. } =
                event.body
            {
                initial_events.push(event);
            }
        };
        for target in located {
            session.attach(target, &mut keep_lifecycle_event).await?;
        }
        Ok(Self { initial_events, ..session })
    }

    /// Returns whether the namespace is a new target. Targets that share a namespace become one,
    /// under the first name and with the first agent.
    async fn attach(
        &mut self,
        located: Located,
        mut take: impl FnMut(Event),
    ) -> Result<bool, RunError> {
        let Located { name, node, attach, .. } = &located;
        self.agents.tell(node, attach).await.map_err(|error| match error {
            RunError::Refused { why, .. } => RunError::BadAim { name: name.to_string(), why },
            other => other,
        })?;
        let (mut is_new, mut duplicate) = (false, None);
        while let Some(event) = self.events.try_next()? {
            if let Body::Pod { netns, what: PodEvent::Named { .. } } = event.body {
                is_new = self.targets.get_node(netns).is_none();
                duplicate =
                    self.targets.get_node(netns).filter(|first| *first != node).and(Some(netns));
                self.targets.add(netns, located.clone());
                if !is_new {
                    continue;
                }
            }
            self.targets.apply(&event);
            take(event);
        }
        if let Some(netns) = duplicate {
            self.agents.tell(node, &Command::Detach(netns)).await?;
        }
        Ok(is_new)
    }

    fn list_attached_ids(&self) -> HashSet<String> {
        self.targets.list_aliases().map(|(_, alias)| alias.id.clone()).collect()
    }

    /// Passes on events until `deadline`, and tells whether the user let it come to that.
    async fn listen(
        &mut self,
        deadline: Instant,
        mut take: impl FnMut(Event),
    ) -> Result<bool, RunError> {
        while Instant::now() < deadline && !self.interrupt.is_cancelled() {
            self.agents.require_alive()?;
            let pause = tokio::time::sleep((deadline - Instant::now()).min(PULSE).to_wait());
            let mut take = |event| {
                self.targets.apply(&event);
                take(event);
            };
            let pass_on = async {
                while let Some(event) = self.events.next().await? {
                    take(event);
                    // `next` gives way so soon that the agents' readers would get ever further ahead.
                    while let Some(event) = self.events.try_next()? {
                        take(event);
                    }
                }
                Ok::<_, RunError>(())
            };
            tokio::select! {
                () = pause => {}
                passed = pass_on => passed?,
                () = self.interrupt.cancelled() => {}
            }
        }
        Ok(!self.interrupt.is_cancelled())
    }

    fn extent(&self) -> String {
        match self.targets.len() {
            1 => "1 namespace".into(),
            count => format!("{count} namespaces"),
        }
    }

    /// Passes on the events that have come.
    fn catch_up(&mut self, mut take: impl FnMut(Event)) -> Result<(), RunError> {
        for _ in 0..self.events.waiting()? {
            let Some(event) = self.events.try_next()? else { break };
            self.targets.apply(&event);
            take(event);
        }
        Ok(())
    }
}
