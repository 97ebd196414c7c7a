//! The rows, one a file.

mod arming;
mod client;
mod commits;
mod deletion;
mod events;
mod judge;
mod kept;
mod live;
mod memory;
mod offline;
mod overhead;
mod ready;
mod sidecar;
mod skew;

use anyhow::Result;

use crate::Bench;

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// What xtask supplies first: `fortio`, `istio`, or a program of its table of packages.
    pub(crate) needs: &'static [&'static str],
    pub(crate) measure: fn(&mut Bench) -> Result<()>,
}

pub(crate) const ROWS: &[Row] = &[
    // On clusters.
    ready::ROW,
    kept::ROW,
    deletion::ROW,
    sidecar::ROW,
    memory::ROW,
    // On records.
    judge::ROW,
    offline::ROW,
    // In namespaces, as root.
    commits::ROW,
    overhead::ROW,
    skew::ROW,
    arming::ROW,
    events::ROW,
    client::ROW,
    live::ROW,
];

pub(crate) fn help() -> String {
    let lines = ROWS.iter().map(|row| format!("\n  {:12} {}", row.name, row.about));
    format!(
        "Rows:{}\n\nExits 1 if a target is missed, and 4 if a row breaks.",
        String::from_iter(lines)
    )
}
