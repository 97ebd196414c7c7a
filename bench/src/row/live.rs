//! Whether `lab inject` and `lab watch` grow faster than the number of their targets.

use anyhow::Result;

use super::Row;
use crate::{
    Bench,
    figure::{Figure, Target},
    network::Host,
    process::{Ended, Running, millis},
};

pub(super) const ROW: Row = Row {
    name: "live",
    about: "inject and watch, on 2, 20 and 200 namespaces",
    needs: &[],
    measure,
};

const SIZES: [usize; 3] = [2, 20, 200];

fn measure(bench: &mut Bench) -> Result<()> {
    let hosts = [(); SIZES[2]].map(|()| Host::new());
    let targets = Vec::from_iter(hosts.iter().map(|it| format!(" --pid {}", it.thread.0)));
    // With no traffic a fault hits nothing, which is exit 3.
    for (name, flags, code) in [("inject", "rst --peer 10.0.1.2", 3), ("watch", "", 0)] {
        let rounds = bench.rounds(3, || {
            let ends = SIZES.iter().map(|&size| {
                let line = format!("{name} {flags} --for 1ms{}", targets[..size].concat());
                Running::start(&mut bench.lab(&line))?.end(&[code])
            });
            ends.collect::<Result<Vec<Ended>>>()
        })?;
        for (index, size) in SIZES.into_iter().enumerate() {
            let times = rounds.iter().map(|it| millis(it[index].wall));
            bench.report(Figure::new(format!("{name} on {size}: the whole command, ms"), times));
        }
        let peaks = rounds.iter().map(|it| it[2].peak_bytes as f64 / 1e6);
        bench.report(Figure::new(format!("{name} on 200: its largest process, MB"), peaks));
        let growth = rounds.iter().map(|it| it[2].cpu.div_duration_f64(it[1].cpu));
        let figure = Figure::new(format!("{name}: CPU on 200 over CPU on 20"), growth);
        bench.report(figure.target(Target::AtMost(10.0)));
    }
    Ok(())
}
