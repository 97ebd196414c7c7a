//! Why a fault hit nothing in a namespace, from what crossed its links meanwhile.

use lab_model::{
    TUNNEL_PORT,
    fault::{Bystander, Direction, LinkFault, Tally, Witness},
};

pub(super) fn why(fault: &LinkFault, tally: &Tally) -> String {
    let Witness { arrived, arrived_unpaired, departed, spared, resets_passed, .. } = tally.witness;
    let takes = |way| fault.kind.takes(way, fault.only);
    let (peers, others): (Vec<&Bystander>, _) = tally.bystanders.iter().partition(|it| it.is_peer);
    if spared > 0 {
        format!("the draw spared all {spared} packets")
    } else if resets_passed > 0 {
        format!("all {resets_passed} packets of the peers were resets, which `rst` lets pass")
    } else if arrived > 0 && takes(Direction::Inbound) {
        format!("{arrived} packets of the peers arrived, and none met the rule: {}", thief(tally))
    } else if arrived_unpaired > 0 && takes(Direction::Inbound) {
        format!(
            "{arrived_unpaired} multicast or fragmented packets of the peers arrived, and none met \
             the rule: their group was not joined, a fragment was lost, or {}",
            thief(tally)
        )
    } else if departed > 0 && takes(Direction::Outbound) {
        format!("{departed} packets left for the peers, and none met the rule: {}", thief(tally))
    } else if let arrived @ 1.. = arrived.saturating_add(arrived_unpaired) {
        format!("{arrived} packets came from the peers, but none was sent to them")
    } else if departed > 0 {
        format!("{departed} packets left for the peers, but none came from them")
    } else if peers.iter().any(|it| it.is_tcp && it.port == TUNNEL_PORT) {
        format!(
            "a mesh carries the peers' traffic in tunnels: {}; aim at port {TUNNEL_PORT}, or at no port",
            list(&peers)
        )
    } else if !peers.is_empty() {
        let aim = fault.port.map_or("TCP".into(), |port| format!("TCP port {port}"));
        format!("the fault is for {aim}, and the peers' traffic was {}", list(&peers))
    } else if !others.is_empty() {
        let nat = rewrites(tally).map(|it| format!(" ({it})")).unwrap_or_default();
        format!(
            "no packet had a peer's address, and the traffic was {}; if NAT or a proxy stands \
             between{nat}, name the address that the target sees",
            list(&others)
        )
    } else {
        "no TCP or UDP packet crossed its links while the gate was open; `lo` is a link only for a \
         loopback peer"
            .into()
    }
}

fn thief(tally: &Tally) -> String {
    if tally.rules_ahead.is_empty() {
        let otherwise =
            "another table or program took them first, or they were only passing through";
        rewrites(tally).unwrap_or_else(|| otherwise.into())
    } else {
        format!("a rule ahead took them first: {}", tally.rules_ahead.join(", "))
    }
}

fn rewrites(tally: &Tally) -> Option<String> {
    let rules = tally.rewrites.join(", ");
    (!rules.is_empty()).then(|| format!("NAT in the target changes addresses or ports: {rules}"))
}

fn list(bystanders: &[&Bystander]) -> String {
    let describe = |it: &&Bystander| {
        let Bystander { address, port, is_tcp, packets, .. } = it;
        let protocol = if *is_tcp { "TCP" } else { "UDP" };
        format!("{packets} packets with {address} on {protocol} port {port}")
    };
    Vec::from_iter(bystanders.iter().map(describe)).join(", ")
}
