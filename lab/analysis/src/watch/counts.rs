//! The kinds of event that a watch counts.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use lab_model::event::PodEvent;
use serde::Serialize;

pub(super) const ACCEPTED: &str = "accepted";
pub(super) const RETRANSMITTED: &str = "retransmitted";

/// How often each thing happened. What never did is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Counts(BTreeMap<Cow<'static, str>, u64>);

impl Counts {
    /// The name that `event` is counted under, if it is of a kind that is counted.
    pub(super) fn get_name(event: &PodEvent) -> Option<Cow<'static, str>> {
        Some(match event {
            PodEvent::Connected(_) => "connected".into(),
            PodEvent::Accepted(_) => ACCEPTED.into(),
            PodEvent::ConnectFailed { .. } => "connect_failed".into(),
            PodEvent::ResetSent(_) => "reset_sent".into(),
            PodEvent::ResetReceived(_) => "reset_received".into(),
            PodEvent::Retransmitted { .. } | PodEvent::SynAckRetransmitted(_) => {
                RETRANSMITTED.into()
            }
            // Healthy connections close with a FIN still in their queue.
            PodEvent::Dropped { reason, .. } if reason == "queue_purge" => return None,
            PodEvent::Dropped { reason, .. } => format!("dropped:{reason}").into(),
            _ => return None,
        })
    }

    pub(super) fn count_event(&mut self, name: Cow<'static, str>, event: &PodEvent) {
        self.increase(name, count_retransmitted_segments(event).max(1));
        if let PodEvent::SynAckRetransmitted(_) = event {
            self.increase("synack_retransmitted".into(), 1);
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, count)| self.increase(name, count));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn increase(&mut self, name: Cow<'static, str>, amount: u64) {
        let count = self.0.entry(name).or_default();
        *count = count.saturating_add(amount);
    }
}

/// As `TcpRetransSegs` counts them.
pub(super) fn count_retransmitted_segments(event: &PodEvent) -> u64 {
    match event {
        PodEvent::Retransmitted { segments, .. } => (*segments).into(),
        PodEvent::SynAckRetransmitted(_) => 1,
        _ => 0,
    }
}

impl FromIterator<(&'static str, u64)> for Counts {
    fn from_iter<T: IntoIterator<Item = (&'static str, u64)>>(counts: T) -> Self {
        let nonzero = counts.into_iter().filter(|&(_, count)| count > 0);
        Self(nonzero.map(|(name, count)| (name.into(), count)).collect())
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|(what, count)| format!("{count} {what}"));
        f.write_str(&Vec::from_iter(each).join(", "))
    }
}
