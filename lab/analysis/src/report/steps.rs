//! The tables of the steps by which replicas left and came.

use std::{collections::BTreeMap, fmt};

use lab_model::Span;

use super::LABEL_WIDTH;
use crate::judge::{Findings, NodeAdd, NodeDrop, Spread, Step, Steps};

type Time = fn(&Steps) -> Option<Span>;

const STEPS: [(Step, Time); 6] = [
    (Step::WatchEvent, |it| it.watch_event_ns),
    (Step::EndpointSlice, |it| it.endpoint_slice_ns),
    (Step::Sigterm, |it| it.sigterm_ns),
    (Step::ListenerClose, |it| it.listener_close_ns),
    (Step::Exit, |it| it.exit_ns),
    (Step::ListeningAgain, |it| it.listening_again_ns),
];

/// Pods differ from run to run, so each table is about the first to leave, the second, and so on.
pub(super) fn departures(f: &mut fmt::Formatter<'_>, runs: &[Findings]) -> fmt::Result {
    let most = runs.iter().map(|run| run.steps.len()).max().unwrap_or(0);
    for nth in 0..most {
        let left: Vec<_> = runs.iter().filter_map(|run| Some((run, run.steps.get(nth)?))).collect();
        heading(f, "leaving", (nth, most), (left.len(), runs.len()))?;
        writeln!(f, "{:>8}", "failed")?;
        for (step, time) in STEPS {
            let times: Vec<_> = left.iter().map(|(_, steps)| time(steps)).collect();
            // Not every way of leaving has every step.
            if times.iter().any(Option::is_some) {
                spread(f, step.label(), times, "")?;
            }
        }
        let mut nodes = BTreeMap::<_, Vec<&NodeDrop>>::new();
        for (run, steps) in &left {
            for drop in run.propagation.iter().filter(|it| it.pod == steps.pod) {
                nodes.entry(&drop.node).or_default().push(drop);
            }
        }
        for (node, drops) in &nodes {
            let failed: Option<usize> = drops.iter().map(|it| it.failures).sum();
            let failed = failed.map_or("unknown".into(), |count| count.to_string());
            let (step, times) = if drops.iter().any(|it| it.lower_bound) {
                // A run with no such connection bounds the drop only by its trigger.
                (Step::LastConnection, drops.iter().map(|it| Some(it.earliest_ns)).collect())
            } else {
                (Step::Dropped, drops.iter().map(|it| it.latest_ns).collect())
            };
            spread(f, &format!("{} {node}", step.label()), times, &format!("{failed:>8}"))?;
        }
        nodes.retain(|_, drops| drops.iter().all(|it| !it.lower_bound));
        if !nodes.is_empty() {
            let width = |it: &&NodeDrop| Some(it.latest_ns? - it.earliest_ns);
            spread(f, "width of those stamps", nodes.values().flatten().map(width).collect(), "")?;
        }
    }
    Ok(())
}

pub(super) fn arrivals(f: &mut fmt::Formatter<'_>, runs: &[Findings]) -> fmt::Result {
    let most = runs.iter().map(|run| run.arrivals.len()).max().unwrap_or(0);
    for nth in 0..most {
        let came: Vec<_> = runs.iter().filter_map(|run| run.arrivals.get(nth)).collect();
        heading(f, "new", (nth, most), (came.len(), runs.len()))?;
        writeln!(f)?;
        spread(f, "Ready", came.iter().map(|it| it.ready_ns).collect(), "")?;
        spread(
            f,
            "EndpointSlice change",
            came.iter().map(|it| it.endpoint_slice_ns).collect(),
            "",
        )?;
        let mut nodes = BTreeMap::<_, Vec<&NodeAdd>>::new();
        for add in came.iter().flat_map(|it| &it.nodes) {
            nodes.entry(&add.node).or_default().push(add);
        }
        for (node, adds) in nodes.iter().filter(|(_, adds)| adds.iter().all(|it| !it.upper_bound)) {
            spread(
                f,
                &format!("added by {node}"),
                adds.iter().map(|it| it.latest_ns).collect(),
                "",
            )?;
        }
        for (node, adds) in &nodes {
            // A client that keeps its connections sends none, and a run may end before one is due.
            let times: Vec<_> = adds.iter().map(|it| it.first_packet_ns).collect();
            if times.iter().any(Option::is_some) {
                spread(f, &format!("first packet from {node}"), times, "")?;
            }
        }
    }
    Ok(())
}

fn heading(
    f: &mut fmt::Formatter<'_>,
    which: &str,
    (nth, most): (usize, usize),
    (seen, runs): (usize, usize),
) -> fmt::Result {
    let number = if most > 1 { format!(" {}", nth + 1) } else { String::new() };
    let share = if seen < runs { format!(" ({seen} runs)") } else { String::new() };
    let title = format!("{which} replica{number}{share}, ms from the trigger");
    write!(f, "\n  {title:LABEL_WIDTH$}{:>10}{:>10}{:>10}", "median", "min", "max")
}

pub(super) fn spread(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    times: Vec<Option<Span>>,
    tail: &str,
) -> fmt::Result {
    let Spread { median, least, most } = Spread::of(&times);
    write!(f, "    {label:width$}", width = LABEL_WIDTH - 2)?;
    for value in [median, least, most] {
        match value.map(Span::as_millis) {
            Some(value) => write!(f, " {value:>9.3}")?,
            None => write!(f, "{:>10}", "not seen")?,
        }
    }
    writeln!(f, "{tail}")
}
