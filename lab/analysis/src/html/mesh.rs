//! What the proxies of a mesh did.

use maud::{Markup, html};

use super::{
    Record,
    waterfall::{Row, waterfall},
};
use crate::judge::MeshFindings;

pub(super) fn section(Record { verdict, .. }: &Record) -> Markup {
    let changes = MeshFindings::policy_changes(&verdict.runs).into_iter();
    let rows: Vec<_> = changes
        .map(|(label, updates)| Row::new(label, updates.iter().map(|it| it.latest_ns).collect()))
        .collect();
    html! {
        @if let Some(traffic) = MeshFindings::traffic(&verdict.runs) {
            section {
                h2 { "What the mesh did" }
                p.sentence { (traffic) "." }
                @if !rows.is_empty() { (waterfall("A proxy took up the policy", &rows, verdict.counted)) }
            }
        }
    }
}
