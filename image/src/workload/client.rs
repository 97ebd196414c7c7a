//! The open-loop client: one request in each interval, answered or not.

mod alarm;
mod answer;
mod callee;
mod connect;
mod grpc;
mod h2c;
mod http1;
mod http2;
mod router;
mod tcp;
mod transport;
mod turns;

use std::{io, net::SocketAddr, pin::pin, time::Duration};

use bytes::{BufMut, BytesMut};
use futures::{StreamExt, stream::BoxStream};
use lab_model::{
    ClientSettings, Instant, PodName, RequestContent, Source, Stack, Stamp,
    act::Instruction,
    event::{Attempt, Body, Event, Outcome, Request},
    protocol::{CLIENT_SOCKET, CONTROL_SOCKET},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use self::{
    alarm::Alarm,
    callee::Callee,
    connect::AttemptLog,
    router::{Router, Upstream},
};
use super::control;

/// With this much unread, the agent counts as gone.
const MAX_UNSENT_BYTES: usize = 64 << 20;
/// Lines are sent no more often than this, since a write costs as much as a request's own.
const BATCHING: Duration = Duration::from_millis(10);

/// Calls `service` whenever an agent listens. It returns only with an error.
pub async fn run(
    name: PodName,
    service: SocketAddr,
    stack: Stack,
    settings: ClientSettings,
) -> io::Result<()> {
    // An agent that has reached the first socket may count on the second.
    let (control, agents) = (control::listen(CONTROL_SOCKET)?, control::listen(CLIENT_SOCKET)?);
    Client { name, service, stack, settings }.serve(agents, control).await
}

/// The client on one node.
#[derive(Clone, Debug)]
pub struct Client {
    /// Its pod.
    pub name: PodName,
    /// What it calls.
    pub service: SocketAddr,
    /// What answers there.
    pub stack: Stack,
    /// Its schedule and connections. The agent supplies `path`, `headers` and `body`.
    pub settings: ClientSettings,
}

impl Client {
    /// Waits for an agent, and sends requests for as long as that listens. So no traffic outlives
    /// the lab.
    pub async fn serve(self, agents: UnixListener, control: UnixListener) -> io::Result<()> {
        let mut instructions = control::instructions(control);
        loop {
            let mut agent = tokio::select! {
                biased;
                accepted = agents.accept() => accepted?.0,
                // With no agent there is no schedule to pause, and no connection to replace.
                _ = instructions.next() => continue,
            };
            let Some(content) = read_content(&mut agent).await else { continue };
            let service = Callee::new(self.service, self.settings.clone().with_content(content))?;
            let router = Router::new(service, self.stack);
            // An error means that the agent has gone, like an end of file.
            let _ = self.report_to(agent, router, &mut instructions).await;
        }
    }

    /// Keeps the schedule, and writes a line for each request as it ends, until `agent` closes.
    async fn report_to(
        &self,
        agent: UnixStream,
        mut router: Router,
        instructions: &mut BoxStream<'static, Instruction>,
    ) -> io::Result<()> {
        let (mut closing, mut lines) = agent.into_split();
        let (mut open, mut id, mut due) = (JoinSet::new(), 0, Instant::now());
        let (patience, mut unsent) = (self.settings.timeout.duration(), BytesMut::new());
        let (mut alarm, mut batching) = (Alarm::new()?, pin!(sleep(Duration::ZERO)));
        loop {
            tokio::select! {
                rung = alarm.until(due) => {
                    rung?;
                    // After a stall it catches up. Each request tells how late it was.
                    while due <= Instant::now() {
                        open.spawn(request(self.name.clone(), router.pick(), patience, id, due));
                        (id, due) = (id + 1, due + self.settings.every.span());
                    }
                }
                Some(ended) = open.join_next() => {
                    serde_json::to_writer((&mut unsent).writer(), &ended?)?;
                    unsent.put_u8(b'\n');
                    if unsent.len() > MAX_UNSENT_BYTES {
                        return Err(io::ErrorKind::OutOfMemory.into());
                    }
                }
                // An agent that is busy reads nothing, and must not hold up the schedule.
                written = async {
                    batching.as_mut().await;
                    lines.write_buf(&mut unsent).await
                }, if !unsent.is_empty() => {
                    written?;
                    if unsent.is_empty() {
                        batching.set(sleep(BATCHING));
                    }
                }
                Some(instruction) = instructions.next() => match instruction {
                    Instruction::Pause(length) if length.duration().is_zero() => {}
                    Instruction::Pause(length) => due = due.max(Instant::now() + length.span()),
                    Instruction::Reconnect => router.reconnect(),
                    Instruction::Register { backend, ready, after } => {
                        router.register(Instant::now() + after.span(), backend, ready);
                    }
                    other => tracing::warn!("a client cannot obey {other:?}"),
                },
                closed = closing.read_u8() => return closed.map(drop),
            }
        }
    }
}

/// `None` if the agent has gone. A parse error is not logged, since it could quote a credential.
async fn read_content(agent: &mut UnixStream) -> Option<RequestContent> {
    let mut line = String::new();
    BufReader::new(agent).read_line(&mut line).await.ok()?;
    serde_json::from_str(&line).ok()
}

async fn request(
    client: PodName,
    upstream: Option<Upstream>,
    patience: Duration,
    id: u64,
    due: Instant,
) -> Event {
    let (began, mut attempts) = (Instant::now(), AttemptLog::default());
    let ended = match &upstream {
        Some(upstream) => timeout(patience, upstream.transport.call(&mut attempts)).await,
        None => Ok(Err(Outcome::Unreachable.into())),
    };
    let stamp = Stamp::since(began, Source::Client);
    let (outcome, answered_by) = match ended {
        Ok(Ok(answer)) => (answer.outcome, answer.signed_by),
        Ok(Err(failure)) => (failure.outcome, None),
        Err(_) => (Outcome::Timeout, None),
    };
    let port = attempts.current.and_then(|it| it.port);
    let shared = attempts.current.and_then(|it| it.shared_with(began));
    let first_attempt = attempts.first.map(|(connect, ended)| {
        Box::new(Attempt { port: connect.port, shared: connect.shared_with(began), ended })
    });
    let backend = upstream.and_then(|it| it.backend);
    let request =
        Request { client, id, due, port, shared, backend, outcome, answered_by, first_attempt };
    Event { stamp, body: Body::Request(request) }
}
