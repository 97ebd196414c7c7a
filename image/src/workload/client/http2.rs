//! One HTTP/2 connection, which calls share from the moment that its connect begins.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use h2::Reason;
use hyper::{
    Request, Response,
    body::Incoming,
    client::conn::http2::{Builder, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use lab_model::{Period, Stack, event::Outcome};
use tokio::{net::TcpStream, sync::oneshot, time::timeout};
use tokio_util::io::InspectReader;
use tonic::body::Body;

use super::{
    answer::{Answer, Failure, cause},
    callee::Callee,
    connect::{AttemptLog, Reliance, connect},
};

/// It closes once its last clone is dropped and its last stream has ended.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) origin: Reliance,
    sender: Shared<BoxFuture<'static, Result<SendRequest<Body>, Failure>>>,
    /// hyper's sender can look open for a while after a GOAWAY.
    turned_away: Arc<AtomicBool>,
}

/// What a new call would meet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Connecting,
    ConnectFailed,
    Open,
    Closed,
}

impl Connection {
    pub(super) fn open(callee: &Callee, stack: Stack) -> Self {
        let (origin, established) = connect(callee);
        let keepalive = callee.settings.keepalive.map(Period::duration);
        let sender = async move {
            let greeted = async { greet(established.await?, stack, keepalive).await };
            timeout(keepalive.unwrap_or(Duration::MAX), greeted)
                .await
                .map_err(|_| Outcome::Timeout)?
        };
        Self { origin, sender: sender.boxed().shared(), turned_away: Arc::default() }
    }

    pub(super) fn state(&self) -> State {
        match self.sender.peek() {
            None => State::Connecting,
            Some(Err(_)) => State::ConnectFailed,
            Some(Ok(it)) if it.is_closed() || self.turned_away.load(Ordering::Relaxed) => {
                State::Closed
            }
            Some(Ok(_)) => State::Open,
        }
    }

    /// Waits for the connect, and tells whether it succeeded.
    pub(super) async fn connects(&self) -> bool {
        self.sender.clone().await.is_ok()
    }

    pub(super) async fn send(self, request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        let sent = self.sender.clone().await?.try_send_request(request).await;
        sent.map_err(|failed| {
            let from_server = cause::<h2::Error>(failed.error()).filter(|it| it.is_remote());
            // A GOAWAY fails only the streams beyond the last that the server took.
            let turned_away =
                failed.message().is_some() || from_server.is_some_and(h2::Error::is_go_away);
            let refused = from_server.and_then(h2::Error::reason) == Some(Reason::REFUSED_STREAM);
            self.turned_away.fetch_or(turned_away, Ordering::Relaxed);
            Failure { unprocessed: turned_away || refused, ..Failure::of(failed.error()) }
        })
    }
}

/// For gRPC, a connect has succeeded only when the server's settings have come.
async fn greet(
    stream: TcpStream,
    stack: Stack,
    keepalive: Option<Duration>,
) -> Result<SendRequest<Body>, Failure> {
    let (heard, settings) = oneshot::channel();
    let mut heard = Some(heard);
    let stream = InspectReader::new(stream, move |bytes: &[u8]| {
        if let Some(heard) = heard.take_if(|_| !bytes.is_empty()) {
            let _ = heard.send(());
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    if let Some(period) = keepalive {
        builder.timer(TokioTimer::new()).keep_alive_while_idle(true);
        builder.keep_alive_interval(period).keep_alive_timeout(period);
    }
    let (sender, driver) = builder.handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    if stack == Stack::Grpc {
        settings.await.map_err(|_| Outcome::Reset)?;
    }
    Ok(sender)
}

/// Makes a call on the connection that `pick` gives, and once more if the server never processed it.
pub(super) async fn call_with_one_retry<F: Future<Output = Result<Answer, Failure>>>(
    attempts: &mut AttemptLog,
    pick: impl Fn() -> Connection,
    call: impl Fn(Connection) -> F,
) -> Result<Answer, Failure> {
    let mut attempt = || {
        let connection = pick();
        let in_backoff = connection.state() == State::ConnectFailed;
        attempts.begin_attempt(Reliance { in_backoff, ..connection.origin });
        call(connection)
    };
    match attempt().await {
        Err(failure) if failure.unprocessed => attempt().await,
        ended => ended,
    }
}
