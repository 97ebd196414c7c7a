//! How much later a change of rules takes effect because agents watch it.
//!
//! Only the last step of a propagation is timed, `iptables-restore`, since the probes add their
//! time there and a cluster's noise would hide it. A share of the whole propagation is smaller.

use std::{thread, time::Duration};

use anyhow::Result;
use lab_model::protocol::Command;

use super::Row;
use crate::{
    Bench,
    agent::Agent,
    figure::{Figure, Samples, Target},
    network::Host,
    service::{self, Service},
};

pub(super) const ROW: Row = Row {
    name: "overhead",
    about: "the delay that three nodes' agents add to a change of rules",
    needs: &["ip", "iptables-nft"],
    measure,
};

/// Between two connects, so that the probes have no flood of routes to report.
const PAUSE: Duration = Duration::from_micros(100);
/// kube-proxy rests between two syncs, and an agent has read of the last one within this time.
const REST: Duration = Duration::from_millis(50);
const SWITCHES: usize = 5;

fn measure(bench: &mut Bench) -> Result<()> {
    // Each agent's probes run for the whole machine, so those of other nodes count too.
    let other_nodes = [Host::new(), Host::new()];
    for (name, others) in [("10", 10), ("1,000", 1000)] {
        let service = Service::new(bench, others, 0)?;
        let rounds = bench.rounds(21, || {
            let alone = delay(&service)?;
            let nodes = other_nodes.iter().chain([&service.network.router]);
            let start = |node| {
                let mut agent = Agent::start(bench, node)?;
                agent.tell(&Command::FollowService(service::ADDRESS)).map(|_| agent)
            };
            let agents = nodes.map(start).collect::<Result<Vec<_>>>()?;
            let watched = delay(&service)?;
            drop(agents);
            Ok((watched, alone.midpoint(delay(&service)?)))
        })?;
        let what = format!("{name} Services: from iptables-restore's start to the new backend, ms");
        let figure = Figure::new(what, rounds.iter().map(|it| it.0));
        bench.report(figure.beside("no agent", rounds.iter().map(|it| it.1)));
        bench.report(Figure::new("added, ms", rounds.iter().map(|it| it.0 - it.1)));
        let percent = rounds.iter().map(|it| 100.0 * (it.0 / it.1 - 1.0));
        bench.report(Figure::new("added, percent", percent).target(Target::AtMost(2.0)));
    }
    Ok(())
}

fn delay(service: &Service) -> Result<f64> {
    let each = (0..SWITCHES).map(|_| {
        thread::sleep(REST);
        let (began, change) = service.switch(PAUSE)?;
        Ok((change.latest - began).as_millis())
    });
    Ok(Samples::of(each.collect::<Result<Vec<_>>>()?).median())
}
