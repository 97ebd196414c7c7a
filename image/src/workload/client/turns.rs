//! The round-robin over a client's kept connections.

use std::sync::atomic::{AtomicUsize, Ordering};

use lab_model::ClientSettings;

/// One slot for each kept connection.
pub(super) struct Turns<T> {
    slots: Vec<T>,
    new_connection_share: f64,
    request_count: AtomicUsize,
}

impl<T: Default> Turns<T> {
    pub(super) fn new(connections: u16, settings: &ClientSettings) -> Self {
        Self {
            slots: (0..connections).map(|_| T::default()).collect(),
            new_connection_share: settings.new_connection_share,
            request_count: AtomicUsize::new(0),
        }
    }

    /// The next request's slot, or `None` if that request uses a connection of its own.
    pub(super) fn take(&self) -> Option<&T> {
        let index = self.request_count.fetch_add(1, Ordering::Relaxed);
        let count_new = |requests: usize| (requests as f64 * self.new_connection_share) as usize;
        if count_new(index + 1) > count_new(index) {
            return None;
        }
        self.slots.get((index - count_new(index)).checked_rem(self.slots.len())?)
    }
}
