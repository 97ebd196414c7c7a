//! A deployed cell: the events that come from it, and waiting on them.

use std::collections::HashSet;

use kube::Client;
use lab_analysis::{Cell, Member, Scene};
use lab_model::{
    Instant, NodeName, PodName, RequestContent, Span, Stamp, Via,
    event::{ApiEvent, Body, Event, Outcome, PodState},
    protocol::{Command, Proxy, Target},
};
use tokio::time::timeout;

use super::{
    Inbox, RunError,
    agents::Agents,
    event_limit::get_event_limit,
    kernel_calls::KernelCalls,
    lapses::Lapses,
    proxies::Proxies,
    world::{Missing, World},
};
use crate::deploy::{Instance, Load};

/// How soon a wait looks again if no event comes, for conditions that time alone can meet.
const RECHECK: Span = Span::millis(50);

pub(super) struct Stage<'a> {
    pub(super) kube: Client,
    pub(super) instance: &'a Instance,
    pub(super) load: Load,
    pub(super) agents: &'a Agents,
    /// The clients that have been told to start.
    started: HashSet<PodName>,
    request_content: RequestContent,
    /// Present if those are their own proxies.
    proxies: Option<Proxies>,
    /// Present if the clients are the user's own.
    kernel_calls: Option<KernelCalls>,
    events: &'a mut Inbox,
    pub(super) world: World,
    pub(super) lapses: Lapses,
    /// The containers that an agent has been told of.
    attached: HashSet<String>,
    /// Those that it has been told to follow as proxies.
    followed: HashSet<String>,
    /// The events of the run that is under way.
    recording: Option<Vec<Event>>,
    pub(super) event_limit: usize,
    /// Present once the clients have begun to call the user's own service.
    pub(super) initial_scene: Option<Scene>,
    /// Whether any request has had a status that the cell itself accepts.
    pub(super) has_real_success: bool,
    /// Present while a sample of the baseline is being taken.
    pub(super) sampled_requests: Option<Vec<(Stamp, Outcome)>>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        kube: Client,
        instance: &'a Instance,
        load: Load,
        agents: &'a Agents,
        events: &'a mut Inbox,
        world: World,
        Cell { clients, .. }: &Cell,
    ) -> Self {
        Self {
            proxies: (clients.via == Via::Proxy)
                .then(|| Proxies::new(clients.deregistration_delay, world.target_port)),
            kernel_calls: (clients.workload.is_some())
                .then(|| KernelCalls::new(world.service, clients.timeout.span())),
            kube,
            instance,
            load,
            agents,
            events,
            world,
            lapses: Lapses::default(),
            started: HashSet::new(),
            request_content: clients.clone().split_content().1,
            attached: HashSet::new(),
            followed: HashSet::new(),
            recording: None,
            initial_scene: None,
            has_real_success: false,
            sampled_requests: None,
            event_limit: get_event_limit(),
        }
    }

    /// Takes in events until `test` passes. The inner error is what was missing at the deadline.
    pub(super) async fn wait<T>(
        &mut self,
        patience: Span,
        test: impl Fn(&World) -> Result<T, Missing>,
    ) -> Result<Result<T, Missing>, RunError> {
        let deadline = Instant::now() + patience;
        loop {
            self.catch_up().await?;
            let outcome = test(&self.world);
            let left = (deadline - Instant::now()).to_wait();
            if outcome.is_ok() || left.is_zero() {
                return Ok(outcome);
            }
            if let Ok(next) = timeout(left.min(RECHECK.to_wait()), self.events.next()).await
                && let Some(event) = next?
            {
                self.take_in(event).await?;
            }
        }
    }

    /// Like [`Self::wait`], for what must come.
    pub(super) async fn require<T>(
        &mut self,
        patience: Span,
        test: impl Fn(&World) -> Result<T, Missing>,
    ) -> Result<T, RunError> {
        let outcome = self.wait(patience, test).await?;
        outcome.or_else(|what| {
            self.require_observable()?;
            Err(RunError::Overdue { what, waited: patience.to_wait() })
        })
    }

    /// Fails with the error that keeps events from arriving, which is why a wait times out.
    pub(super) fn require_observable(&self) -> Result<(), RunError> {
        self.lapses.require_connected().and(self.world.require_attached())
    }

    /// Takes in events for that long.
    pub(super) async fn pass(&mut self, time: Span) -> Result<(), RunError> {
        self.wait(time, |_| Err::<(), _>(Missing::new())).await.map(drop)
    }

    /// Takes in events until every watch that broke has listed its objects again.
    pub(super) async fn await_watches(&mut self, patience: Span) -> Result<(), RunError> {
        let deadline = Instant::now() + patience;
        self.catch_up().await?;
        while let Err(error) = self.lapses.forget() {
            if Instant::now() > deadline {
                return Err(error);
            }
            self.pass(RECHECK).await?;
        }
        Ok(())
    }

    /// Takes in the events that have arrived.
    pub(super) async fn catch_up(&mut self) -> Result<(), RunError> {
        // Not those that come meanwhile, or a flood would hold every deadline off.
        for _ in 0..self.events.waiting()? {
            let Some(event) = self.events.try_next()? else { break };
            self.take_in(event).await?;
        }
        self.load.check().await?;
        self.agents.require_alive()
    }

    /// Has a built-in client begin its requests, unless it has.
    pub(super) async fn start_client(&mut self, client: Member) -> Result<(), RunError> {
        if self.kernel_calls.is_some() || !self.started.insert(client.pod.clone()) {
            return Ok(());
        }
        let start = Command::StartClient(client.netns, self.request_content.clone());
        self.agents.tell(&client.node, &start).await?;
        let known = self.proxies.as_mut().map(|it| it.join(client));
        self.tell_in_turn(known.unwrap_or_default()).await
    }

    async fn tell_in_turn(&self, commands: Vec<(NodeName, Command)>) -> Result<(), RunError> {
        for (node, command) in commands {
            self.agents.tell(&node, &command).await?;
        }
        Ok(())
    }

    /// The events since the recording began.
    pub(super) fn recorded(&self) -> &[Event] {
        self.recording.as_deref().unwrap_or_default()
    }

    pub(super) fn start_recording(&mut self) {
        self.recording = Some(Vec::new());
    }

    pub(super) fn stop_recording(&mut self) -> Vec<Event> {
        self.agents.settle(self.recording.take().unwrap_or_default())
    }

    pub(super) fn record(&mut self, event: Event) {
        if let Some(recording) = &mut self.recording {
            recording.push(event);
        }
    }

    fn apply(&mut self, event: &Event) {
        let event = self.agents.for_now(event);
        self.world.apply(&event);
        if let (Some(sample), Body::Request(request)) = (&mut self.sampled_requests, &event.body) {
            sample.push((event.stamp, request.outcome));
        }
    }

    async fn take_in(&mut self, mut event: Event) -> Result<(), RunError> {
        if let Body::Request(request) = &mut event.body {
            request.outcome = self.apply_accepted_statuses(request.outcome);
        }
        self.apply(&event);
        self.lapses.apply(&event);
        self.serve_clients(&event).await?;
        let news = match &event.body {
            Body::Api(ApiEvent::Pod(state)) => {
                state.node.clone().map(|node| (node, self.introduce(state)))
            }
            _ => None,
        };
        self.record(event);
        if self.recorded().len() > self.event_limit {
            return Err(RunError::TooManyEvents(self.event_limit));
        }
        let Some((node, commands)) = news else { return Ok(()) };
        for command in commands {
            match (self.agents.tell(&node, &command).await, command) {
                // The container may be gone already. If it is not, the wait for its pod will say so.
                (
                    Err(RunError::Refused { node, why }),
                    Command::Attach { target: Target::Container(container), .. }
                    | Command::FollowProxy(Proxy { container, .. }),
                ) => {
                    tracing::warn!("on {node}: {why}");
                    self.world.note_attach_error(container, node, why);
                }
                (other, _) => other?,
            }
        }
        Ok(())
    }

    /// Does for the clients what they cannot: following the endpoints, or reporting their requests.
    async fn serve_clients(&mut self, event: &Event) -> Result<(), RunError> {
        match (&event.body, &mut self.proxies, &mut self.kernel_calls) {
            (Body::Api(ApiEvent::Endpoints(ready)), Some(proxies), _) => {
                let changes = proxies.follow(ready);
                self.tell_in_turn(changes).await?;
            }
            (Body::Pod { netns, what }, _, Some(calls)) => {
                let client = self.world.client_in(*netns);
                for request in
                    client.map(|it| calls.apply(it, event.stamp, what)).unwrap_or_default()
                {
                    self.apply(&request);
                    self.record(request);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What a pod's agent must be told of the containers that are new in it.
    fn introduce(&mut self, state: &PodState) -> Vec<Command> {
        let mut commands = Vec::new();
        if let Some(id) = state.container.clone().filter(|id| self.attached.insert(id.clone())) {
            commands
                .push(Command::Attach { pod: state.pod.clone(), target: Target::Container(id) });
        }
        if let Some(mode) = self.world.mesh_mode()
            && let Some(container) =
                state.proxy.clone().filter(|id| self.followed.insert(id.clone()))
        {
            let (pod, service, host) =
                (state.pod.clone(), self.world.service, self.instance.host());
            commands.push(Command::FollowProxy(Proxy { mode, pod, container, service, host }));
        }
        commands
    }
}
