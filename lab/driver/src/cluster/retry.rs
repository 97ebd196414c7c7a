//! When a fetch is tried again.

use std::time::Duration;

use backon::Retryable;

use super::FetchError;

/// The pause before each further try.
#[derive(Clone, Copy, Debug)]
pub struct Pauses(pub [Duration; 2]);

impl Default for Pauses {
    fn default() -> Self {
        Self([2, 8].map(Duration::from_secs))
    }
}

impl Pauses {
    /// Repeats `attempt` while it is interrupted. A refusal or a mismatch is final.
    pub(super) async fn retry<T, F>(self, attempt: impl FnMut() -> F) -> Result<T, FetchError>
    where
        F: Future<Output = Result<T, FetchError>>,
    {
        attempt
            .retry(self.0.into_iter())
            .sleep(tokio::time::sleep)
            .when(|error| matches!(error, FetchError::Interrupted { .. }))
            .notify(|error, pause| tracing::info!("{error}; trying again in {pause:?}"))
            .await
    }
}
