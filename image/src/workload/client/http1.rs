//! Calls over HTTP/1.1.

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Request, Uri,
    client::conn::http1::{SendRequest, handshake},
    header::{CONNECTION, HOST, HeaderValue},
};
use hyper_util::rt::TokioIo;
use lab_model::Instant;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{
    answer::{Answer, Failure},
    callee::Callee,
    connect::{AttemptLog, Reliance, connect},
    turns::Turns,
};

/// Kept connections, used in turn. A request with no free place gets a connection of its own.
pub(super) struct Pool {
    callee: Callee,
    /// A place is locked while it is busy.
    kept: Turns<Mutex<Option<Connection>>>,
}

/// Dropping this closes it.
struct Connection {
    origin: Reliance,
    last_used: Instant,
    sender: SendRequest<Full<Bytes>>,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

impl Pool {
    pub(super) fn new(callee: Callee) -> Self {
        Self { kept: Turns::new(callee.settings.connections, &callee.settings), callee }
    }

    pub(super) async fn call(&self, attempts: &mut AttemptLog) -> Result<Answer, Failure> {
        let Some(mut place) = self.kept.take().and_then(|it| it.try_lock().ok()) else {
            return self.exchange(&mut self.open(attempts).await?, "close").await;
        };
        let limit = self.callee.settings.idle_timeout;
        let is_fresh = |it: &Connection| {
            limit.is_none_or(|limit| Instant::now() - it.last_used < limit.span())
        };
        // Out of its place, a connection closes if its request fails or is given up.
        if let Some(mut kept) = place.take().filter(is_fresh) {
            attempts.begin_attempt(kept.origin);
            match self.exchange(&mut kept, "keep-alive").await {
                // It had closed before the request could leave.
                Err(failure) if failure.unprocessed => {}
                ended => return ended.inspect(|_| *place = Some(kept)),
            }
        }
        let mut new = self.open(attempts).await?;
        self.exchange(&mut new, "keep-alive").await.inspect(|_| *place = Some(new))
    }

    async fn open(&self, attempts: &mut AttemptLog) -> Result<Connection, Failure> {
        let (origin, established) = connect(&self.callee);
        attempts.begin_attempt(origin);
        let (sender, driver) = handshake(TokioIo::new(established.await?)).await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
        Ok(Connection { origin, last_used: origin.began, sender, _driver })
    }

    async fn exchange(
        &self,
        connection: &mut Connection,
        persistence: &'static str,
    ) -> Result<Answer, Failure> {
        // If it has closed, the send says so, and hands the request back.
        let _ = connection.sender.ready().await;
        let sent = connection.sender.try_send_request(self.request(persistence)).await;
        let response = sent.map_err(|it| Failure {
            unprocessed: it.message().is_some(),
            ..Failure::of(it.error())
        })?;
        let answer = Answer::read(response, &self.callee.settings).await;
        connection.last_used = Instant::now();
        answer
    }

    fn request(&self, persistence: &'static str) -> Request<Full<Bytes>> {
        let mut request = self.callee.request();
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let host = HeaderValue::from_str(self.callee.authority().as_str());
        let headers = request.headers_mut();
        headers.insert(HOST, host.expect("an authority is a valid header"));
        headers.entry(CONNECTION).or_insert(HeaderValue::from_static(persistence));
        request
    }
}
