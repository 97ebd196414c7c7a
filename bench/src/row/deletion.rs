//! A whole cell, from no cluster to no cluster.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Row;
use crate::{
    Bench,
    cluster::{DELETION, require_none},
    figure::{Figure, Target},
    process::run,
};

pub(super) const ROW: Row = Row {
    name: "deletion",
    about: "a deletion cell of 11 runs, from no cluster",
    needs: &[],
    measure,
};

/// What the reference lab plans for it.
const REFERENCE_SECONDS: f64 = 660.0;

fn measure(bench: &mut Bench) -> Result<()> {
    require_none()?;
    let times = bench.rounds(3, || {
        let ended = run(bench.lab(&format!("run {DELETION} --json --out")).arg(bench.scratch()))?;
        let verdict: Value = serde_json::from_str(&ended.stdout)?;
        ensure!(verdict["counted"] == 11, "{} runs counted", verdict["counted"]);
        Ok(ended.wall.as_secs_f64())
    })?;
    let planned = vec![REFERENCE_SECONDS; times.len()];
    let figure = Figure::new("the whole command, s", times).beside("the reference's plan", planned);
    bench.report(figure.target(Target::AtMost(110.0)));
    Ok(())
}
