//! What must add up in one namespace's tally. Each check describes its difference, if there is one.

use lab_model::fault::{Direction, FaultKind, Tally, Traffic, Witness};

const CHECKS: [fn(&Tally) -> Option<String>; 6] = [
    check_counters,
    check_forwarding,
    check_arrivals,
    check_delivery,
    check_resets,
    check_departures,
];

pub(super) fn list_disagreements(tally: &Tally) -> impl Iterator<Item = String> {
    CHECKS.into_iter().filter_map(|check| check(tally))
}

pub(super) fn count_sent_resets(tally: &Tally) -> u64 {
    tally.witness.resets_left.saturating_add(tally.witness.resets_local)
}

/// Only for a tally of version 0.1.0, which counts discards.
pub(super) fn count_unseen_discards(tally: &Tally) -> u64 {
    tally.gate.inbound.packets.saturating_sub(tally.witness.discarded)
}

fn check_counters(tally: &Tally) -> Option<String> {
    let format_traffic =
        |Traffic { packets, bytes }: Traffic| format!("{packets} packets of {bytes} bytes");
    let [tables, gate] = [tally.tables, tally.gate].map(|counts| format_traffic(counts.total()));
    // In version 0.1.0 a rule ahead could accept the packets, which then were not freed.
    let were_accepted = tally.witness.delivered.is_none() && count_unseen_discards(tally) > 0;
    let cause = (describe_rules_ahead(tally).filter(|_| were_accepted))
        .unwrap_or("the counters were zeroed or rewritten during the hold".into());
    (tally.tables != tally.gate)
        .then(|| format!("the rules counted {tables} and the gate {gate}: {cause}"))
}

fn check_forwarding(tally: &Tally) -> Option<String> {
    let count = tally.witness.forwarded;
    (count > 0 && takes_inbound(tally)).then(|| {
        format!("{count} packets of the peers were only passing through, and were not hit")
    })
}

fn check_arrivals(tally: &Tally) -> Option<String> {
    let Witness { arrived, straddled_start, straddled_end, forwarded, .. } = tally.witness;
    let Witness { spared, resets_passed, unpaired, .. } = tally.witness;
    let due = arrived.saturating_add(straddled_start).saturating_sub(straddled_end);
    let passed = spared.saturating_add(resets_passed);
    let reached = tally.gate.inbound.packets.saturating_add(passed).saturating_sub(unpaired);
    if due < reached {
        return Some(format!(
            "the gate matched {reached} incoming packets, but only {due} were seen to arrive"
        ));
    }
    let cause = describe_rules_ahead(tally).unwrap_or_else(|| match &tally.rewrites[..] {
        [] => "another table or program took them first, or they had no route".into(),
        rules => format!("NAT may have changed them first: {}", rules.join(", ")),
    });
    (due.saturating_sub(forwarded) > reached && takes_inbound(tally)).then(|| {
        format!("{due} packets arrived while the gate was open, but {reached} reached it: {cause}")
    })
}

fn check_delivery(tally: &Tally) -> Option<String> {
    let Witness { delivered, discarded, discard_probe_misses, .. } = tally.witness;
    let Some(count) = delivered else {
        let hit = tally.gate.inbound.packets;
        let differs = discarded > hit || count_unseen_discards(tally) > discard_probe_misses;
        return (differs && takes_inbound(tally)).then(|| {
            format!("the gate matched {hit} incoming packets, but netfilter freed {discarded}")
        });
    };
    let rules = String::from_iter(tally.rewrites.iter().map(|rule| format!("; {rule}")));
    (count > 0).then(|| {
        format!(
            "{count} packets were delivered without meeting the gate: NAT may have changed them \
             behind it{rules}"
        )
    })
}

fn check_resets(tally: &Tally) -> Option<String> {
    let (hit, sent) = (tally.gate.total().packets, count_sent_resets(tally));
    let unanswered = tally.witness.resets_unanswered;
    let hint = match tally.gate.outbound.packets {
        0 => "",
        _ => "; the reset for an outgoing SYN needs `lo` to be up, and no input rule to drop it",
    };
    let due = hit.saturating_sub(unanswered);
    (tally.kind == FaultKind::Rst && sent.saturating_add(unanswered) != hit)
        .then(|| format!("{due} packets that were hit needed a reset, and {sent} drew one{hint}"))
}

fn check_departures(tally: &Tally) -> Option<String> {
    let count = tally.witness.departed.abs_diff(tally.witness.departed_straddling);
    (count > 0 && tally.kind.takes(Direction::Outbound, tally.only)).then(|| {
        format!(
            "{count} packets left while the gate was open, without meeting it in the output hook"
        )
    })
}

fn takes_inbound(tally: &Tally) -> bool {
    tally.kind.takes(Direction::Inbound, tally.only)
}

fn describe_rules_ahead(tally: &Tally) -> Option<String> {
    let rules = tally.rules_ahead.join(", ");
    (!rules.is_empty()).then(|| format!("a rule ahead of the fault's took them first: {rules}"))
}
