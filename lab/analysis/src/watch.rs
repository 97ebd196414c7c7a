//! Counting what the probes see by peer, a tick at a time.

mod counts;
mod kernel;
mod routes;
mod summary;

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    net::{IpAddr, Ipv4Addr},
};

use lab_model::{
    NetnsId, NodeName, PodName, Span,
    event::{Body, NodeEvent, PodEvent},
    fault::IpNet,
};

pub use self::{
    counts::Counts,
    summary::{BackendCounts, Row, Summary},
};
use self::{kernel::KernelComparison, routes::Routes};
use crate::record::watch::{Entry, TargetChange};

/// The peer of what only a namespace's own counters show.
const UNKNOWN_PEER: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// An address and its name at the time, since a long watch sees pod addresses reused.
type Backend = (Option<IpAddr>, Option<String>);
/// By target and peer, then by backend.
type Table = BTreeMap<(NetnsId, IpAddr), BTreeMap<Backend, Counts>>;

/// Folds the entries of a watch, live or from its record.
#[derive(Default)]
pub struct Watch {
    only_peers: Vec<IpNet>,
    targets: HashMap<NetnsId, PodName>,
    /// The first namespace of each name, under which its successors are counted too.
    first_by_name: HashMap<PodName, NetnsId>,
    names: HashMap<IpAddr, String>,
    routes: Routes,
    kernel: HashMap<NetnsId, KernelComparison>,
    since_tick: BTreeMap<(NetnsId, IpAddr, Option<IpAddr>), Counts>,
    before_tick: Table,
    changes_since_tick: Vec<TargetChange>,
    changes_before_tick: Vec<TargetChange>,
    /// Each agent's lost and skipped events so far.
    gaps: BTreeMap<NodeName, [u64; 2]>,
    gaps_at_tick: [u64; 2],
    last_tick: Span,
    is_complete: bool,
}

impl Watch {
    /// Limits the summaries to `peers`, unless that is empty. This applies to earlier events too,
    /// because a new pod sends packets before the API server reports its address.
    pub fn set_peers(&mut self, peers: &[IpNet]) {
        self.only_peers = peers.into();
    }

    /// A tick gives what has happened since the last, if anything has.
    pub fn add(&mut self, entry: &Entry) -> Option<Summary> {
        match entry {
            Entry::Event(event) => self.note(&event.body),
            Entry::Name(address, name) => self.set_name(*address, name),
            Entry::Change(change) => self.changes_since_tick.push(change.clone()),
            Entry::Tick(at) => return self.tick(*at),
            Entry::End => self.is_complete = true,
        }
        None
    }

    /// All that has happened up to the last tick.
    pub fn total(&self) -> Summary {
        let changes = self.changes_before_tick.clone();
        let mut table = self.before_tick.clone();
        for (&netns, comparison) in &self.kernel {
            let unobserved = comparison.count_unobserved();
            if !unobserved.is_empty() {
                let by_backend =
                    table.entry((self.get_first_netns(netns), UNKNOWN_PEER)).or_default();
                by_backend.entry(Backend::default()).or_default().add(unobserved);
            }
        }
        let summary = self.summary(&table, changes, self.gaps_at_tick);
        Summary { total: true, complete: Some(self.is_complete), ..summary }
    }

    /// An address's first name also applies to the ticks before the lookup answered.
    fn set_name(&mut self, address: IpAddr, name: &str) {
        self.names.insert(address, name.into());
        for by_backend in self.before_tick.values_mut() {
            if let Some(counts) = by_backend.remove(&(Some(address), None)) {
                by_backend.insert((Some(address), Some(name.into())), counts);
            }
        }
    }

    fn get_first_netns(&self, netns: NetnsId) -> NetnsId {
        self.targets.get(&netns).map_or(netns, |name| self.first_by_name[name])
    }

    fn note(&mut self, body: &Body) {
        match body {
            Body::Pod { netns, what: PodEvent::Named { pod, .. } } => {
                self.targets.entry(*netns).or_insert_with(|| pod.clone());
                self.first_by_name.entry(pod.clone()).or_insert(*netns);
            }
            Body::Pod { netns, what: PodEvent::KernelCounters(counters) } => {
                let comparison = self.kernel.entry(*netns);
                let counts = comparison
                    .or_insert_with(|| KernelComparison::new(*counters))
                    .update(*counters);
                if !counts.is_empty() {
                    self.since_tick.entry((*netns, UNKNOWN_PEER, None)).or_default().add(counts);
                }
            }
            Body::Pod { netns, what } => {
                self.routes.apply(what);
                let Some((flow, name)) = what.get_flow().zip(Counts::get_name(what)) else {
                    return;
                };
                if let Some(comparison) = self.kernel.get_mut(netns) {
                    comparison.observe(what);
                }
                let key = (*netns, flow.remote.ip(), self.routes.get_backend(what));
                self.since_tick.entry(key).or_default().count_event(name, what);
            }
            Body::Node { what: NodeEvent::Routed(route), .. } => self.routes.add(*route),
            Body::Node { node, what: NodeEvent::Health(probes) } => {
                self.gaps.insert(node.clone(), sum(probes.values().map(|it| [it.lost, it.missed])));
            }
            _ => {}
        }
    }

    fn tick(&mut self, at: Span) -> Option<Summary> {
        self.last_tick = at;
        self.routes.expire_closed();
        let mut table = Table::new();
        for ((netns, peer, address), counts) in mem::take(&mut self.since_tick) {
            let backend = (address, address.and_then(|address| self.names.get(&address).cloned()));
            let netns = self.get_first_netns(netns);
            for table in [&mut table, &mut self.before_tick] {
                let by_backend = table.entry((netns, peer)).or_default();
                by_backend.entry(backend.clone()).or_default().add(counts.clone());
            }
        }
        let (changes, gaps) =
            (mem::take(&mut self.changes_since_tick), sum(self.gaps.values().copied()));
        self.changes_before_tick.extend_from_slice(&changes);
        let before = mem::replace(&mut self.gaps_at_tick, gaps);
        let summary =
            self.summary(&table, changes, [0, 1].map(|it| gaps[it].saturating_sub(before[it])));
        let is_empty = summary.rows.is_empty() && summary.changes.is_empty() && summary.lost == 0;
        (!is_empty).then_some(summary)
    }

    fn summary(
        &self,
        table: &Table,
        changes: Vec<TargetChange>,
        [lost, skipped]: [u64; 2],
    ) -> Summary {
        let is_shown = |peer: &IpAddr| {
            *peer == UNKNOWN_PEER
                || self.only_peers.is_empty()
                || self.only_peers.iter().any(|range| range.contains(peer))
        };
        let shown = table.iter().filter(|((_, peer), _)| is_shown(peer));
        let rows = shown
            .filter_map(|(&(netns, peer), by_backend)| self.create_row(netns, peer, by_backend))
            .collect();
        Summary {
            at_ns: self.last_tick,
            total: false,
            complete: None,
            rows,
            changes,
            lost,
            skipped,
        }
    }

    fn create_row(
        &self,
        netns: NetnsId,
        peer: IpAddr,
        by_backend: &BTreeMap<Backend, Counts>,
    ) -> Option<Row> {
        let (mut counts, mut backends) = (Counts::default(), Vec::new());
        for ((backend, backend_name), part) in by_backend.clone() {
            counts.add(part.clone());
            backends.push(BackendCounts { backend, backend_name, counts: part });
        }
        if backends.iter().all(|part| part.backend.is_none()) {
            backends.clear();
        }
        let peer_name = match peer {
            UNKNOWN_PEER => Some("(unknown peer)".into()),
            _ => self.names.get(&peer).cloned(),
        };
        let target = self.targets.get(&netns)?.clone();
        Some(Row { target, peer, peer_name, counts, backends })
    }
}

fn sum(pairs: impl Iterator<Item = [u64; 2]>) -> [u64; 2] {
    pairs.fold([0; 2], |[a, b], [c, d]| [a.saturating_add(c), b.saturating_add(d)])
}
