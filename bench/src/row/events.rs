//! What an event costs from the kernel to a file, and how many a second get there.

mod flood;
mod observer;

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use self::{
    flood::flood,
    observer::{Kept, Observer},
};
use super::Row;
use crate::{
    Bench,
    figure::{Figure, Target},
    network::Network,
};

pub(super) const ROW: Row = Row {
    name: "events",
    about: "recording TCP resets, each of which is one event",
    needs: &["bpftrace", "ip", "tcpdump"],
    measure,
};

/// A load that every observer keeps up with: 50,000 a second.
const PACED: (u32, Duration) = (100_000, Duration::from_micros(20));
/// Many times what any observer's buffer holds.
const UNPACED: (u32, Duration) = (1_500_000, Duration::ZERO);

fn measure(bench: &mut Bench) -> Result<()> {
    let network = Network::new();
    let in_turn = |bench: &Bench, load| {
        let observe = |&observer: &Observer| {
            let watching = observer.start(bench, &network.client)?;
            let sending = flood(&network.client, load)?;
            Ok((watching.stop()?, sending))
        };
        Observer::ALL.iter().map(observe).collect::<Result<Vec<_>>>()
    };

    let costs = bench.rounds(5, || {
        // The probes run in the sender, so what it spends beyond its own work is theirs.
        let alone = flood(&network.client, PACED)?.cpu.as_secs_f64();
        let each = in_turn(bench, PACED)?.into_iter().map(|(kept, sending)| {
            ensure!(kept.recorded > 0, "an observer recorded nothing");
            Ok(((kept.cpu + sending.cpu).as_secs_f64() - alone) * 1e6 / f64::from(PACED.0))
        });
        each.collect::<Result<Vec<_>>>()
    })?;
    for (index, name, times) in [(1, "tcpdump", 2.0), (2, "bpftrace", 10.0)] {
        let figure = Figure::new("CPU for an event, µs", costs.iter().map(|it| it[0]));
        let figure = figure.beside(name, costs.iter().map(|it| it[index]));
        bench.report(figure.target(Target::TimesLess(times)));
    }

    let floods = bench.rounds(3, || in_turn(bench, UNPACED))?;
    let sent = f64::from(UNPACED.0);
    for (index, observer) in Observer::ALL.into_iter().enumerate() {
        let own = || floods.iter().map(|it| &it[index]);
        let rates = own().map(|(_, sending)| sent / sending.wall.as_secs_f64() / 1e3);
        let what = format!("one core sends at full speed under {observer:?}").to_lowercase();
        bench.report(Figure::of("sent", format!("{what}: thousands a second"), rates));
        let missing = own().map(|(kept, _)| 100.0 * (1.0 - kept.recorded as f64 / sent));
        let figure = Figure::of("lost", "and of those, percent", missing);
        bench.report(if index == 0 { figure.target(Target::Never) } else { figure });
    }

    let overruns = bench.rounds(1, || overrun(bench, &network))?;
    let unaccounted = overruns.iter().map(|it| (sent - (it.recorded + it.lost) as f64).abs());
    let what = "with lab stopped: events that are neither recorded nor reported as lost";
    bench.report(Figure::new(what, unaccounted).target(Target::Never));
    Ok(())
}

fn overrun(bench: &Bench, network: &Network) -> Result<Kept> {
    let watching = Observer::Lab.start(bench, &network.client)?;
    watching.running.signal(Signal::SIGSTOP)?;
    flood(&network.client, UNPACED)?;
    watching.running.signal(Signal::SIGCONT)?;
    let kept = watching.stop()?;
    ensure!(kept.recorded < UNPACED.0.into(), "nothing was lost, so the limit was not passed");
    Ok(kept)
}
