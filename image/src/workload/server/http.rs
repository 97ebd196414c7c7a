//! The life of the HTTP server, from its first check to its last shutdown stage.

use std::{io, net::SocketAddr, sync::Arc};

use futures::StreamExt;
use lab_model::{Declaration, Period, PodName, ServerSettings, act::Instruction};
use tokio::{
    net::{TcpListener, UnixListener},
    time::timeout,
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    checks,
    condition::{Condition, Phase},
    connections::Connections,
    dependency::Redis,
    hold,
    routes::Replica,
    signature, stall,
};
use crate::workload::control;

const IDLE_TIMEOUT: Period = Period::seconds(6);

/// One replica of the HTTP stack.
#[derive(Debug)]
pub struct HttpServer {
    /// What it signs its answers with.
    pub name: PodName,
    /// How it behaves.
    pub settings: ServerSettings,
    /// Where Redis is. It must be given if the declaration uses Redis.
    pub redis: Option<SocketAddr>,
    /// Where clients reach it.
    pub work: TcpListener,
    /// Where kubelet reaches it.
    pub health: TcpListener,
    /// Where it takes instructions.
    pub control: UnixListener,
}

impl HttpServer {
    /// Serves until `stop`, shuts down, and tells whether every stage kept within its cap.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<bool> {
        let replica = Arc::new(self.replica()?);
        let Self { settings, work, health, control, .. } = self;
        let (declaration, caps) = (&settings.declaration, &settings.declaration.stages);
        let mut poller = checks::start(&replica, &declaration.poll);
        let _obeying = AbortOnDropHandle::new(tokio::spawn(obey(replica.clone(), control)));
        let close_health = CancellationToken::new();
        let probes = answer_probes(replica.clone(), health, close_health.clone());
        let probes = AbortOnDropHandle::new(tokio::spawn(probes));

        let held = async {
            stop.await;
            replica.condition().phase = Phase::Holding;
            hold(settings.shutdown_hold).await;
        };
        let (mut clients, answering) =
            (Connections::new(Some(replica.idle_timeout.duration())), replica.clone());
        clients.accept_until(work, held, move |it| answering.clone().answer_client(it)).await?;
        // Closing the listener, like closing Redis's connection, never waits, so it needs no cap.
        replica.condition().phase = Phase::IntakeStopped;

        let mut on_time = within(caps.drain, drain(&replica, declaration)).await.is_some();
        on_time &= within(caps.close_transports, clients.close()).await.is_some();
        on_time &= within(caps.stop_poller, poller.shutdown()).await.is_some();
        if let Some(redis) = &replica.redis {
            redis.close();
        }
        close_health.cancel();
        match within(caps.close_health, probes).await {
            Some(closed) => closed?.map(|()| on_time),
            None => Ok(false),
        }
    }

    fn replica(&self) -> io::Result<Replica> {
        let redis = self.settings.declaration.redis.clone().map(|settings| {
            let missing = || io::Error::other("Redis is declared, but its address is not given");
            Redis::new(self.redis.ok_or_else(missing)?, settings)
        });
        Ok(Replica {
            signature: signature(&self.name)?,
            lame_duck: self.settings.lame_duck,
            work_time: self.settings.work_time,
            idle_timeout: self.settings.idle_timeout.unwrap_or(IDLE_TIMEOUT),
            condition: Condition::new(&self.settings.declaration).into(),
            redis: redis.transpose()?,
            open_requests: TaskTracker::new(),
            give_up: CancellationToken::new(),
        })
    }
}

async fn obey(replica: Arc<Replica>, control: UnixListener) {
    let mut instructions = control::instructions(control);
    while let Some(instruction) = instructions.next().await {
        match instruction {
            Instruction::RaiseFlag => replica.condition().flag_raised = true,
            Instruction::Stall(length) => stall(length),
            Instruction::CannotServe { hold, serves } => {
                replica.condition().begin_outage(hold, serves);
            }
            other => tracing::warn!("an HTTP server cannot obey {other:?}"),
        }
    }
}

async fn answer_probes(
    replica: Arc<Replica>,
    health: TcpListener,
    close: CancellationToken,
) -> io::Result<()> {
    let mut probes = Connections::new(Some(replica.idle_timeout.duration()));
    let answer = move |request| replica.clone().answer_kubelet(request);
    probes.accept_until(health, close.cancelled(), answer).await?;
    probes.close().await;
    Ok(())
}

/// Waits for the open requests, and tells them to give up when the cooperative window begins.
async fn drain(replica: &Replica, declaration: &Declaration) {
    let cap = declaration.stages.drain.duration();
    let patience = cap.saturating_sub(declaration.cooperative_window.duration()).max(cap / 2);
    // Also if the cap comes first.
    let give_up = replica.give_up.clone().drop_guard();
    replica.open_requests.close();
    if timeout(patience, replica.open_requests.wait()).await.is_err() {
        drop(give_up);
        replica.open_requests.wait().await;
    }
}

/// The result of a stage, unless it overran its cap.
async fn within<T>(cap: Period, stage: impl Future<Output = T>) -> Option<T> {
    timeout(cap.duration(), stage).await.ok()
}
