//! The target's own iptables rules, kept as evidence of what may divert packets from a fault.

use std::{fs, process::Command};

use lab_model::fault::{IpNet, TableDump};

/// Dumps each backend's tables for the address families of `peers`, in the calling thread's network
/// namespace. The fault does not depend on iptables, so a program that is missing or fails is skipped.
pub(super) fn dump_tables(peers: &[IpNet]) -> Vec<TableDump> {
    let mut programs = Vec::new();
    for (family, is_ipv4) in [("ip", true), ("ip6", false)] {
        if peers.iter().any(|peer| peer.addr().is_ipv4() == is_ipv4) {
            programs.push(format!("{family}tables-nft-save"));
            let legacy_tables = fs::read(format!("/proc/thread-self/net/{family}_tables_names"));
            if legacy_tables.is_ok_and(|names| !names.is_empty()) {
                programs.push(format!("{family}tables-legacy-save"));
            }
        }
    }
    let run_program = |program| {
        let output = Command::new(&program).arg("--counters").output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        output.status.success().then_some(TableDump { program, text })
    };
    programs.into_iter().filter_map(run_program).collect()
}
