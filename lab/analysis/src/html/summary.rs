//! What was tried, the verdict, and the few figures that matter most.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{Record, words};
use crate::{
    Cell,
    judge::{Decision, Unit, Verdict},
    lanes::Race,
};

const GAP: &str = "longest gap in which a node still used a closed pod";
const MARGIN: &str = "shortest margin by which a node dropped a pod before it closed";

pub(super) fn section(record: &Record) -> Markup {
    let (verdict, cell) = (&record.verdict, record.head.as_ref().map(|it| &it.cell));
    let dataplane = record.head.as_ref().and_then(|it| it.environment.get("dataplane"));
    html! {
        header {
            h1 { (verdict.name) }
            @if let Some(cell) = cell {
                @if !cell.about.is_empty() { p { (cell.about) } }
                ul.settings.quiet { @for setting in settings(cell, dataplane) { li { (setting) } } }
            }
        }
        section class={ "verdict " (verdict.decision) } {
            h2.sentence {
                (verdict.describe_requests()) ". "
                (words::decision(verdict.decision, headline(verdict.decision)))
                @if let Some(agreement) = verdict.describe_ledger_agreement() { "; " (agreement) }
            }
            (reason(verdict, &record.prediction))
            @if cell.is_none() && !verdict.record.is_empty() {
                p.notice {
                    "This is a record of the reference lab, judged by that lab's rules. Its times come "
                    "from polls, and it does not say which pod a request went to, so most failures "
                    "have no cause."
                }
            }
            @if let Some(notice) = verdict.unread_rules() { p.notice.sentence { (notice) "." } }
            @if let Some(recorded) = &verdict.recorded_differs {
                p.notice { "The record's own verdict differs: " (recorded) }
            }
            @if let Some(incomplete) = verdict.incomplete.as_ref().filter(|it| **it != verdict.why) {
                p.notice.sentence { (incomplete) "." }
            }
            @if let Some(first) = verdict.void_runs.first().filter(|_| verdict.counted > 0) {
                p.notice {
                    "Left out for lack of evidence: " (verdict.describe_void_runs().unwrap_or_default())
                    ". Run " (first.run) ": " (first.reason) "."
                }
            }
            @if verdict.counted > 0 { ul.figures { (figures(record)) } }
        }
    }
}

/// `dataplane` is what was found in an existing cluster.
fn settings(cell: &Cell, dataplane: Option<&String>) -> Vec<String> {
    let Cell { cluster, mesh, server, clients, trigger, .. } = cell;
    let mut settings = vec![
        words::count(usize::from(cluster.workers) + 1, "node"),
        match mesh {
            Some(mesh) => format!("Istio: {}", mesh.mode),
            None => dataplane.cloned().unwrap_or(format!("kube-proxy: {}", cluster.mode)),
        },
        words::count(server.replicas.into(), "replica"),
        format!("preStop: {}", server.pre_stop),
        format!("each node sends a request every {}", clients.every),
    ];
    settings.extend(trigger.hold.map(|hold| format!("the fault lasts {hold}")));
    settings
}

fn headline(decision: Decision) -> &'static str {
    match decision {
        Decision::Holds => "The prediction holds",
        Decision::Fails => "The prediction fails",
        Decision::Extend => "Undecided: it takes more or longer runs",
        Decision::Void => "No verdict: no run has enough evidence",
        Decision::Measured => "Measured, with no prediction to check",
        Decision::Calibration => "A calibration for other experiments",
        Decision::Skipped => "Skipped: this host cannot run it",
    }
}

fn reason(verdict: &Verdict, prediction: &str) -> Markup {
    html! {
        @match verdict.decision {
            Decision::Holds => p { b { "Predicted, and true of every counted run: " } (verdict.why) "." },
            Decision::Fails | Decision::Extend => {
                p { b { "Predicted: " } (prediction) "." }
                p { b { "Result: " } (verdict.why) "." }
            }
            Decision::Measured => {}
            Decision::Void | Decision::Calibration | Decision::Skipped => p.sentence { (verdict.why) "." },
        }
    }
}

fn figures(record: &Record) -> Markup {
    let Record { verdict, explanation, runs, .. } = record;
    let figure = |big: String, small: String| html! { li { b { (big) } span.quiet { (small) } } };
    let masked: usize = explanation.masked.iter().map(|it| it.requests).sum();
    let counted = runs.iter().filter(|run| record.standing(run.number).findings.is_some());
    let race = counted.filter_map(|run| run.worst_race).max();
    let value = |it| words::value(it, verdict.unit);
    let median = verdict.median.zip(verdict.median_interval);
    let repeats = verdict.counted == 1 && verdict.median == Some(explanation.failures as f64);
    html! {
        @if explanation.requests > 0 {
            (figure(
                words::number(explanation.failures),
                format!("of {} failed", words::count(explanation.requests, "request")),
            ))
        }
        @if masked > 0 { (figure(words::number(masked), "more were served only on a retry".into())) }
        @match race {
            Some(Race::Margin(Reverse(length))) => (figure(words::time(length), MARGIN.into())),
            Some(Race::Gap(length)) => (figure(words::time(length), GAP.into())),
            Some(Race::OpenGap(length)) => (figure(format!("over {}", words::time(length)), GAP.into())),
            None => {}
        }
        @if let Some((median, [least, most])) = median.filter(|(it, _)| *it != 0.0 && !repeats) {
            @let interval = if verdict.counted < 6 { "range" } else { "95% interval" };
            @let spread = format!("median; {interval} {} to {}", value(least), value(most));
            @match verdict.unit {
                Unit::Seconds => (figure(value(median) + " s", format!("until the predicted change ({spread})"))),
                unit => (figure(value(median), format!("{unit} in a run ({spread})"))),
            }
        }
        @match verdict.failed {
            0 => (figure(words::count(verdict.counted, "run"), "counted".into())),
            failed => (figure(
                format!("{failed} of {}", verdict.counted),
                "runs contradict the prediction".into(),
            )),
        }
    }
}
