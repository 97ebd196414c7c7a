//! The timeline's frame, which the script fills.

use maud::{Markup, html};

use super::{Record, chart, run::Run, words};

const BUTTONS: [(&str, &str, &str); 6] = [
    ("out", "−", "Zoom out"),
    ("in", "+", "Zoom in"),
    ("focus", "The action", "Show where most happens"),
    ("whole", "Whole run", "Show the whole run"),
    ("previous", "‹ Event", "Previous event or failure"),
    ("next", "Event ›", "Next event or failure"),
];

pub(super) fn section(record: &Record) -> Markup {
    let runs = &record.runs;
    // The run that the verdict rests on, or that the text above tells of, or the closest call.
    let told = record.explanation.causes.first().map(|it| it.example.id.run);
    let interest = |run: &&Run| {
        let findings = record.standing(run.number).findings;
        findings.map(|it| (it.contradiction.is_some(), told == Some(it.run), run.worst_race))
    };
    let Some(first) = runs.iter().rev().max_by_key(interest) else { return html! {} };
    html! {
        section.timeline {
            .controls {
                h2 { "What happened" }
                select aria-label="Run" autocomplete="off" {
                    @for run in runs {
                        option value=(run.number) selected[run.number == first.number] {
                            "Run " (run.number) ": " (words::number(run.failures)) " failed"
                            @let standing = record.standing(run.number);
                            @if standing.findings.is_none() { " (" (standing.word) ")" }
                        }
                    }
                }
                span.in-view.quiet {}
                @for (command, label, meaning) in BUTTONS {
                    button data-command=(command) title=(meaning) aria-label=(meaning) { (label) }
                }
            }
            noscript { p.notice { "Only this timeline needs JavaScript." } }
            .notes hidden {}
            ul.legend.quiet {}
            .chart tabindex="0" role="application" aria-label="Timeline. N and P step through its events." {}
            .readout.notice role="status" {
                p { "Point at anything to read about it. Double-click it to zoom to it." }
                p.quiet {
                    "After a click on the chart, the wheel or " kbd { "+" } " " kbd { "−" }
                    " zoom, dragging or " kbd { "←" } " " kbd { "→" } " move, "
                    kbd { "n" } " " kbd { "p" } " step through events, and " kbd { "Enter" } " zooms to one."
                }
            }
            script type="text/plain" { (chart::packed(record)) }
        }
    }
}
