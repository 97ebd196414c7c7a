//! A link fault in many namespaces: putting its rules in, reading its counts, taking it out.

mod dump;
mod expression;
mod iptables;
mod rules;
mod table;

use std::{cmp::Reverse, collections::BTreeMap, sync::Mutex};

use lab_common::Counter;
use lab_model::{
    NetnsId, Pid,
    fault::{BothWays, Bystander, LinkFault, TableDump, TablesBackend, Tally, Traffic, Witness},
};
use nix::errno::Errno;

use self::{rules::Chain, table::Table};
use crate::{
    error::{Doing, Error, Result},
    namespace::{Namespace, in_each},
    probe::Probes,
};

/// How many NAT rules and bystanders a tally names.
const HINTS: usize = 4;

pub(crate) struct Fault {
    pub(crate) link: LinkFault,
    pub(crate) netns: NetnsId,
    /// `None` once it is deleted.
    table: Mutex<Option<Table>>,
}

/// Puts the rules into each namespace where that works. They match nothing until a gate is set.
pub(crate) fn arm(
    namespaces: &[&Namespace],
    mut link: LinkFault,
    probes: &mut Probes,
) -> Result<Vec<Result<Fault>>> {
    link.peers.sort();
    link.peers.dedup();
    let chains = rules::build_chains(&link, probes.get_fault_programs()?);
    let targets: Vec<_> = namespaces.iter().map(|&namespace| (namespace, namespace.id)).collect();
    Ok(in_each(&targets, |&netns| Fault::install(netns, link.clone(), &chains)))
}

/// Gives each fault's counts, which are final only once its gate has closed. Then closes the gates,
/// removes the rules, and gives whether they were seen to be gone.
pub(crate) fn disarm(
    faults: &[(&Namespace, Fault)],
    probes: &mut Probes,
) -> Vec<(Result<Tally>, Result<()>)> {
    let peers = BTreeMap::from_iter(faults.iter().map(|(_, it)| (it.netns, &it.link.peers[..])));
    let mut bystanders = probes.take_bystanders(|netns| peers.get(&netns).copied());
    // Every gate is closed before the slower steps, and before its counters are read.
    let closed = Vec::from_iter(faults.iter().map(|(_, fault)| probes.close_gate(fault.netns)));
    let removals = in_each(faults, |fault| {
        let (counters, removed) = fault.remove();
        Ok((counters, removed, iptables::dump_tables(&fault.link.peers)))
    });
    let conclude = |(((_, fault), closed), removal): ((&(_, Fault), Result<()>), Result<_>)| {
        let counts = probes.take_tally(fault.netns, &fault.link.peers);
        let (counters, removed, dumps): (Result<_>, _, _) = match removal {
            Ok(removal) => removal,
            Err(error) => return (Err(error), Err(Error::NotHealed)),
        };
        let bystanders = bystanders.remove(&fault.netns).unwrap_or_default();
        let tally = counters.and_then(|rules| Ok(fault.tally(rules, counts?, dumps, bystanders)));
        (tally, closed.and(removed))
    };
    faults.iter().zip(closed).zip(removals).map(conclude).collect()
}

/// Returns the process whose fault is in `namespace`, or `None` if it has no fault's table. The
/// pid is that of the owner's pid namespace, and 0 if it is unknown.
pub(crate) fn read_fault_owner(namespace: &Namespace) -> Result<Option<Pid>> {
    namespace.enter(read_table_owner)
}

fn read_table_owner() -> Result<Option<Pid>> {
    table::read_owner().doing(format!("read the table inet {}", table::NAME))
}

impl Fault {
    /// Works in the calling thread's namespace.
    fn install(netns: NetnsId, link: LinkFault, chains: &[Chain]) -> Result<Self> {
        let table = match Table::create(chains) {
            Ok(table) => table,
            Err(Errno::EEXIST | Errno::EPERM) if read_table_owner()?.is_some() => {
                return Err(Error::AlreadyArmed);
            }
            Err(errno) => return Err(Error::CreateTable { name: table::NAME, errno }),
        };
        Ok(Self { link, netns, table: Mutex::new(Some(table)) })
    }

    /// Works in the calling thread's namespace. Returns the rules' final counters, and whether the
    /// table was read back as gone.
    fn remove(&self) -> (Result<BothWays>, Result<()>) {
        let mut table = self.table.lock().expect("no holder panics").take().expect("removed once");
        let counters = table.read_counters().doing("read the fault's counters");
        let deleted = table.delete().doing(format!("delete the table inet {}", table::NAME));
        // If the request failed, closing the owner's socket deletes the table.
        drop(table);
        let removed = read_table_owner()
            .and_then(|owner| owner.map_or(Ok(()), |_| deleted.and(Err(Error::NotHealed))));
        (counters, removed)
    }

    fn tally(
        &self,
        tables: BothWays,
        counts: lab_common::Tally,
        dumps: Vec<TableDump>,
        mut bystanders: Vec<Bystander>,
    ) -> Tally {
        bystanders.sort_by_key(|it| (Reverse((it.is_peer, it.packets)), it.address, it.port));
        bystanders.truncate(HINTS);
        let count = |counter: Counter| counts[counter as usize];
        let traffic = |packets, bytes| Traffic { packets: count(packets), bytes: count(bytes) };
        let texts = || dumps.iter().map(|dump| dump.text.as_str());
        Tally {
            kind: self.link.kind,
            only: self.link.only,
            backend: TablesBackend::Nft,
            tables,
            gate: BothWays {
                inbound: traffic(Counter::InboundPackets, Counter::InboundBytes),
                outbound: traffic(Counter::OutboundPackets, Counter::OutboundBytes),
            },
            witness: Witness {
                arrived: count(Counter::Arrived),
                straddled_start: count(Counter::StraddledStart),
                straddled_end: count(Counter::StraddledEnd),
                arrived_unpaired: count(Counter::ArrivedUnpaired),
                forwarded: count(Counter::Forwarded),
                unpaired: count(Counter::Unpaired),
                delivered: Some(count(Counter::Delivered)),
                spared: count(Counter::Spared),
                resets_passed: count(Counter::ResetsPassed),
                resets_left: count(Counter::ResetsLeft),
                resets_local: count(Counter::ResetsLocal),
                departed: count(Counter::Departed),
                departed_straddling: count(Counter::DepartedStraddling),
                ..Witness::default()
            },
            rules_ahead: texts().flat_map(dump::find_prerouting_drops).take(HINTS).collect(),
            rewrites: texts().flat_map(dump::find_rewrites).take(HINTS).collect(),
            bystanders,
            dumps,
        }
    }
}
