//! The steps by which replicas left and came: a waterfall of their medians, and each run's time.

use std::collections::{BTreeMap, BTreeSet};

use lab_model::Span;
use maud::{Markup, html};

use super::{Record, words};
use crate::{
    censoring::list_step_times,
    judge::{Spread, Step, StepTime},
    lanes::ShortNodes,
};

/// With more replicas than this, the waterfalls of the others are folded away.
const SHOWN: usize = 2;

/// One step, on one node if each has it.
pub(super) struct Row {
    label: String,
    /// Rows of one step share a scale. One that is no replica's step follows no other.
    step: Option<Step>,
    is_of_node: bool,
    /// One for each run that has the step. `None` if it was due and not seen.
    times: Vec<Option<Span>>,
    spread: Spread,
}

impl Row {
    pub(super) fn new(label: impl ToString, times: Vec<Option<Span>>) -> Self {
        let (label, spread) = (label.to_string(), Spread::of(&times));
        Self { label, step: None, is_of_node: false, times, spread }
    }
}

pub(super) fn section(Record { verdict, .. }: &Record) -> Markup {
    let mut replicas = BTreeMap::<_, Vec<_>>::new();
    let step_times = list_step_times(&verdict.runs);
    for time in step_times.iter().flatten() {
        replicas.entry((time.way, time.nth)).or_default().push(time);
    }
    let chart = |(&(way, nth), times): (_, &Vec<_>)| {
        let number = if replicas.contains_key(&(way, 2)) { format!(" {nth}") } else { "".into() };
        waterfall(&format!("{way} pod{number}"), &rows(times), verdict.counted)
    };
    let (shown, folded): (Vec<_>, Vec<_>) =
        replicas.iter().partition(|((_, nth), _)| *nth <= SHOWN);
    html! {
        @if !replicas.is_empty() {
            section {
                h2 { "How long each step took" }
                p.quiet {
                    "From the trigger, over " (words::count(verdict.counted, "run")) ". A bar is solid "
                    "from the step above, which need not be its cause. Each dot is a run, and the "
                    "nodes of one step share a scale."
                }
                @for replica in shown { (chart(replica)) }
                @if !folded.is_empty() {
                    details {
                        summary { (words::count(folded.len(), "more pod")) }
                        div { @for replica in folded { (chart(replica)) } }
                    }
                }
            }
        }
    }
}

/// In the order of their medians.
fn rows(times: &[&StepTime]) -> Vec<Row> {
    let mut steps = BTreeMap::<_, Vec<_>>::new();
    for time in times {
        steps.entry((time.step, time.node.as_ref())).or_default().push(time.latest_ns);
    }
    let short = ShortNodes::new(times.iter().filter_map(|it| it.node.as_ref()));
    let rows = steps.into_iter().map(|((step, node), times)| {
        let label = format!("{} {}", step.label(), node.map_or("", |it| short.of(it)));
        Row { step: Some(step), is_of_node: node.is_some(), ..Row::new(label.trim_end(), times) }
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|it| (it.spread.median.is_none(), it.spread.median));
    rows
}

pub(super) fn waterfall(title: &str, rows: &[Row], runs: usize) -> Markup {
    let medians = || rows.iter().filter_map(|it| it.spread.median);
    let scale = [Span(0), medians().max().unwrap_or_default()];
    let above = [Span(0)].into_iter().chain(medians()).chain(std::iter::repeat(Span(0)));
    let time = |time: Option<Span>| time.map_or("not seen".into(), words::time);
    html! {
        .waterfall {
            .step.heading {
                h3.sentence { (title) }
                span {}
                span.number { "Median" }
                .spread { span.number { "Fastest" } span {} span { "Slowest" } }
            }
            @for (row, above) in rows.iter().zip(above) {
                .step.per-node[row.is_of_node] {
                    span {
                        (row.label)
                        @let due = runs.max(row.times.len());
                        @let seen = row.times.iter().flatten().count();
                        @if seen < due { span.quiet { " (seen in " (seen) " of " (due) ")" } }
                    }
                    @if let Some(median) = row.spread.median {
                        .fall style={ "--from:" (place(row.step.map_or(Span(0), |_| above), scale)) "%;--to:" (place(median, scale)) "%" } { i {} }
                    } @else { span {} }
                    b.number { (time(row.spread.median)) }
                    .spread {
                        span.number { (time(row.spread.least)) }
                        .dots { @for dot in dots(row, rows) { i style={ "--from:" (dot) "%" } {} } }
                        span { (time(row.spread.most)) }
                    }
                }
            }
        }
    }
}

/// Runs that fall on one spot are one dot.
fn dots(row: &Row, all: &[Row]) -> BTreeSet<u8> {
    let alike =
        all.iter().filter(|it| it.step == row.step).flat_map(|it| it.times.iter().flatten());
    let scale = [alike.clone().min(), alike.max()].map(|it| it.copied().unwrap_or_default());
    row.times.iter().flatten().map(|&time| place(time, scale).round() as u8).collect()
}

/// In percent of a scale, to a tenth.
fn place(time: Span, scale: [Span; 2]) -> f64 {
    let [time, least, most] = [time, scale[0], scale[1]].map(Span::as_millis);
    let share = if most > least { (time - least) / (most - least) } else { 0.5 };
    (share.clamp(0.0, 1.0) * 1e3).round() / 10.0
}
