//! A network namespace's own counters, as `nstat` shows them.

use std::fs;

use lab_model::event::KernelCounters;

use crate::error::{Doing, Error, Result};

const DIRECTORY: &str = "/proc/thread-self/net";

/// Works in the calling thread's namespace.
pub(crate) fn read_kernel_counters() -> Result<KernelCounters> {
    let read_file = |name| fs::read_to_string(format!("{DIRECTORY}/{name}"));
    let snmp = read_file("snmp").doing(format!("read {DIRECTORY}/snmp"))?;
    let netstat = read_file("netstat").doing(format!("read {DIRECTORY}/netstat"))?;
    // A kernel without IPv6 has no such file.
    let snmp6 = read_file("snmp6").unwrap_or_default();
    let ipv6_no_route = (snmp6.lines())
        .find_map(|line| line.strip_prefix("Ip6OutNoRoutes")?.trim().parse::<u64>().ok());
    Ok(KernelCounters {
        retransmitted: find_counter(&snmp, "Tcp:", "RetransSegs")?,
        accepted: find_counter(&snmp, "Tcp:", "PassiveOpens")?,
        listen_overflow: find_counter(&netstat, "TcpExt:", "ListenOverflows")?,
        no_route: find_counter(&snmp, "Ip:", "OutNoRoutes")? + ipv6_no_route.unwrap_or(0),
    })
}

/// Each `group` has a line of names, then a line of values.
fn find_counter(text: &str, group: &str, name: &'static str) -> Result<u64> {
    let mut lines = text.lines().filter_map(|line| line.strip_prefix(group));
    let value = lines.next().zip(lines.next()).and_then(|(names, values)| {
        let mut columns = names.split_whitespace().zip(values.split_whitespace());
        columns.find(|&(column, _)| column == name)?.1.parse().ok()
    });
    value.ok_or(Error::MissingCounter(name))
}
