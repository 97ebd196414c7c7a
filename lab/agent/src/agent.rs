//! The agent's state, and what each command does to it.

mod attach;
mod counters;
mod deletion;
mod faults;
mod filter;
mod metric;

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    net::IpAddr,
};

use lab_common::Probe;
use lab_model::{
    Instant, NetnsId, NodeName, Pid, PodName, Source, Stamp,
    event::{Body, Event, NodeEvent, PodEvent, ProbeCount},
    fault::Gate,
    protocol::Command,
};

use nix::sys::signal::Signal;

use self::{deletion::DeletionDetector, filter::EventFilter};
use crate::{
    dataplane::{Dataplane, Sweeper, VirtualServer},
    error::{Doing, Error, Result},
    inject::Fault,
    listeners::Listeners,
    namespace::Namespace,
    probe::{Probes, Scope, Sighting},
    process,
    proxy::Follower,
    restraint::{Held, undo_leftovers},
    workload::{self, ClientLine},
};

/// How to start an agent.
#[derive(Clone, Debug)]
pub struct Options {
    /// The name in its events.
    pub node: NodeName,
    /// What it probes.
    pub scope: Scope,
    /// The size of the ring that events wait in: a power of two, and at least a page.
    pub ring_bytes: u32,
}

impl Options {
    /// With a ring that holds a tick's events at over two million a second.
    pub fn new(node: NodeName, scope: Scope) -> Self {
        Self { node, scope, ring_bytes: 8 << 20 }
    }
}

/// The probes and the injector. Dropping it removes them all, and every rule.
pub struct Agent {
    node: NodeName,
    probes: Probes,
    /// The Service that is followed. Others' connections are none of the lab's business.
    service: Option<IpAddr>,
    dataplane: Option<Dataplane>,
    virtual_server: Option<VirtualServer>,
    sweeper: Sweeper,
    restraints: Vec<Held>,
    attached: BTreeMap<NetnsId, Namespace>,
    names: BTreeMap<NetnsId, PodName>,
    listeners: Listeners,
    /// How many socket events had been lost or missed when `listeners` was last known to be complete.
    socket_loss_count: u64,
    faults: BTreeMap<NetnsId, Fault>,
    gate: Option<Gate>,
    /// These two are absent in a cell, whose runner detaches and whose record has every pod.
    deletions: Option<DeletionDetector>,
    filter: Option<EventFilter>,
    clients: Vec<ClientLine>,
    proxies: Vec<Follower>,
    /// The namespace of each attached container's process, wherever a thread of it may be.
    homes: HashMap<Pid, NetnsId>,
    events: Vec<Event>,
}

impl Agent {
    /// Loads the probes. The calling thread's network namespace is the agent's own.
    pub fn start(options: Options) -> Result<Self> {
        let probes = Probes::load(options.scope, options.ring_bytes)?;
        undo_leftovers()?;
        let has_user_targets = options.scope.is_detailed();
        Ok(Self {
            probes,
            node: options.node,
            service: None,
            dataplane: None,
            virtual_server: None,
            sweeper: Sweeper::default(),
            restraints: Vec::new(),
            attached: BTreeMap::new(),
            names: BTreeMap::new(),
            listeners: Listeners::default(),
            socket_loss_count: 0,
            faults: BTreeMap::new(),
            gate: None,
            deletions: has_user_targets.then(DeletionDetector::new),
            filter: has_user_targets.then(EventFilter::default),
            clients: Vec::new(),
            proxies: Vec::new(),
            homes: HashMap::new(),
            events: Vec::new(),
        })
    }

    /// Carries out a command. What it has to tell comes with the next [`Agent::drain`].
    pub fn execute(&mut self, command: Command) -> Result<()> {
        match command {
            Command::FollowService(address) => self.follow(address),
            Command::Attach { pod, target } => self.attach(pod, &target).map(drop),
            Command::AttachNamespace { name, file } => {
                self.attach_file(name, file.as_deref()).map(drop)
            }
            Command::StartClient(netns, content) => {
                self.clients.push(ClientLine::open(namespace(&self.attached, netns)?, &content)?);
                Ok(())
            }
            Command::FollowVirtualServer(address) => {
                (self.service, self.sweeper) = (Some(address), Sweeper::default());
                self.virtual_server = Some(VirtualServer::follow(address)?);
                Ok(())
            }
            Command::Instruct(netns, instruction) => {
                let began = Instant::now();
                workload::instruct(namespace(&self.attached, netns)?, instruction)?;
                self.tell_of_pod(netns, Stamp::since(began, Source::Agent), PodEvent::Instructed);
                Ok(())
            }
            Command::Kill(target) => process::signal(process::find(&target)?, Signal::SIGKILL),
            Command::Restrain { target, restraint, hold } => {
                self.restraints.push(Held::begin(&target, restraint, hold)?);
                Ok(())
            }
            Command::Detach(netns) => self.detach(&[netns]),
            Command::DetachAll => self.detach_all(),
            Command::Arm(targets, fault) => self.arm(&targets, fault),
            Command::Disarm(targets) => self.detach_deleted().and(self.disarm(&targets)),
            Command::EndOrphanedFaults { owner } => self.end_orphaned_faults(owner),
            Command::FollowProxy(proxy) => {
                let follower = Follower::start(proxy)?;
                self.probes.watch(follower.netns())?;
                self.proxies.push(follower);
                Ok(())
            }
            Command::SetGate(gate) => self.set_gate(gate),
            Command::Heal => self.heal(),
            Command::DeleteStaleEntries => self.delete_stale_entries(),
            Command::ReadProxyMetric => self.read_proxy_metric(),
            Command::Flush => self.flush(),
        }
    }

    /// All that has happened since the last call.
    pub fn drain(&mut self) -> Result<Vec<Event>> {
        if self.deletions.as_ref().is_some_and(DeletionDetector::is_poll_due)
            && let Err(error) = self.detach_deleted()
        {
            // The runner sees that the tally or the heal is missing.
            tracing::warn!("{error}");
        }
        self.collect()?;
        Ok(mem::take(&mut self.events))
    }

    fn collect(&mut self) -> Result<()> {
        // The ring is read second: it has a commit's stamp before the socket has the commit.
        let commits = self.dataplane.as_mut().map(Dataplane::read).transpose()?;
        let drained = Instant::now();
        for sighting in self.probes.drain() {
            match sighting {
                Sighting::Pod(mut event) => {
                    self.bring_home(&mut event);
                    if let Body::Pod { what: PodEvent::SynSent(flow), .. } = event.body
                        && self.service == Some(flow.remote.ip())
                    {
                        self.sweeper.note_syn(flow);
                    }
                    self.proxies.iter_mut().for_each(|proxy| proxy.note(&event));
                    self.report_probe_event(event);
                }
                Sighting::Listener(change) => {
                    if let Some(what) = self.listeners.apply(&change, self.service) {
                        let stamp = Stamp::at(change.at, Source::Kernel);
                        let body = Body::Pod { netns: change.netns, what };
                        self.report_probe_event(Event { stamp, body });
                    }
                }
                Sighting::Routed(_, route) if !self.is_followed(route.service.ip()) => {}
                Sighting::Routed(stamp, route) => {
                    if self.service.is_some() {
                        self.sweeper.note_route(&route);
                    }
                    let body =
                        Body::Node { node: self.node.clone(), what: NodeEvent::Routed(route) };
                    self.report_probe_event(Event { stamp, body });
                }
                Sighting::Flip(flip) => self.dataplane.iter_mut().for_each(|it| it.note(flip)),
            }
        }
        for commit in commits.into_iter().flatten() {
            let stamp = self.dataplane.as_mut().ok_or(Error::NoService)?.stamp(&commit);
            self.tell(stamp, commit.into());
        }
        let changes = self.virtual_server.as_mut().map(VirtualServer::read).transpose()?;
        changes.into_iter().flatten().for_each(|(stamp, commit)| self.tell(stamp, commit));
        self.clients.iter_mut().for_each(|client| client.drain(&mut self.events));
        self.proxies.retain_mut(|proxy| proxy.tend(drained, &mut self.events));
        self.filter.iter_mut().for_each(|filter| filter.expire_buffers(drained));
        Ok(())
    }

    /// With no Service, only an agent whose `filter` selects by client reports routes.
    fn is_followed(&self, address: IpAddr) -> bool {
        self.service.map_or(self.filter.is_some(), |service| service == address)
    }

    /// After a lost event, a closed listener would otherwise count as open for good.
    fn refresh_listeners_after_loss(&mut self) -> Result<()> {
        let ProbeCount { lost, missed, .. } = self.probes.count(Probe::SocketState)?;
        if mem::replace(&mut self.socket_loss_count, lost + missed) == lost + missed {
            return Ok(());
        }
        self.attached.values().try_for_each(|namespace| self.listeners.read_existing(namespace))
    }

    fn report_probe_event(&mut self, event: Event) {
        match &mut self.filter {
            Some(filter) => self.events.extend(filter.admit(event)),
            None => self.events.push(event),
        }
    }

    fn follow(&mut self, service: IpAddr) -> Result<()> {
        (self.service, self.sweeper) = (Some(service), Sweeper::default());
        // Two sockets would announce each commit twice.
        self.dataplane = None;
        let (dataplane, current) = Dataplane::follow(service, &mut self.probes)?;
        self.dataplane = Some(dataplane);
        self.tell(Stamp::now(Source::List), current.into());
        Ok(())
    }

    fn heal(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for restraint in mem::take(&mut self.restraints) {
            let released = restraint.release();
            outcome = outcome
                .and(released.map(|(stamp, held)| self.tell(stamp, NodeEvent::Released { held })));
        }
        outcome.and(self.disarm(&Vec::from_iter(self.faults.keys().copied())))
    }

    fn detach_all(&mut self) -> Result<()> {
        // Its address may go to another Service.
        self.service = None;
        self.clients.clear();
        self.proxies.clear();
        let healed = self.heal();
        healed.and(self.release(&Vec::from_iter(self.attached.keys().copied())))
    }

    fn delete_stale_entries(&mut self) -> Result<()> {
        self.collect()?;
        let (began, service) = (Instant::now(), self.service.ok_or(Error::NoService)?);
        let backends = match &self.virtual_server {
            Some(server) => server.backends(),
            None => self.dataplane.as_ref().ok_or(Error::NoService)?.backends(),
        };
        // At rest, none means rules which cannot be read, and then no entry is known to be stale.
        let deleted = if backends.is_empty() {
            0
        } else {
            let ProbeCount { lost, missed, .. } = self.probes.count(Probe::Departure)?;
            self.sweeper.sweep(service, &backends, lost + missed).doing("clean conntrack")?
        };
        self.tell(Stamp::since(began, Source::Agent), NodeEvent::StaleEntriesDeleted(deleted));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let stamp = Stamp::now(Source::Agent);
        self.detach_deleted()?;
        // Before the ring is read, so that it has every event that the counters include.
        self.report_kernel_counters(&Vec::from_iter(self.attached.keys().copied()))?;
        self.collect()?;
        self.refresh_listeners_after_loss()?;
        self.proxies.iter().for_each(|proxy| proxy.count(&mut self.events));
        let mut health = self.probes.health()?;
        health.extend(self.dataplane.as_ref().map(Dataplane::health));
        health.extend(self.filter.as_ref().map(EventFilter::get_health));
        self.tell(stamp, NodeEvent::Health(health));
        Ok(())
    }

    fn tell(&mut self, stamp: Stamp, what: NodeEvent) {
        self.events.push(Event { stamp, body: Body::Node { node: self.node.clone(), what } });
    }

    fn tell_of_pod(&mut self, netns: NetnsId, stamp: Stamp, what: PodEvent) {
        self.events.push(Event { stamp, body: Body::Pod { netns, what } });
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let Err(error) = self.heal() {
            tracing::warn!("{error}");
        }
    }
}

fn namespace(attached: &BTreeMap<NetnsId, Namespace>, netns: NetnsId) -> Result<&Namespace> {
    attached.get(&netns).ok_or(Error::NotAttached(netns))
}
