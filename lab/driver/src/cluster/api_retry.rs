//! Retries of the requests that the API server refuses with status 429 or 503.

use std::{cell::Cell, time::Duration};

use futures::future::BoxFuture;
use hyper::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use kube::client::{Body, retry::RetryPolicy};
use lab_model::Instant;
use tower::{BoxError, retry::Policy};

const MIN_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(4);
const MAX_RETRIES: u32 = 8;

#[derive(Clone, Copy, Default)]
struct EffectStart {
    /// The start of the last attempt that came after nothing but status 429.
    earliest: Instant,
    is_final: bool,
}

tokio::task_local! {
    static EFFECT_START: Cell<EffectStart>;
}

/// Also returns an instant before which none of the sequential requests of `calls` took effect.
/// Status 429 proves that an attempt had no effect. Status 503 may come from a proxy, and does not.
pub(crate) async fn track_effect_start<T>(calls: impl Future<Output = T>) -> (T, Instant) {
    let tracked = async { (calls.await, EFFECT_START.with(Cell::get).earliest) };
    EFFECT_START.scope(Cell::default(), tracked).await
}

fn update_effect_start(update: impl FnOnce(EffectStart) -> EffectStart) {
    _ = EFFECT_START.try_with(|start| {
        if !start.get().is_final {
            start.set(update(start.get()));
        }
    });
}

/// kube's policy, except where a second attempt is not safe or is the caller's to make.
#[derive(Clone)]
pub(super) struct ApiRetryPolicy(RetryPolicy);

impl ApiRetryPolicy {
    pub(super) fn new() -> Self {
        let policy = RetryPolicy::new(MIN_BACKOFF, MAX_BACKOFF, MAX_RETRIES, true);
        Self(policy.expect("MIN_BACKOFF is below MAX_BACKOFF"))
    }
}

fn is_final_response<B>(request: &Request<Body>, response: &Response<B>) -> bool {
    match response.status() {
        // A disruption budget refuses with a JSON `Status`, and the rate limiter with plain text.
        StatusCode::TOO_MANY_REQUESTS => {
            let content_type = response.headers().get(CONTENT_TYPE);
            request.uri().path().ends_with("/eviction")
                && content_type
                    .is_some_and(|value| value.as_bytes().starts_with(b"application/json"))
        }
        // The API server may still complete a write that has timed out.
        StatusCode::GATEWAY_TIMEOUT => request.method() != Method::GET,
        _ => false,
    }
}

impl<B> Policy<Request<Body>, Response<B>, BoxError> for ApiRetryPolicy {
    type Future = BoxFuture<'static, ()>;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        result: &mut Result<Response<B>, BoxError>,
    ) -> Option<Self::Future> {
        let response = result.as_ref().ok();
        if response.map(Response::status) != Some(StatusCode::TOO_MANY_REQUESTS) {
            update_effect_start(|start| EffectStart { is_final: true, ..start });
        }
        if is_final_response(request, response?) {
            return None;
        }
        let backoff = self.0.retry(request, result)?;
        Some(Box::pin(async {
            backoff.await;
            update_effect_start(|start| EffectStart { earliest: Instant::now(), ..start });
        }))
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Policy::<_, Response<B>, _>::clone_request(&mut self.0, request)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use k8s_openapi::api::core::v1::Pod;
    use kube::{Api, config::Kubeconfig};
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::*;

    const JSON: &str = "application/json";
    const TEXT: &str = "text/plain";

    /// A client of a loopback server that sends `refusals` and then status 200, and the arrival
    /// time of each request.
    async fn start_server(
        refusals: &'static [(u16, &str)],
    ) -> (Api<Pod>, Arc<Mutex<Vec<Instant>>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let arrivals = Arc::<Mutex<Vec<Instant>>>::default();
        let log = arrivals.clone();
        let service = hyper::service::service_fn(move |_| {
            let mut log = log.lock().unwrap();
            let (code, content_type) = refusals.get(log.len()).copied().unwrap_or((200, JSON));
            log.push(Instant::now());
            let body = json!({ "kind": "Status", "code": code }).to_string();
            let response = Response::builder().status(code).header(CONTENT_TYPE, content_type);
            std::future::ready(response.body(body))
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = hyper_util::rt::TokioIo::new(stream);
                let builder = hyper::server::conn::http1::Builder::new();
                tokio::spawn(builder.serve_connection(stream, service.clone()));
            }
        });
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "clusters": [{ "name": "test", "cluster": { "server": server } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test" } }],
        }))
        .unwrap();
        let client = crate::cluster::api::build(kubeconfig, Some("test"), None).await.unwrap();
        (Api::namespaced(client, "test"), arrivals)
    }

    #[tokio::test]
    async fn retried_call_starts_after_each_429_and_before_a_503() {
        let (pods, arrivals) = start_server(&[(429, TEXT), (503, JSON), (429, TEXT)]).await;
        let (result, start) = track_effect_start(pods.delete("pod", &Default::default())).await;
        result.unwrap();
        let arrivals = arrivals.lock().unwrap();
        assert_eq!(arrivals.len(), 4);
        assert!((arrivals[0]..=arrivals[1]).contains(&start));
    }

    #[tokio::test]
    async fn eviction_is_retried_unless_a_disruption_budget_refuses_it() {
        let (pods, arrivals) = start_server(&[(429, TEXT), (429, JSON)]).await;
        let result = pods.evict("pod", &Default::default()).await;
        assert!(matches!(result, Err(kube::Error::Api(status)) if status.code == 429));
        assert_eq!(arrivals.lock().unwrap().len(), 2);
    }

    #[tokio::test]
    async fn write_that_timed_out_is_not_retried() {
        let (pods, _) = start_server(&[(504, JSON)]).await;
        pods.delete("pod", &Default::default()).await.unwrap_err();
    }
}
