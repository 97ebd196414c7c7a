//! Calls over gRPC channels.
//!
//! tonic's own channel has no connection backoff, and hides the local port.

use std::{iter, sync::Mutex, time::Duration};

use hyper::{Request, Uri};
use lab_model::{Instant, Stack, event::Outcome};
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, body::Body};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::service_fn;

use super::{
    answer::{Answer, Failure},
    callee::Callee,
    connect::AttemptLog,
    http2::{Connection, State, call_with_one_retry},
    turns::Turns,
};
use crate::workload::jitter::jittered;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(120);
const BACKOFF_GROWTH: f64 = 1.6;
const BACKOFF_JITTER: f64 = 0.2;

/// Idle until a call needs a connection, and again when that connection has ended.
type Channel = Mutex<Option<Attempts>>;

/// Channels, used in turn. With none, each call gets a channel of its own.
pub(super) struct Channels {
    callee: Callee,
    kept: Turns<Channel>,
}

/// Connects, with backoff between them, until one succeeds.
struct Attempts {
    latest: watch::Receiver<Connection>,
    _retrying: AbortOnDropHandle<()>,
}

impl Channels {
    pub(super) fn new(callee: Callee, count: u16) -> Self {
        Self { kept: Turns::new(count, &callee.settings), callee }
    }

    pub(super) async fn call(&self, attempts: &mut AttemptLog) -> Result<Answer, Failure> {
        let own = Channel::default();
        let channel = self.kept.take().unwrap_or(&own);
        call_with_one_retry(attempts, || self.pick(channel), |it| self.check(it)).await
    }

    /// The latest connect. A call waits while that is under way, and fails with it if it has failed.
    fn pick(&self, channel: &Channel) -> Connection {
        let mut attempts = channel.lock().expect("no holder panics");
        attempts.take_if(|it| it.latest.borrow().state() == State::Closed);
        attempts.get_or_insert_with(|| Attempts::begin(self.callee.clone())).latest.borrow().clone()
    }

    async fn check(&self, connection: Connection) -> Result<Answer, Failure> {
        let callee = &self.callee;
        let transport = service_fn(move |mut request: Request<Body>| {
            request.headers_mut().extend(callee.headers().clone());
            connection.clone().send(request)
        });
        let origin = Uri::builder().scheme("http").authority(callee.authority().clone());
        let origin = origin.path_and_query("/").build().expect("its parts are valid");
        let mut client = HealthClient::with_origin(transport, origin);
        let question = HealthCheckRequest { service: callee.settings.health_service.clone() };
        let response = client.check(question).await.map_err(|status| match status.code() {
            Code::DeadlineExceeded => Outcome::Timeout.into(),
            Code::PermissionDenied => Outcome::Denied.into(),
            _ => Failure::of(&status),
        })?;
        let (metadata, health, _) = response.into_parts();
        let outcome = match health.status() {
            ServingStatus::Serving => Outcome::Ok,
            other => Outcome::Status(other as u16),
        };
        Ok(Answer::new(outcome, &metadata.into_headers()))
    }
}

impl Attempts {
    fn begin(callee: Callee) -> Self {
        let (attempts, latest) = watch::channel(Connection::open(&callee, Stack::Grpc));
        let retrying = async move {
            for backoff in backoffs() {
                let attempt = attempts.borrow().clone();
                if attempt.connects().await {
                    return;
                }
                let taken = (Instant::now() - attempt.origin.began).to_wait();
                sleep(backoff.saturating_sub(taken)).await;
                attempts.send_replace(Connection::open(&callee, Stack::Grpc));
            }
        };
        Self { latest, _retrying: AbortOnDropHandle::new(tokio::spawn(retrying)) }
    }
}

/// The times from the start of each attempt to the start of the next.
fn backoffs() -> impl Iterator<Item = Duration> {
    iter::successors(Some(FIRST_BACKOFF), |last| {
        Some(jittered(last.mul_f64(BACKOFF_GROWTH).min(MAX_BACKOFF), BACKOFF_JITTER))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_begins_at_one_second_and_grows_to_its_cap() {
        let waits: Vec<f64> = backoffs().take(100).map(|it| it.as_secs_f64()).collect();
        assert_eq!(waits[0], 1.0);
        for pair in waits.windows(2) {
            let jitter = pair[1] / (pair[0] * 1.6).min(120.0);
            assert!((0.799..=1.201).contains(&jitter), "{pair:?}");
        }
    }
}
