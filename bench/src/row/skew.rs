//! Whether a fault begins and ends in many namespaces at once, as a caller finds it.

use std::{fs::File, path::Path, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use lab_model::{Instant, Span, fault::Gate};
use serde_json::Value;

use super::Row;
use crate::{
    Bench,
    figure::{Figure, Target},
    network::Host,
    process::{program, run},
    star::{Call, Star},
};

pub(super) const ROW: Row = Row {
    name: "skew",
    about: "one fault over 2, 16 and 200 namespaces",
    needs: &["ip", "iptables-nft"],
    measure,
};

const HOLD: Duration = Duration::from_millis(300);
const RULE: &str = "INPUT -s 10.1.0.0/16 -p tcp -j REJECT --reject-with tcp-reset";

fn measure(bench: &mut Bench) -> Result<()> {
    for count in [2, 16, 200] {
        let star = Star::new(count);
        let rounds = bench.rounds(3, || Ok([gated(bench, &star)?, spawned(bench, &star)?]))?;
        let figure = |what: &str, of: fn(&Edges) -> f64| {
            let side = |index: usize| rounds.iter().map(move |it| of(&it[index]));
            Figure::new(format!("{count} namespaces: {what}"), side(0))
                .beside("an iptables-restore for each", side(1))
        };
        bench.report(figure("connects on the wrong side", |it| it.wrong).target(Target::Never));
        bench.report(figure("skew that they prove, ms", |it| it.skew_ms));
    }
    Ok(())
}

struct Edges {
    wrong: f64,
    skew_ms: f64,
}

impl Edges {
    fn of(calls: &[Call], gate: Gate) -> Result<Self> {
        let wrong = calls.iter().filter(|call| call.is_on_wrong_side(gate)).count() as f64;
        let first_refusal = calls.iter().find(|it| it.refused).context("nothing was refused")?;
        let middle = gate.start + Span((gate.end - gate.start).0 / 2);
        let last_served = calls.iter().rfind(|it| !it.refused && it.ended < middle);
        let skew = last_served.map_or(0.0, |it| (it.began - first_refusal.ended).as_millis());
        Ok(Self { wrong, skew_ms: skew.max(0.0) })
    }
}

fn gated(bench: &Bench, star: &Star) -> Result<Edges> {
    let line = format!("inject rst --json --peer 10.1.0.0/16 --for {HOLD:?}{}", star.targets());
    let (calls, ended) = star.calling(|| run(&mut bench.lab(&line)));
    let mut outcome: Value = serde_json::from_str(&ended?.stdout)?;
    Edges::of(&calls, serde_json::from_value(outcome["gate"].take())?)
}

fn spawned(bench: &Bench, star: &Star) -> Result<Edges> {
    let [insert, delete] = ["I", "D"].map(|verb| {
        bench.file(&format!("rule-{verb}"), format!("*filter\n-{verb} {RULE}\nCOMMIT\n"))
    });
    let (calls, middle) = star.calling(|| {
        restore_in_each(star, &insert?)?;
        thread::sleep(HOLD / 2);
        let middle = Instant::now();
        thread::sleep(HOLD / 2);
        restore_in_each(star, &delete?).map(|()| middle)
    });
    // It names no instants, so it gets those that leave the fewest connects on the wrong side.
    let middle = middle?;
    let (before, after) = calls.split_at(calls.partition_point(|it| it.began < middle));
    Edges::of(&calls, Gate { start: best_edge(before, true)?, end: best_edge(after, false)? })
}

/// The instant from which calls are most nearly all `refused`, and before which least.
fn best_edge(calls: &[Call], refused: bool) -> Result<Instant> {
    let cuts = calls.iter().scan(0, |early_less_late, call| {
        let cut = (*early_less_late, call.began);
        *early_less_late += if call.refused == refused { 1 } else { -1 };
        Some(cut)
    });
    Ok(cuts.min().context("there were no calls")?.1)
}

/// All are started before any is waited for.
fn restore_in_each(star: &Star, rules: &Path) -> Result<()> {
    let start = |(server, _): &(Host, _)| {
        server.join();
        program("iptables-nft-restore --noflush").stdin(File::open(rules)?).spawn()
    };
    for mut child in star.servers.iter().map(start).collect::<Result<Vec<_>, _>>()? {
        ensure!(child.wait()?.success(), "iptables-restore failed");
    }
    Ok(())
}
