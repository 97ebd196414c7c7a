//! One run, folded into pods, nodes and requests. The order of its events does not matter.

mod address;
mod call;
mod connection;
mod fold;
mod life;
mod mesh;
mod sightings;
mod unread;

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::OnceLock,
};

use foldhash::fast::RandomState;
use lab_model::{Instant, NodeName, PodName, Span, Stamp, act::Act, event::Role, fault::Gate};

use self::connection::Connections;
pub use self::{
    call::Call,
    connection::Sight,
    life::{NodeLife, Outage, PodLife, StopSignal},
    mesh::{Logged, MeshLife, Tunnel},
};
use crate::{DeclaredSettings, Plan, Scene, expect::Moment, record::Observed};

/// One run that was seen through.
#[derive(Debug)]
pub struct Timeline<'a> {
    /// What it found.
    pub scene: &'a Scene,
    /// What it set out to do.
    pub plan: &'a Plan,
    /// The settings that the manifests and the cell declare. A reference record has none.
    pub settings: Option<DeclaredSettings>,
    /// The time that it covers.
    pub observed: &'a Observed,
    /// The acts that were carried out.
    pub acts: Vec<(Stamp, &'a Act)>,
    /// The end of the fault.
    pub heal: Option<Stamp>,
    /// The end of kube-proxy's freeze.
    pub resume: Option<Stamp>,
    /// Each pod that the scene or an event names.
    pub pods: BTreeMap<&'a PodName, PodLife<'a>>,
    /// Each node of the scene.
    pub nodes: BTreeMap<&'a NodeName, NodeLife<'a>>,
    /// The Service's ready endpoints at each change that was watched live.
    pub endpoints: Vec<(Stamp, &'a [IpAddr])>,
    /// The requests that overlap the observed interval, by their beginning.
    pub calls: Vec<Call<'a>>,
    /// The requests that ended before the observed interval, by their beginning.
    pub earlier_calls: Vec<Call<'a>>,
    /// The requests that began after the observed interval, by their beginning.
    pub later_calls: Vec<Call<'a>>,
    /// If the fault is a mesh's policy: when each replica's proxy changed its listeners.
    pub listener_updates: Option<BTreeMap<PodName, Vec<Stamp>>>,
    /// The mesh, if there is one. Then a node's commits and routes are those of its client's proxy.
    pub mesh: Option<MeshLife<'a>>,
    /// Whether the run has any route. Only then does a connect with none show that it had none.
    pub has_routes: bool,
    /// Whether the run has the signals that the probes counted, likewise.
    pub has_signals: bool,
    connections: Connections<'a>,
    /// The places in `calls` of each node's requests.
    by_node: OnceLock<HashMap<NodeName, Vec<usize>, RandomState>>,
    first_successes: OnceLock<HashMap<PodName, Instant, RandomState>>,
}

impl<'a> Timeline<'a> {
    /// The beginning of the first act.
    pub fn fault(&self) -> Option<Stamp> {
        self.acts.first().map(|&(stamp, _)| stamp.beginning())
    }

    /// What times in reports count from: the fault, or else the run's beginning.
    pub fn trigger(&self) -> Instant {
        self.fault().map_or(self.observed.start, |fault| fault.earliest)
    }

    /// When a moment came. Those that belong to a replica are `pod`'s.
    pub fn moment(&self, moment: Moment, pod: Option<&PodName>) -> Option<Stamp> {
        match moment {
            Moment::Fault => self.fault(),
            Moment::Heal => self.heal,
            Moment::Resume => self.resume,
            Moment::Deletion => self.pods.get(pod?)?.deleted,
            Moment::Intake => self.pods.get(pod?)?.outages.first().map(|it| it.closed),
        }
    }

    /// What set a replica's leaving off: its deletion, or else its being killed.
    pub fn origin(&self, pod: &PodName) -> Option<Stamp> {
        let killed = self.acts.iter().any(|(_, act)| matches!(act, Act::Kill(it) if it == pod));
        self.moment(Moment::Deletion, Some(pod)).or(self.fault().filter(|_| killed))
    }

    /// The time in which the link fault's gate may have been open in any pod, if there is one.
    pub fn gate(&self) -> Option<Gate> {
        let gates = self.pods.values().filter_map(|life| Some(life.gate?.1));
        gates.reduce(|a, b| Gate { start: a.start.min(b.start), end: a.end.max(b.end) })
    }

    /// The largest error of a node's clock, unless all are on the runner's kernel.
    pub fn clock_error(&self) -> Option<Span> {
        self.nodes.values().filter_map(|life| Some(life.clock?.error)).max()
    }

    /// The replicas of the scene.
    pub fn replicas(&self) -> impl Iterator<Item = (&'a PodName, &PodLife<'a>)> {
        self.scene.replicas.iter().filter_map(|it| Some((&it.pod, self.pods.get(&it.pod)?)))
    }

    /// The replicas that the run made.
    pub fn newcomers(&self) -> impl Iterator<Item = (&'a PodName, &PodLife<'a>)> {
        let new = self.pods.iter().filter(|(_, it)| !it.in_scene && it.role == Some(Role::Server));
        new.map(|(&name, life)| (name, life))
    }

    /// Where a replica serves.
    pub fn backend(&self, pod: &PodName) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.pods.get(pod)?.ip?, self.scene.target_port))
    }

    /// The first commit from `since` on that sends no new connections of a node to a replica.
    pub fn dropped(&self, node: &NodeName, pod: &PodName, since: Instant) -> Option<Stamp> {
        let backend = self.backend(pod)?;
        first_since(&self.nodes.get(node)?.commits, since, |left| !left.contains(&backend))
    }

    /// The first EndpointSlice change from `since` on in which a replica is not ready.
    pub fn unlisted(&self, pod: &PodName, since: Instant) -> Option<Stamp> {
        let ip = self.pods.get(pod)?.ip?;
        first_since(&self.endpoints, since, |ready| !ready.contains(&ip))
    }

    /// Each proxy's first change of its listeners after an act, if the fault is a mesh's policy.
    pub fn listener_updates_after(
        &self,
        act: Stamp,
    ) -> impl Iterator<Item = (&PodName, Option<Stamp>)> {
        self.listener_updates.iter().flatten().map(move |(pod, updates)| {
            (pod, updates.iter().copied().find(|update| update.latest > act.latest))
        })
    }

    /// The requests of one node's clients, by their beginning.
    pub fn calls_from(
        &self,
        node: &NodeName,
    ) -> impl DoubleEndedIterator<Item = &Call<'a>> + use<'_, 'a> {
        let by_node = self.by_node.get_or_init(|| {
            let mut by_node = HashMap::<_, Vec<_>, _>::default();
            for (place, call) in self.calls.iter().enumerate() {
                by_node.entry(call.client.node.clone()).or_default().push(place);
            }
            by_node
        });
        by_node.get(node).into_iter().flatten().map(|&place| &self.calls[place])
    }

    /// Every request in the record of the run, including those outside the observed interval.
    pub fn iter_recorded_calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.earlier_calls.iter().chain(&self.calls).chain(&self.later_calls)
    }

    /// The requests that did not succeed.
    pub fn failures(&self) -> impl Iterator<Item = &Call<'a>> {
        self.calls.iter().filter(|call| !call.succeeded())
    }
}

/// The first change that was not over before `since`, and after which a list is as `wanted`.
pub(crate) fn first_since<T>(
    changes: &[(Stamp, &[T])],
    since: Instant,
    wanted: impl Fn(&[T]) -> bool,
) -> Option<Stamp> {
    let found = changes.iter().find(|(stamp, list)| stamp.latest >= since && wanted(list));
    found.map(|&(stamp, _)| stamp)
}
