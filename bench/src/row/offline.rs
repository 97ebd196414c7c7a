//! The commands that need no cluster: how soon they answer, and how they grow.

use std::{fs, path::Path};

use anyhow::Result;

use super::Row;
use crate::{
    Bench,
    figure::{Figure, Target},
    process::{Ended, millis, run},
    records::{Size, checkout, model, scaled},
};

pub(super) const ROW: Row = Row {
    name: "offline",
    about: "each offline command, on a small, a usual and a tenfold input",
    needs: &[],
    measure,
};

/// A cell's default runs, each about as long as a rolling update's.
const USUAL: Size = Size { runs: 11, events_each: 10_000 };
const TENFOLD: Size = Size { events_each: 10 * USUAL.events_each, ..USUAL };
const PROMPT_MS: f64 = 50.0;
/// `@` stands for the input.
const ON_RECORDS: [&str; 9] = [
    "judge @",
    "explain @",
    "report @",
    "compare @ @",
    "export --format markdown @",
    "export --format junit @",
    "export --format perfetto @",
    "export --format requests @",
    "export --format propagation @",
];

fn measure(bench: &mut Bench) -> Result<()> {
    for line in ["list", "check abrupt-deletion"] {
        let times = bench.rounds(9, || Ok(millis(run(&mut bench.lab(line))?.wall)))?;
        bench.report(Figure::new(format!("{line}, ms"), times).target(Target::AtMost(PROMPT_MS)));
    }
    let service = fs::read_to_string(checkout().join("examples/nginx.yaml"))?;
    let services = |count: usize| {
        let each = (0..count).map(|it| service.replace("web", &format!("web{it}")) + "---\n");
        bench.file(&format!("{count}.yaml"), String::from_iter(each))
    };
    let manifests = [services(1)?, services(30)?, services(300)?];
    sizes(bench, "check --service web0 --manifests @", manifests.each_ref().map(AsRef::as_ref))?;
    let records = [model(), scaled(bench, USUAL)?, scaled(bench, TENFOLD)?];
    ON_RECORDS.iter().try_for_each(|line| sizes(bench, line, records.each_ref().map(AsRef::as_ref)))
}

fn sizes(bench: &mut Bench, line: &str, inputs: [&Path; 3]) -> Result<()> {
    let on = |input: &Path| {
        let words = line.split(' ').map(|it| if it == "@" { input } else { Path::new(it) });
        // Only the cost is kept, since a child's peak memory counts from its parent's.
        let Ended { wall, cpu, .. } = run(bench.lab("").args(words).current_dir(bench.scratch()))?;
        anyhow::Ok((wall, cpu))
    };
    let rounds = bench.rounds(5, || Ok([on(inputs[0])?, on(inputs[1])?, on(inputs[2])?]))?;
    let name = line.trim_end_matches([' ', '@']);
    let time = |size: &str, index: usize| {
        Figure::new(format!("{name}, {size}, ms"), rounds.iter().map(|it| millis(it[index].0)))
    };
    bench.report(time("small", 0).target(Target::AtMost(PROMPT_MS)));
    bench.report(time("usual", 1));
    bench.report(time("tenfold", 2));
    let growth = rounds.iter().map(|it| it[2].1.div_duration_f64(it[1].1));
    let figure = Figure::new(format!("{name}: CPU on tenfold over CPU on usual"), growth);
    bench.report(figure.target(Target::AtMost(10.0)));
    Ok(())
}
