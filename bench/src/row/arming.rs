//! How long a fault takes to go into three namespaces.

use anyhow::{Context, Result};
use serde_json::Value;

use super::Row;
use crate::{
    Bench,
    figure::{Figure, Target},
    network::Host,
    process::Running,
};

pub(super) const ROW: Row =
    Row { name: "arming", about: "arming a fault on 3 replicas", needs: &[], measure };

/// The reference lab allows this long for its rules to go in.
const REFERENCE_LEAD_MS: f64 = 700.0;

fn measure(bench: &mut Bench) -> Result<()> {
    let replicas = [(); 3].map(|()| Host::new());
    let pids = String::from_iter(replicas.iter().map(|it| format!(" --pid {}", it.thread.0)));
    let line = format!("inject rst --json --peer 10.0.1.2 --for 1ms{pids}");
    let times = bench.rounds(9, || {
        // With no traffic nothing is hit, which is exit 3.
        let ended = Running::start(&mut bench.lab(&line))?.end(&[3])?;
        let outcome: Value = serde_json::from_str(&ended.stdout)?;
        Ok(outcome["arming_ns"].as_f64().context("no arming_ns")? / 1e6)
    })?;
    let leads = vec![REFERENCE_LEAD_MS; times.len()];
    let figure = Figure::new("until all rules are in, ms", times);
    bench.report(figure.beside("the reference's lead", leads).target(Target::AtMost(70.0)));
    Ok(())
}
