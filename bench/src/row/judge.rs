//! `lab judge` on ten million events, and the size of records.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use lab_analysis::record::{Reader, Writer};

use super::Row;
use crate::{
    Bench,
    figure::{Figure, Target},
    process::{Ended, run},
    records::{Size, real_records, scaled},
};

pub(super) const ROW: Row = Row {
    name: "judge",
    about: "judging ten million events, and the size of records",
    needs: &["jq", "zstdcat"],
    measure,
};

const EVENTS: usize = 10_000_000;
/// Memory follows the largest run, so the same events come in few runs and in many.
const RUNS: [usize; 2] = [11, 101];
const FAILURES: &str = r#".event.body.request | select(. and .outcome != "ok")"#;

fn measure(bench: &mut Bench) -> Result<()> {
    record_size(bench)?;
    let size = |runs| Size { runs, events_each: EVENTS.div_ceil(runs) };
    let records = [scaled(bench, size(RUNS[0]))?, scaled(bench, size(RUNS[1]))?];
    let rounds = bench.rounds(3, || {
        let judge = |record| run(bench.lab("judge --json").arg(record));
        let mut jq = Command::new("sh");
        jq.args(["-c", r#"zstdcat "$0" | jq -c "$1""#]).arg(&records[0]).arg(FAILURES);
        let ended = [judge(&records[0])?, judge(&records[1])?, run(&mut jq)?];
        ensure!(!ended[2].stdout.is_empty(), "jq found no failure");
        Ok(ended)
    })?;
    let each = |index: usize, of: fn(&Ended) -> f64| rounds.iter().map(move |it| of(&it[index]));
    for (index, runs) in RUNS.into_iter().enumerate() {
        let seconds = |it: &Ended| it.wall.as_secs_f64();
        let time = Figure::new(format!("in {runs} runs, s"), each(index, seconds));
        bench.report(time.beside("zstdcat | jq", each(2, seconds)).target(Target::TimesLess(10.0)));
        let memory = each(index, |it| it.peak_bytes as f64 / 1e6);
        let memory = Figure::new(format!("in {runs} runs, MB of memory"), memory);
        bench.report(memory.target(Target::AtMost(200.0)));
    }
    Ok(())
}

/// Each real record is a round. It is written again, so that this measures today's writer.
fn record_size(bench: &mut Bench) -> Result<()> {
    let (mut written, mut plain) = (Vec::new(), Vec::new());
    for path in real_records()? {
        let (reader, mut bytes) = (Reader::new(fs::File::open(path)?)?, Vec::new());
        let mut writer = Writer::new(&mut bytes, &reader.head)?;
        for run in reader {
            writer.append(&run?)?;
        }
        plain.push(zstd::decode_all(&bytes[..])?.len() as f64 / 1e3);
        written.push(bytes.len() as f64 / 1e3);
    }
    let figure = Figure::new("each real record, kB", written).beside("as JSON Lines", plain);
    bench.report(figure.target(Target::TimesLess(10.0)));
    Ok(())
}
