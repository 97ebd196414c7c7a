//! How far the stamp of a change of rules may be from the instant that packets show.

use std::{sync::mpsc, thread, time::Duration};

use anyhow::{Result, ensure};
use lab_model::{Instant, Order, Stamp, protocol::Command};

use super::Row;
use crate::{
    Bench,
    agent::Agent,
    figure::{Figure, Samples, Target},
    poll,
    service::{self, Service},
};

pub(super) const ROW: Row = Row {
    name: "commits",
    about: "the stamp of a change of rules, against packets",
    needs: &["ip", "iptables-nft"],
    measure,
};

/// A change as packets bound it, and as it was stamped.
type Pair = (Stamp, Stamp);

fn measure(bench: &mut Bench) -> Result<()> {
    for (name, padding, switches) in [("2 rules", 0, 15), ("20,000 rules", 20_000, 3)] {
        let service = Service::new(bench, 0, padding)?;
        let rounds = bench
            .rounds(5, || Ok([probed(bench, &service, switches)?, polled(&service, switches)?]))?;
        let medians = |side: usize, of: fn(&Pair) -> f64| {
            rounds.iter().map(move |it| Samples::of(it[side].iter().map(of)).median())
        };
        let figure = Figure::new(format!("{name} in a commit: error, ms"), medians(0, error));
        let figure = figure.beside("iptables-save every 50 ms", medians(1, error));
        bench.report(figure.target(Target::TimesLess(200.0)));
        let widths = Figure::new("width, ms", medians(0, |it| it.1.width().as_millis()));
        bench.report(
            widths.beside("the packets' bounds", medians(0, |it| it.0.width().as_millis())),
        );
        let is_refuted = |(truth, stamp): &&Pair| truth.order(stamp) != Order::Unknown;
        let refuted = rounds.iter().map(|it| it[0].iter().filter(is_refuted).count() as f64);
        bench.report(Figure::new("stamps that packets refute", refuted).target(Target::Never));
    }
    Ok(())
}

/// From the middle of the packets' bounds to the farther end of the stamp.
fn error((truth, stamp): &Pair) -> f64 {
    let offset =
        |end: Instant| (end - truth.earliest).as_millis() - truth.width().as_millis() / 2.0;
    offset(stamp.earliest).abs().max(offset(stamp.latest).abs())
}

fn probed(bench: &Bench, service: &Service, switches: usize) -> Result<Vec<Pair>> {
    let mut agent = Agent::start(bench, &service.network.router)?;
    agent.tell(&Command::FollowService(service::ADDRESS))?;
    let each = (0..switches).map(|_| {
        let (_, truth) = service.switch(Duration::ZERO)?;
        let stamps = agent.tell(&Command::Flush)?;
        ensure!(stamps.len() == 1, "one commit got {} stamps", stamps.len());
        Ok((truth, stamps[0]))
    });
    each.collect()
}

fn polled(service: &Service, switches: usize) -> Result<Vec<Pair>> {
    let ((changed, changes), (asked, questions)) = (mpsc::channel(), mpsc::channel());
    let router = &service.network.router;
    let backend = || {
        let (rules, _) = poll::nat_rules()?;
        asked.send(())?;
        Ok(rules.lines().find(|it| it.starts_with("-A SVC ")).map(String::from))
    };
    let polling = |done: &_| {
        router.join();
        poll::changes(done, backend, |stamp| _ = changed.send(stamp))
    };
    let switch = |_| {
        thread::sleep(poll::INTERVAL.to_wait().mul_f64(fastrand::f64()));
        let (_, truth) = service.switch(Duration::ZERO)?;
        Ok((truth, changes.recv_timeout(Duration::from_secs(30))?))
    };
    let switching = || {
        questions.recv_timeout(Duration::from_secs(30))?;
        (0..switches).map(switch).collect()
    };
    Ok(poll::during(polling, switching)?.1)
}
