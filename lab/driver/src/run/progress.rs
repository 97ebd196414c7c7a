//! How far one client has got.

use std::collections::BTreeMap;

use lab_model::{
    Instant,
    event::{Outcome, Request},
};

/// Its requests end out of order.
#[derive(Default)]
pub(super) struct Progress {
    next: u64,
    /// The beginnings of those that have ended before request `next`.
    ahead: BTreeMap<u64, Instant>,
    /// All that began up to here have ended.
    pub(super) settled: Instant,
    pub(super) last_success: Instant,
    /// The ports of the connections that it keeps, each with the last request that it served.
    kept: BTreeMap<u16, u64>,
}

impl Progress {
    /// A kept connection counts as given up after `turn` requests that went another way.
    pub(super) fn add(&mut self, began: Instant, request: &Request, turn: u64) {
        self.ahead.insert(request.id, began);
        while let Some(began) = self.ahead.remove(&self.next) {
            (self.next, self.settled) = (self.next + 1, began);
        }
        if request.outcome == Outcome::Ok {
            self.last_success = self.last_success.max(began);
            self.kept.extend(request.shared.and(request.port).map(|port| (port, request.id)));
        }
        self.kept.retain(|_, last| *last + turn > request.id);
    }

    pub(super) fn kept_ports(&self) -> impl Iterator<Item = u16> {
        self.kept.keys().copied()
    }
}
