//! Why requests failed or were masked, and what to do about each cause.

use std::{collections::BTreeMap, fmt::Display};

use lab_model::Source;
use lab_model::clock::GiveOrTake;
use maud::{Markup, html};

use super::{Record, words};
use crate::explain::{Group, Story};

pub(super) fn section(Record { explanation, .. }: &Record) -> Markup {
    html! {
        @if !explanation.causes.is_empty() {
            section { h2 { "Why requests failed" } (groups(&explanation.causes, "failed")) }
        }
        @if let Some(remedy) = &explanation.failed_hook {
            section { h2 { "The preStop hook failed" } p { (remedy) } }
        }
        @if !explanation.masked.is_empty() {
            section {
                h2 { "Why requests were served only on a retry" }
                (groups(&explanation.masked, "masked"))
            }
        }
    }
}

fn groups(groups: &[Group], kind: &str) -> Markup {
    let total: usize = groups.iter().map(|it| it.requests).sum();
    html! {
        @for group in groups {
            @let example = &group.example;
            div class={ "cause " (kind) } {
                div {
                    span.count { (words::number(group.requests)) }
                    .share style={ "--to:" (group.requests * 100 / total.max(1)) "%" } {}
                }
                div {
                    h3.sentence { (group.cause) }
                    p { b { "What to do: " } (group.remedy) }
                    p.quiet {
                        @if kind == "failed" { "Ended as: " (shares(&group.outcomes)) "." }
                        @else { "The slowest took " (words::time(group.slowest_ns)) "." }
                    }
                }
                div {
                    p.quiet {
                        "One of them, in run " (example.id.run) ", timed from the trigger. "
                        button.link data-run=(example.id.run) data-request=(example.id) {
                            "Show it"
                        }
                    }
                    (proof(example))
                }
            }
        }
    }
}

fn proof(story: &Story) -> Markup {
    html! {
        dl.facts.proof {
            @for fact in story.facts.iter().filter(|it| it.proves || it.source == Source::Client) {
                @let time = fact.earliest_ns + fact.clock_error_ns;
                dt.number { @if time.0 > 0 { "+" } (words::time(time)) (GiveOrTake(fact.clock_error_ns)) }
                dd { (fact.what) }
            }
        }
    }
}

fn shares(counts: &BTreeMap<impl Display, usize>) -> String {
    let each = counts.iter().map(|(name, &count)| format!("{name} ({})", words::number(count)));
    each.collect::<Vec<_>>().join(", ")
}
