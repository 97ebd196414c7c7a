//! The HTTP server's answers.

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{CONNECTION, HeaderValue, RETRY_AFTER},
};
use lab_model::Period;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{condition::Condition, dependency::Redis, hold};
use crate::workload::{LIVENESS_PATH, READINESS_PATH, SIGNATURE_HEADER, STARTUP_PATH, WORK_PATH};

type Answer = Response<Full<Bytes>>;

/// What the HTTP server's tasks share.
pub(super) struct Replica {
    pub(super) signature: HeaderValue,
    pub(super) lame_duck: bool,
    pub(super) work_time: Period,
    pub(super) idle_timeout: Period,
    pub(super) condition: Mutex<Condition>,
    pub(super) redis: Option<Arc<Redis>>,
    /// The requests that the drain waits for.
    pub(super) open_requests: TaskTracker,
    /// Tells them to give up.
    pub(super) give_up: CancellationToken,
}

impl Replica {
    pub(super) fn condition(&self) -> MutexGuard<'_, Condition> {
        self.condition.lock().expect("no holder panics")
    }

    pub(super) async fn dependency_answers(&self) -> bool {
        match &self.redis {
            Some(redis) => redis.answers().await,
            None => true,
        }
    }

    pub(super) async fn answer_client(self: Arc<Self>, request: Request<Incoming>) -> Answer {
        let mut answer = match request.uri().path() {
            WORK_PATH if self.work().await => {
                Response::new(Bytes::copy_from_slice(self.signature.as_bytes()).into())
            }
            WORK_PATH => unavailable(),
            _ => empty(StatusCode::NOT_FOUND),
        };
        answer.headers_mut().insert(SIGNATURE_HEADER, self.signature.clone());
        if self.lame_duck && !self.condition().is_ready() {
            answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        answer
    }

    pub(super) async fn answer_kubelet(self: Arc<Self>, request: Request<Incoming>) -> Answer {
        let passes = match request.uri().path() {
            // Start-up is over once the ports are served.
            STARTUP_PATH => true,
            READINESS_PATH => self.condition().is_ready(),
            LIVENESS_PATH => self.condition().is_alive(),
            _ => return empty(StatusCode::NOT_FOUND),
        };
        if passes { empty(StatusCode::OK) } else { unavailable() }
    }

    /// Whether the work got done.
    async fn work(&self) -> bool {
        if !self.condition().takes_work() {
            return false;
        }
        let _open = self.open_requests.token();
        let work = async {
            hold(self.work_time).await;
            self.dependency_answers().await
        };
        self.give_up.run_until_cancelled(work).await.unwrap_or(false)
    }
}

fn empty(status: StatusCode) -> Answer {
    let mut answer = Answer::default();
    *answer.status_mut() = status;
    answer
}

fn unavailable() -> Answer {
    let mut answer = empty(StatusCode::SERVICE_UNAVAILABLE);
    answer.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
    answer
}
