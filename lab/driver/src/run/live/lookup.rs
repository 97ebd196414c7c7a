//! A request to the API server or the engine that may take longer than a tick of a watch.

use std::time::Duration;

use futures::future::LocalBoxFuture;
use lab_model::Span;
use tokio::time::timeout;

use crate::run::RunError;

/// A slow answer delays a tick by at most this much.
const TICK_WAIT: Duration = Duration::from_secs(1);
/// An outage this short loses no events, because the agents buffer a new pod's events for longer.
pub(super) const LOOKUP_TIMEOUT: Span = Span::seconds(10);

pub(super) struct Lookup<T> {
    pending: Option<LocalBoxFuture<'static, Result<T, String>>>,
    /// Why the last request failed, unless it succeeded.
    pub(super) last_error: Option<String>,
}

impl<T> Lookup<T> {
    pub(super) fn new() -> Self {
        Self { pending: None, last_error: None }
    }

    /// Waits briefly for the request that an earlier call left pending, or else for `request`.
    pub(super) async fn wait_for_answer(
        &mut self,
        request: impl Future<Output = Result<T, RunError>> + 'static,
    ) -> Option<T> {
        let pending = self.pending.get_or_insert_with(|| {
            Box::pin(async {
                let outcome = timeout(LOOKUP_TIMEOUT.to_wait(), request).await;
                let outcome = outcome.map_err(|_| format!("no answer in {LOOKUP_TIMEOUT:.0}"))?;
                outcome.map_err(|error| error.with_causes())
            })
        });
        let answer = timeout(TICK_WAIT, pending).await.ok()?;
        (self.pending, self.last_error) = (None, answer.as_ref().err().cloned());
        answer.inspect_err(|error| tracing::debug!("a lookup failed: {error}")).ok()
    }
}
