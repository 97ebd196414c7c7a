//! Why the verdict can be trusted: the runs, lost events, the ledger and the environment.

use maud::{Markup, html};

use super::{
    Record,
    run::{Run, Standing},
    words,
};
use crate::{
    judge::{Decision, Unit, Verdict},
    ledger::Ledger,
};

/// With more runs than this, their table is folded away.
const RUNS_SHOWN: usize = 25;

pub(super) fn section(record: &Record) -> Markup {
    let Record { verdict, head, .. } = record;
    html! {
        @if !verdict.record.is_empty() {
            (ledger(verdict))
            section {
                h2 { "The runs" }
                p.quiet {
                    "A run counts only if the trigger provably hit and no event was lost. "
                    "Otherwise it is void, and is in none of the figures above."
                }
                @if verdict.counted + verdict.voided <= RUNS_SHOWN { (runs(record)) } @else {
                    details {
                        summary { (verdict.counted) " counted, " (verdict.voided) " void" }
                        div { (runs(record)) }
                    }
                }
            }
            section {
                h2 { "Where it ran" }
                dl.facts {
                    dt { "record" } dd { (verdict.record) }
                    @if let Some(head) = head {
                        @for (key, value) in head.environment.iter().chain(&head.pins) {
                            dt { (key.replace('_', " ")) } dd { (value) }
                        }
                        dt { "seed" } dd { (head.seed) }
                    }
                }
                @if let Some(head) = head {
                    details {
                        summary { "Every setting, as a file for " code { "lab run" } }
                        div { pre { (head.cell.to_yaml()) } }
                    }
                }
            }
        }
    }
}

fn runs(record: &Record) -> Markup {
    let Record { verdict, runs, .. } = record;
    let counted = verdict.runs.iter().map(|it| it.run);
    let void = verdict.void_runs.iter().map(|it| it.run);
    let mut numbers: Vec<_> = counted.chain(void).chain(runs.iter().map(|it| it.number)).collect();
    numbers.sort_unstable();
    numbers.dedup();
    html! {
        .scrolls tabindex="0" { table.runs {
            thead { tr {
                th { "Run" }
                th { "Result" }
                th.number { "Failed" }
                th.number { "Requests" }
                @if verdict.unit != Unit::Requests { th.number { "Value, " (verdict.unit) } }
                th.number { "Lost events" }
                th.number title="The host's idle CPU time just before the trigger" { "Idle CPU" }
                th.wide { "Note" }
            } }
            tbody {
                @for number in numbers {
                    @let run = runs.binary_search_by_key(&number, |it| it.number).ok();
                    (row(number, verdict.unit, &record.standing(number), run.map(|index| &runs[index])))
                }
            }
        } }
    }
}

fn row(number: usize, unit: Unit, standing: &Standing<'_>, run: Option<&Run>) -> Markup {
    let cell = |text: Option<String>| html! { td.number { (text.as_deref().unwrap_or("–")) } };
    html! {
        tr {
            th {
                @if run.is_some() { button.link data-run=(number) { "Run " (number) } }
                @else { "Run " (number) }
            }
            td { (words::decision(standing.decision, standing.word)) }
            (cell(run.map(|it| words::number(it.failures))))
            (cell(run.map(|it| words::number(it.requests))))
            @if unit != Unit::Requests {
                (cell(standing.findings.and_then(|it| it.value).map(|it| words::value(it, unit))))
            }
            (cell(run.and_then(|it| it.lost_events).map(words::number)))
            (cell(run.and_then(|it| it.host_idle).map(|it| format!("{it}%"))))
            td.sentence { (standing.note.unwrap_or_default()) }
        }
    }
}

fn ledger(verdict: &Verdict) -> Markup {
    let ledgers: Vec<_> = verdict.runs.iter().filter_map(|run| run.ledger.as_ref()).collect();
    let disagreeing_runs: Vec<_> = (verdict.void_runs.iter())
        .filter(|run| run.ledger.as_ref().is_some_and(|ledger| !ledger.agree))
        .collect();
    html! {
        @if let Some(agreement) = verdict.describe_ledger_agreement() {
            section {
                h2 { "Did the fault really hit?" }
                p {
                    @if disagreeing_runs.is_empty() { (words::decision(Decision::Holds, "Yes. ")) }
                    @else { (words::decision(Decision::Extend, "Not provably in every run. ")) }
                    "Its packets were counted by netfilter, by eBPF and by witnesses elsewhere in the "
                    "kernel, and " (agreement) "."
                }
                @for void in &disagreeing_runs { p.notice { "Run " (void.run) " is void: " (void.reason) "." } }
                @if !ledgers.is_empty() { table.ledger {
                    thead { tr { th { "Ledger" } th.number { "Counted runs" } } }
                    tbody {
                        @for (what, packets) in Ledger::totals(&ledgers) {
                            tr { th { (what) } td.number { (words::number(packets)) } }
                        }
                    }
                } }
            }
        }
    }
}
