//! The table with which a report of several records begins.

use maud::{Markup, html};

use super::{Record, words};
use crate::judge::Decision;

pub(super) fn section<'a>(title: &str, rows: impl Iterator<Item = &'a Markup>) -> Markup {
    html! {
        article.overview {
            header {
                h1 { (title) }
                p { "Each did something to a Kubernetes service under load, and checked a prediction." }
            }
            section {
                .scrolls tabindex="0" { table {
                    thead { tr {
                        th { "Experiment" }
                        th.number { "Failed" }
                        th.number { "Requests" }
                        th { "Prediction" }
                        th.number { "Runs" }
                        th.wide { "Leading cause" }
                    } }
                    tbody { @for row in rows { (row) } }
                } }
            }
        }
    }
}

pub(super) fn row(Record { verdict, explanation, .. }: &Record, id: &str) -> Markup {
    let counted = |count| if verdict.counted > 0 { words::number(count) } else { "–".into() };
    let word = match verdict.decision {
        Decision::Extend => "undecided".into(),
        other => other.to_string(),
    };
    html! {
        tr {
            th { a href={ "#" (id) } title=(verdict.record) { (verdict.name) } }
            td.number { (counted(explanation.failures)) }
            td.number { (counted(explanation.requests)) }
            td { (words::decision(verdict.decision, &word)) }
            td.number {
                (verdict.counted)
                @if verdict.voided > 0 { " + " (verdict.voided) " void" }
            }
            td.sentence { @if let Some(group) = explanation.causes.first() { (group.cause) } }
        }
    }
}
