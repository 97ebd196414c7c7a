//! What the proxies of a mesh did.

use std::fmt;

use super::{LABEL_WIDTH, steps::spread};
use crate::judge::{Findings, MeshFindings};

pub(super) fn proxies(f: &mut fmt::Formatter<'_>, runs: &[Findings]) -> fmt::Result {
    let Some(traffic) = MeshFindings::traffic(runs) else { return Ok(()) };
    let changes = MeshFindings::policy_changes(runs);
    if !changes.is_empty() {
        let title = "the policy reached the replicas' proxies, in ms";
        writeln!(f, "\n  {title:LABEL_WIDTH$}{:>10}{:>10}{:>10}", "median", "min", "max")?;
        for (label, updates) in &changes {
            spread(f, label, updates.iter().map(|it| it.latest_ns).collect(), "")?;
        }
        let updates = changes.iter().flat_map(|(_, updates)| updates);
        let widths = updates.map(|it| Some(it.latest_ns? - it.earliest_ns));
        spread(f, "width of those stamps", widths.collect(), "")?;
    }
    writeln!(f, "\n  {traffic}")
}
