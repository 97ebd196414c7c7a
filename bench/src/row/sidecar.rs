//! How closely a change of a sidecar's endpoints is timed.
//!
//! Requests come every 20 ms, so they bound nothing here. A stamp's error is taken to be its width.

use std::sync::atomic::AtomicBool;

use anyhow::Result;
use lab_model::{
    Instant, Order, Source, Stamp,
    event::{Body, ProxyEvent},
};
use nix::unistd::Pid;

use super::Row;
use crate::{
    Bench,
    cluster::{self, Cluster, Series},
    figure::{Figure, Samples, Target},
    poll,
};

pub(super) const ROW: Row = Row {
    name: "sidecar",
    about: "the stamp of a change of a sidecar's endpoints",
    needs: &["istio"],
    measure,
};

const CELL: &str = "sidecar-deletion-http";
const CLUSTERS: &str = "http://127.0.0.1:15000/clusters";

fn measure(bench: &mut Bench) -> Result<()> {
    let cluster = Cluster::up(bench, CELL)?;
    let mut series = Series::start(bench, CELL)?;
    let clients = cluster.processes("client")?;
    let rounds = bench.rounds(3, || {
        let began = Instant::now();
        series.pass_runs(2)?;
        let unpolled = Stamp::since(began, Source::Runner);
        let polling = |done: &_| poll::each(clients, |client| polled(client, done));
        Ok((unpolled, poll::during(polling, || series.pass_runs(1))?.0.concat()))
    })?;
    let events = series.stop()?.map_while(Result::ok).flat_map(|run| run.events);
    let changes = events.filter(|it| {
        matches!(&it.body, Body::Proxy { pod, what: ProxyEvent::Backends(_) } if pod.as_str().starts_with("client"))
    });
    let stamps = Vec::from_iter(changes.map(|it| it.stamp));
    let own = rounds.iter().map(|(unpolled, _)| {
        width(stamps.iter().filter(|it| it.order(unpolled) == Order::Unknown))
    });
    let figure = Figure::new("width, ms", own);
    let figure = figure.beside("its admin port every 50 ms", rounds.iter().map(|it| width(&it.1)));
    bench.report(figure.target(Target::TimesLess(20.0)));
    Ok(())
}

fn width<'a>(stamps: impl IntoIterator<Item = &'a Stamp>) -> f64 {
    Samples::of(stamps.into_iter().map(|it| it.width().as_millis())).median()
}

fn polled(client: Pid, done: &AtomicBool) -> Result<Vec<Stamp>> {
    cluster::join(client)?;
    let admin = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let hosts = || {
        let clusters = admin.get(CLUSTERS).call()?.into_body().read_to_string()?;
        let healthy = clusters.lines().filter(|it| it.ends_with("::health_flags::healthy"));
        Ok(Vec::from_iter(healthy.map(String::from)))
    };
    let mut stamps = Vec::new();
    poll::changes(done, hosts, |stamp| stamps.push(stamp)).map(|()| stamps)
}
