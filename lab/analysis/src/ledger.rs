//! The proof that a link fault hit: three independent counts, and every difference between them.

mod check;

use std::collections::HashMap;

use lab_model::{
    PodName,
    event::Segment,
    fault::{Direction, FaultKind, Tally},
};
use serde::Serialize;

use self::check::{count_sent_resets, count_unseen_discards, list_disagreements};

/// One fault's counts over all its namespaces.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ledger {
    /// The packets that the rules counted.
    pub tables: u64,
    /// The packets that the gate counted.
    pub probes: u64,
    /// Whether every difference has its own line.
    pub agree: bool,
    /// The bytes that the rules counted.
    pub table_bytes: u64,
    /// The bytes that the gate counted.
    pub probe_bytes: u64,
    /// What the witnesses saw.
    pub lines: Vec<Line>,
    /// Each difference that no line accounts for, with its likely cause.
    pub disagreements: Vec<String>,
}

/// A number of packets, and what they did.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    /// What they did.
    pub what: &'static str,
    /// How many.
    pub packets: u64,
}

type Count = fn(&Tally) -> u64;

const INBOUND_LINES: &[(&str, Count)] = &[
    ("arrived while the gate was open", |it| it.witness.arrived),
    ("arrived before the start, and were hit after it", |it| it.witness.straddled_start),
    ("arrived before the end, and passed after it", |it| it.witness.straddled_end),
];
const UNPAIRED_LINES: &[(&str, Count)] = &[
    ("arrived as multicast or in fragments", |it| it.witness.arrived_unpaired),
    ("reached the gate as multicast or in fragments", |it| it.witness.unpaired),
];
const DELIVERY_LINES: &[(&str, Count)] =
    &[("were delivered in spite of the rules", |it| it.witness.delivered.unwrap_or(0))];
const DISCARD_LINES: &[(&str, Count)] = &[
    ("were freed undelivered", |it| it.witness.discarded),
    ("were freed while the kernel skipped that probe", |it| {
        count_unseen_discards(it).min(it.witness.discard_probe_misses)
    }),
];
const RESET_LINES: &[(&str, Count)] = &[
    ("were resets, which draw no answer", |it| {
        it.witness.resets_unanswered.saturating_add(it.witness.resets_passed)
    }),
    ("drew a reset that left the pod", |it| it.witness.resets_left),
];
const CONNECT_LINES: &[(&str, Count)] =
    &[("were SYNs of the target's own connects", |it| it.gate.outbound.packets)];
const LOCAL_RESET_LINES: &[(&str, Count)] =
    &[("drew a reset that was delivered in the pod", |it| it.witness.resets_local)];
const LOSS_LINES: &[(&str, Count)] = &[("were spared by the draw", |it| it.witness.spared)];
const OUTBOUND_LINES: &[(&str, Count)] = &[
    ("were dropped on their way out", |it| it.gate.outbound.packets),
    ("passed before the start, and left after it", |it| it.witness.departed_straddling),
];

impl Ledger {
    /// Balances the namespaces' counts. `resets_reached` is how many of the resets that left were
    /// seen to reach their peer, where the peers were probed: see [`resets_reached`].
    pub fn new(tallies: &[(&PodName, &Tally)], resets_reached: Option<u64>) -> Self {
        let sum =
            |count: Count| tallies.iter().map(|(_, it)| count(it)).fold(0, u64::saturating_add);
        let is_reset = tallies.iter().any(|(_, tally)| tally.kind == FaultKind::Rst);
        let any_takes = |way| tallies.iter().any(|(_, it)| it.kind.takes(way, it.only));
        let takes_inbound = is_reset || any_takes(Direction::Inbound);
        let counts_discards = tallies.iter().any(|(_, it)| it.witness.delivered.is_none());
        let groups = [
            (INBOUND_LINES, takes_inbound),
            (UNPAIRED_LINES, sum(|it| it.witness.unpaired.max(it.witness.arrived_unpaired)) > 0),
            (if counts_discards { DISCARD_LINES } else { DELIVERY_LINES }, takes_inbound),
            (CONNECT_LINES, is_reset && sum(|it| it.gate.outbound.packets) > 0),
            (LOSS_LINES, sum(|it| it.witness.spared) > 0),
            (RESET_LINES, is_reset),
            (LOCAL_RESET_LINES, sum(|it| it.witness.resets_local) > 0),
            (OUTBOUND_LINES, any_takes(Direction::Outbound)),
        ];
        let mut lines: Vec<_> = (groups.into_iter().filter(|(_, applies)| *applies))
            .flat_map(|(lines, _)| lines)
            .map(|&(what, count)| Line { what, packets: sum(count) })
            .collect();
        let mut disagreements: Vec<_> = (tallies.iter())
            .flat_map(|(pod, tally)| {
                list_disagreements(tally).map(move |it| format!("{pod}: {it}"))
            })
            .collect();
        if let Some(reached) = resets_reached.filter(|_| is_reset) {
            lines.push(Line { what: "drew a reset that reached its peer", packets: reached });
            let left = sum(count_sent_resets);
            if reached != left {
                disagreements
                    .push(format!("{left} resets left the pods, but {reached} reached a peer"));
            }
        }
        Self {
            tables: sum(|it| it.tables.total().packets),
            probes: sum(|it| it.gate.total().packets),
            agree: disagreements.is_empty(),
            table_bytes: sum(|it| it.tables.total().bytes),
            probe_bytes: sum(|it| it.gate.total().bytes),
            lines,
            disagreements,
        }
    }

    /// Both counts and each line, summed over the runs of one fault.
    pub(crate) fn totals(ledgers: &[&Self]) -> Vec<(&'static str, u64)> {
        let sum = |count: &dyn Fn(&Self) -> u64| {
            ledgers.iter().map(|it| count(it)).fold(0, u64::saturating_add)
        };
        let counts = [
            ("packets counted by the rules", sum(&|it| it.tables)),
            ("packets counted by the gate", sum(&|it| it.probes)),
        ];
        let mut totals = Vec::from(counts);
        // Not every run has every line.
        for line in ledgers.iter().flat_map(|it| &it.lines) {
            match totals.iter_mut().find(|(what, _)| *what == line.what) {
                Some((_, total)) => *total = total.saturating_add(line.packets),
                None => totals.push((line.what, line.packets)),
            }
        }
        totals
    }
}

/// How many of the `forged` resets are among the `received`, each matched once.
pub fn resets_reached<'a>(
    forged: impl IntoIterator<Item = &'a Segment>,
    received: impl IntoIterator<Item = &'a Segment>,
) -> u64 {
    // NAT changes the server's address on the way, but not the client's or the numbers.
    let mut unmatched = HashMap::<_, u64>::new();
    for reset in received {
        *unmatched.entry((reset.flow.local, reset.seq, reset.ack)).or_default() += 1;
    }
    let matched = forged.into_iter().filter(|reset| {
        let waiting = unmatched.get_mut(&(reset.flow.remote, reset.seq, reset.ack));
        waiting.filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    });
    matched.count() as u64
}
