//! On a kept cluster: how soon the first trigger fires, and what the agents cost during a cell.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use aya::sys::{Stats, enable_stats};
use lab_model::{Instant, event::Body};
use nix::unistd::Pid;

use super::Row;
use crate::{
    Bench,
    cluster::{self, Cluster, DELETION, Series},
    figure::{Figure, Target},
    poll,
    process::cpu_so_far,
};

pub(super) const ROW: Row = Row {
    name: "kept",
    about: "a default cell on a kept cluster",
    needs: &["iptables-nft"],
    measure,
};

fn measure(bench: &mut Bench) -> Result<()> {
    let cluster = Cluster::up(bench, DELETION)?;
    let waits = bench.rounds(3, || {
        let began = Instant::now();
        let runs = Series::start(bench, DELETION)?.stop()?;
        let mut events = runs.map_while(Result::ok).flat_map(|run| run.events);
        let act = events.find(|it| matches!(it.body, Body::Act(_))).context("nothing fired")?;
        Ok((act.stamp.earliest - began).as_millis() / 1e3)
    })?;
    bench.report(Figure::new("until the first trigger, s", waits).target(Target::AtMost(8.0)));

    let mut series = Series::start(bench, DELETION)?;
    let agents = cluster.processes("agent")?;
    let rounds =
        bench.rounds(3, || Ok((probed(&mut series, agents)?, polled(&mut series, agents)?)))?;
    series.stop()?;
    let totals = rounds.iter().map(|([processes, programs], _)| processes + programs);
    let figure = Figure::new("CPU of the three agents, percent of a core", totals);
    let figure = figure.beside("iptables-save every 50 ms", rounds.iter().map(|it| it.1));
    bench.report(figure.target(Target::TimesLess(10.0)).target(Target::AtMost(2.0)));
    bench.report(Figure::new("of that, their eBPF programs", rounds.iter().map(|it| it.0[1])));
    Ok(())
}

/// Percent of a core, for the agents' processes and for their programs, which run in other tasks.
fn probed(series: &mut Series, agents: [Pid; 3]) -> Result<[f64; 2]> {
    let _counting = enable_stats(Stats::RunTime)?;
    let so_far = || {
        let sum =
            |of: fn(Pid) -> Result<Duration>| agents.map(of).into_iter().sum::<Result<Duration>>();
        anyhow::Ok([sum(cpu_so_far)?, sum(programs_so_far)?])
    };
    let (began, before) = (Instant::now(), so_far()?);
    series.pass_runs(2)?;
    let after = so_far()?;
    Ok([0, 1].map(|it| percent_since(began, after[it] - before[it])))
}

fn programs_so_far(agent: Pid) -> Result<Duration> {
    let mut nanos = 0;
    for file in fs::read_dir(format!("/proc/{agent}/fdinfo"))? {
        // A file may have been closed meanwhile.
        let info = fs::read_to_string(file?.path()).unwrap_or_default();
        for time in info.lines().filter_map(|it| it.strip_prefix("run_time_ns:")) {
            nanos += time.trim().parse::<u64>()?;
        }
    }
    Ok(Duration::from_nanos(nanos))
}

/// Likewise for the polls of each node. What starts them and reads their output is not counted.
fn polled(series: &mut Series, agents: [Pid; 3]) -> Result<f64> {
    let (began, poll) = (Instant::now(), |agent, done: &_| {
        cluster::join(agent)?;
        let mut total = Duration::ZERO;
        poll::changes(done, || poll::nat_rules().map(|(_, cpu)| total += cpu), drop)?;
        Ok(total)
    });
    let (costs, ()) =
        poll::during(|done| poll::each(agents, |it| poll(it, done)), || series.pass_runs(1))?;
    Ok(percent_since(began, costs.into_iter().sum()))
}

fn percent_since(began: Instant, cpu: Duration) -> f64 {
    100.0 * cpu.div_duration_f64((Instant::now() - began).to_wait())
}
