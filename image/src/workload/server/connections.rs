//! Accepts the connections of one port, serves them, and closes them gracefully.

use std::{convert::Infallible, future, io, pin::pin, time::Duration};

use hyper::{
    Request, Response, Version,
    body::{Body, Incoming},
    header::CONNECTION,
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

/// The open connections of one port. Dropping this cuts them.
pub(super) struct Connections {
    /// How long the HTTP stack keeps a connection that has no request. gRPC has no limit.
    idle_limit: Option<Duration>,
    tasks: JoinSet<()>,
    closing: CancellationToken,
}

impl Connections {
    pub(super) fn new(idle_limit: Option<Duration>) -> Self {
        Self { idle_limit, tasks: JoinSet::new(), closing: CancellationToken::new() }
    }

    /// Accepts until `stop`, and then closes the listener in the same poll.
    ///
    /// An answer with `Connection: close` ends its connection: on HTTP/2, by GOAWAY.
    pub(super) async fn accept_until<F, B>(
        &mut self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> io::Result<()>
    where
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut stop = pin!(stop);
        loop {
            let stream = tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                Some(_) = self.tasks.join_next() => continue,
                accepted = listener.accept() => accepted?.0,
            };
            stream.set_nodelay(true)?;
            let closing = self.closing.child_token();
            self.tasks.spawn(converse(stream, self.idle_limit, closing, answer.clone()));
        }
    }

    /// Lets each connection finish its open requests, and waits until all have closed.
    pub(super) async fn close(mut self) {
        self.closing.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

async fn converse<F, B>(
    stream: TcpStream,
    idle_limit: Option<Duration>,
    closing: CancellationToken,
    answer: impl Fn(Request<Incoming>) -> F + Send + 'static,
) where
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let builder = Builder::new(TokioExecutor::new());
    let builder = if idle_limit.is_some() { builder } else { builder.http2_only() };
    let open = watch::Sender::new(0);
    let service = service_fn({
        let (open, closing) = (open.clone(), closing.clone());
        move |request: Request<Incoming>| {
            let (counted, closing) = (OpenRequest::new(open.clone()), closing.clone());
            let (version, answer) = (request.version(), answer(request));
            async move {
                let mut answer = answer.await;
                if version == Version::HTTP_2 && answer.headers_mut().remove(CONNECTION).is_some() {
                    closing.cancel();
                }
                drop(counted);
                Ok::<_, Infallible>(answer)
            }
        }
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // How a connection ended is for its client to report.
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = closing.cancelled() => {}
        () = idle(&open, idle_limit) => {}
    }
    connection.as_mut().graceful_shutdown();
    // A peer that has vanished never acknowledges a GOAWAY.
    tokio::select! {
        _ = connection => {}
        () = idle(&open, idle_limit) => {}
    }
}

/// Ends once no request has been open for `limit`.
async fn idle(open: &watch::Sender<usize>, limit: Option<Duration>) {
    let Some(limit) = limit else { return future::pending().await };
    let mut open = open.subscribe();
    while timeout(limit, open.changed()).await.is_ok() || *open.borrow() > 0 {}
}

/// Counts a request as open until it is answered or abandoned.
struct OpenRequest(watch::Sender<usize>);

impl OpenRequest {
    fn new(open: watch::Sender<usize>) -> Self {
        open.send_modify(|count| *count += 1);
        Self(open)
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
