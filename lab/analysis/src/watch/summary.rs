//! What a watch prints for a tick, or in total.

use std::{fmt, net::IpAddr};

use lab_model::{PodName, Span};
use serde::Serialize;

use super::Counts;
use crate::record::watch::{ChangeKind, TargetChange};

/// What happened in one tick, or in all.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// Its end, from the start of the watch.
    pub at_ns: Span,
    /// Whether it covers the whole watch.
    pub total: bool,
    /// In the total, whether the watch ran until its time was over or it was interrupted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete: Option<bool>,
    /// Each target and peer between which anything happened.
    pub rows: Vec<Row>,
    /// How the set of targets changed, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<TargetChange>,
    /// Events that found no room on their way out of the kernel.
    pub lost: u64,
    /// How often the kernel skipped a probe, for any namespace of the machine.
    pub skipped: u64,
}

/// What happened between one target and one peer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// What the user called the namespace.
    pub target: PodName,
    /// The other end, as the target sees it.
    pub peer: IpAddr,
    /// The pod, Service or container that has this address.
    pub peer_name: Option<String>,
    /// What happened.
    pub counts: Counts,
    /// `counts` split by the backend behind `peer`. Empty if no backend is known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub backends: Vec<BackendCounts>,
}

/// The part of a row that went to one backend.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BackendCounts {
    /// `None` for the connections whose backend is not known.
    pub backend: Option<IpAddr>,
    /// The pod that had this address at the time.
    pub backend_name: Option<String>,
    /// What happened.
    pub counts: Counts,
}

impl Summary {
    /// The changes because of which events of some target may be missing.
    pub fn list_coverage_gaps(&self) -> impl Iterator<Item = &TargetChange> {
        let changes = self.changes.iter();
        changes
            .filter(|entry| matches!(entry.change, ChangeKind::Missed | ChangeKind::LookupFailed))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.at_ns.as_millis() / 1000.0;
        let when = if self.total { "total".into() } else { format!("{seconds:.1}s") };
        let mut lines: Vec<_> = self.rows.iter().flat_map(Row::format_lines).collect();
        if self.lost > 0 {
            lines.push(format!("{} events were LOST, so these counts are too low", self.lost));
        } else if lines.is_empty() && self.total {
            lines.push("no connect, reset, drop or retransmission".into());
        }
        if self.total {
            lines.extend(self.list_coverage_gaps().map(TargetChange::to_string));
        } else {
            lines.extend(self.changes.iter().map(TargetChange::to_string));
        }
        if self.changes.last().is_some_and(|last| last.target_count == 0) {
            lines.push("every target is gone".into());
        }
        if self.complete == Some(false) {
            lines.push("the watch is INCOMPLETE, so these counts end early".into());
        }
        if self.total && self.skipped > 0 {
            lines.push(format!(
                "the kernel skipped a probe {} times, perhaps for these targets",
                self.skipped
            ));
        }
        f.write_str(
            &Vec::from_iter(lines.iter().map(|line| format!("{when:>7}  {line}"))).join("\n"),
        )
    }
}

impl Row {
    fn format_lines(&self) -> Vec<String> {
        let format_name = |name: &Option<String>| {
            name.as_ref().map(|name| format!(" {name}")).unwrap_or_default()
        };
        let prefix = format!("{}  {:15}{}", self.target, self.peer, format_name(&self.peer_name));
        if self.backends.is_empty() {
            return vec![format!("{prefix}  {}", self.counts)];
        }
        let lines = self.backends.iter().map(|BackendCounts { backend, backend_name, counts }| {
            let address = backend.map_or("no known backend".into(), |address| address.to_string());
            format!("{prefix} -> {address}{}  {counts}", format_name(backend_name))
        });
        lines.collect()
    }
}

impl fmt::Display for TargetChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let description = match self.change {
            ChangeKind::Added => "is now watched",
            ChangeKind::Gone => "is gone: its network namespace was deleted",
            ChangeKind::Unselected => "no longer matches the selector, and is no longer watched",
            ChangeKind::Missed => "ran but could not be attached, so its events are missing",
            ChangeKind::LookupFailed => "could not be looked up, so their events may be missing",
        };
        write!(f, "{} {description}", self.target)
    }
}
