//! Whether the runner and the agents hold more memory the longer a cell runs.

use std::{fs, thread};

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::Row;
use crate::{
    Bench,
    cluster::{Cluster, DELETION, Series},
    figure::{Figure, Samples, Target},
};

pub(super) const ROW: Row =
    Row { name: "memory", about: "memory over one long cell, for --length", needs: &[], measure };

const SAMPLES: usize = 100;

fn measure(bench: &mut Bench) -> Result<()> {
    let cluster = Cluster::up(bench, DELETION)?;
    let series = Series::start(bench, DELETION)?;
    let agents = cluster.processes("agent")?;
    let sample = |_| {
        thread::sleep(bench.length.duration() / SAMPLES as u32);
        Ok([resident(series.running.pid)?, agents.map(resident).into_iter().sum::<Result<_>>()?])
    };
    let samples = (0..SAMPLES).map(sample).collect::<Result<Vec<_>>>()?;
    println!("  {} runs in {}", series.stop()?.count(), bench.length);
    // The first tenth is left to warm up.
    let tenths = Vec::from_iter(samples.chunks(SAMPLES / 10));
    for (index, who) in ["the runner", "the three agents"].into_iter().enumerate() {
        let [early, late] = [1, 9].map(|tenth| tenths[tenth].iter().map(move |it| it[index]));
        let [from, to] = [early.clone(), late.clone()].map(|it| Samples::of(it).median());
        let figure = Figure::of("last tenth", format!("{who}: resident, MB"), late);
        bench.report(figure.beside("second tenth", early));
        let growth = Figure::new("growth, percent", [100.0 * (to / from - 1.0)]);
        bench.report(growth.target(Target::AtMost(10.0)));
    }
    Ok(())
}

/// In MB.
fn resident(pid: Pid) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let size = status.lines().find_map(|it| it.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(size.context("it has exited")?.trim().parse::<f64>()? * 1024e-6)
}
