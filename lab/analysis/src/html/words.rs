//! Numbers and decisions, as the page writes them.

use maud::{Markup, html};

use crate::judge::{Decision, Unit};
pub(super) use crate::{
    lanes::readable as time,
    number::{format_count as count, format_number as number},
};

/// A run's value, without its unit.
pub(super) fn value(value: f64, unit: Unit) -> String {
    if unit == Unit::Seconds { format!("{value:.3}") } else { value.to_string() }
}

/// A sign and the decision's name, so that colour is never the only cue.
pub(super) fn decision(decision: Decision, words: &str) -> Markup {
    let sign = match decision {
        Decision::Holds => "✓",
        Decision::Fails => "✗",
        Decision::Extend | Decision::Void => "?",
        Decision::Measured | Decision::Calibration | Decision::Skipped => "•",
    };
    html! { span class={ "decision " (decision) } { span aria-hidden="true" { (sign) " " } (words) } }
}
