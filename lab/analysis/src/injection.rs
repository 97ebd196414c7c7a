//! What one fault outside any cell did: its ledger, and why it missed where it did.

mod miss;
mod text;

use std::collections::BTreeMap;

use lab_model::{
    Instant, NetnsId, Pid, PodName, Span, Stamp,
    event::{Body, Event, PodEvent},
    fault::{Gate, LinkFault, TablesBackend, Tally},
};
use serde::Serialize;

use self::text::{SHOWN, describe_deletion};
use crate::ledger::Ledger;

/// The outcome of `lab inject`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Injection {
    /// What was asked for, with the peers as addresses.
    pub fault: LinkFault,
    /// When it held. By its end the fault had ended in every target.
    pub gate: Gate,
    /// How long the rules took to go into all targets.
    pub arming_ns: Span,
    /// Each namespace.
    pub targets: Vec<Target>,
    /// The counts of all of them. It agrees only if those of every target were read.
    pub ledger: Ledger,
    /// Why the fault is not proven. It is if there is nothing here.
    pub doubts: Vec<String>,
}

/// The fault in one namespace.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Target {
    /// What the user called it.
    pub name: PodName,
    /// Where the rules went, if they were read back.
    pub backend: Option<TablesBackend>,
    /// The packets that were hit, if the counts were read.
    pub hit: Option<u64>,
    /// Why there were none.
    pub missed_because: Option<String>,
    /// When its process exited, from the gate's start.
    pub exited_ns: Option<Span>,
    /// When the namespace was found deleted, from the gate's start, if that was during the fault.
    pub deleted_ns: Option<Span>,
    /// The bounds of the fault's end here, from the gate's start, unless that is the gate's end.
    pub ended_ns: Option<[Span; 2]>,
    /// Whether its agent was lost.
    pub agent_lost: bool,
    /// Whether the rules were seen to be gone.
    pub healed: bool,
}

/// Keeps the few events that tell of a fault, however many pass.
#[derive(Default)]
pub struct Evidence(BTreeMap<NetnsId, Seen>);

struct Seen {
    name: PodName,
    pid: Pid,
    gate_set: Option<Stamp>,
    /// The bounds of the end that the agent last confirmed.
    gate_end: Option<[Instant; 2]>,
    exited: Option<Stamp>,
    deleted: Option<Stamp>,
    /// Present if the agent was lost.
    agent_last_alive: Option<Instant>,
    tally: Option<Box<Tally>>,
    healed: Option<Stamp>,
}

impl Evidence {
    /// A namespace's name must come before its other events.
    pub fn add(&mut self, Event { stamp, body }: Event) {
        let Body::Pod { netns, what } = body else { return };
        match (what, self.0.get_mut(&netns)) {
            (PodEvent::Named { pod: name, pid }, None) => {
                self.0.insert(netns, Seen::new(name, pid));
            }
            (PodEvent::GateSet(gate), Some(seen)) => {
                seen.gate_set.get_or_insert(stamp);
                // Until an earlier end has been written, the previous end applies.
                let previous = seen.gate_end.map_or(gate.end, |[_, latest]| latest);
                let latest = gate.end.max(stamp.latest).min(previous);
                seen.gate_end = Some([gate.end.min(latest), latest]);
            }
            (PodEvent::NamespaceDeleted, Some(seen)) => seen.deleted = Some(stamp),
            (PodEvent::Exited { pid, .. }, Some(seen)) if pid == seen.pid => {
                seen.exited = Some(stamp)
            }
            (PodEvent::Tallied(tally), Some(seen)) => seen.tally = Some(tally),
            (PodEvent::Healed, Some(seen)) => _ = seen.healed.get_or_insert(stamp),
            _ => {}
        }
    }

    /// The fault ends with its agent, which is known to have run at `last_alive`.
    pub fn note_agent_loss(&mut self, netns: NetnsId, last_alive: Instant) {
        if let Some(seen) = self.0.get_mut(&netns) {
            seen.agent_last_alive = Some(last_alive);
        }
    }

    /// Balances the counts.
    pub fn conclude(&self, fault: LinkFault, planned: Gate, arming_ns: Span) -> Injection {
        let ends = self.0.values().map(|seen| seen.get_end_bounds(planned)[1]);
        let gate = Gate { end: ends.max().unwrap_or(planned.end), ..planned };
        let tallies = self.0.values().filter_map(|it| Some((&it.name, it.tally.as_deref()?)));
        // The peers are not probed, so nothing says whether a reset reached them.
        let mut ledger = Ledger::new(&Vec::from_iter(tallies), None);
        let targets: Vec<_> =
            self.0.values().map(|seen| seen.target(&fault, planned, gate.end)).collect();
        let deletions = targets.iter().filter_map(|target| {
            Some(format!("{}: {}", target.name, describe_deletion(target.deleted_ns?)))
        });
        let mut doubts: Vec<_> = deletions.take(SHOWN).collect();
        let unread = Vec::from_iter(targets.iter().filter(|target| target.hit.is_none()));
        if ledger.probes == 0 && unread.is_empty() {
            let why = targets.iter().find_map(|it| Some((&it.name, it.missed_because.as_ref()?)));
            let why = why.map(|(name, why)| format!(": in {name}, {why}")).unwrap_or_default();
            doubts.push(format!("the fault hit nothing{why}"));
        } else if let Some(first) = ledger.disagreements.first() {
            doubts.push(format!("the ledger disagrees: {first}"));
        }
        let last_set = self.0.values().filter_map(|it| Some(it.gate_set?.latest)).max();
        if let Some(set) = last_set.filter(|&set| set > gate.start) {
            doubts.push(format!("a gate was set {} after its start", set - gate.start));
        }
        if let Some(first) = unread.first() {
            let others = match unread.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            let doubt = format!("the counts of {}{others} were never read", first.name);
            ledger.agree = false;
            ledger.disagreements.insert(0, doubt.clone());
            doubts.push(doubt);
        }
        Injection { fault, gate, arming_ns, targets, ledger, doubts }
    }
}

impl Seen {
    fn new(name: PodName, pid: Pid) -> Self {
        Self {
            name,
            pid,
            gate_set: None,
            gate_end: None,
            exited: None,
            deleted: None,
            agent_last_alive: None,
            tally: None,
            healed: None,
        }
    }

    fn get_end_bounds(&self, planned: Gate) -> [Instant; 2] {
        // A gate that was not confirmed may or may not have been set.
        let [earliest, latest] = self.gate_end.unwrap_or([planned.start, planned.end]);
        let latest = self.healed.map_or(latest, |healed| latest.min(healed.latest));
        let earliest = self.agent_last_alive.map_or(earliest, |alive| earliest.min(alive));
        [earliest.min(latest), latest].map(|bound| bound.max(planned.start))
    }

    fn target(&self, fault: &LinkFault, planned: Gate, last_end: Instant) -> Target {
        let tally = self.tally.as_deref();
        let hit = tally.map(|it| it.gate.total().packets);
        let end = self.get_end_bounds(planned);
        let deleted = self.deleted.filter(|deleted| deleted.earliest < end[1]);
        Target {
            name: self.name.clone(),
            backend: tally.map(|it| it.backend),
            hit,
            missed_because: tally.filter(|_| hit == Some(0)).map(|it| miss::why(fault, it)),
            exited_ns: self.exited.map(|it| it.latest - planned.start),
            deleted_ns: deleted.map(|deleted| deleted.latest - planned.start),
            ended_ns: (end != [last_end; 2]).then(|| end.map(|bound| bound - planned.start)),
            agent_lost: self.agent_last_alive.is_some(),
            healed: self.healed.is_some(),
        }
    }
}
