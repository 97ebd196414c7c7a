//! Traffic that lasts as long as a test needs it, whatever the machine's speed.

use std::{sync::Arc, thread::Scope};

/// Its threads stop when it is dropped, so also when the test panics.
pub(crate) struct Repeater<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    alive: Arc<()>,
}

impl<'scope, 'env> Repeater<'scope, 'env> {
    pub(crate) fn new(scope: &'scope Scope<'scope, 'env>) -> Self {
        Self { scope, alive: Arc::new(()) }
    }

    /// Repeats a step while it gives true, on a thread in the caller's network namespace.
    pub(crate) fn repeat(&self, mut step: impl FnMut() -> bool + Send + 'scope) {
        let alive = Arc::downgrade(&self.alive);
        self.scope.spawn(move || while alive.strong_count() > 0 && step() {});
    }
}
