//! The gRPC server: the standard health service, signed.

use std::io;

use futures::StreamExt;
use lab_model::{Period, PodName, act::Instruction};
use tokio::net::{TcpListener, UnixListener};
use tokio_util::task::AbortOnDropHandle;
use tonic_health::{
    ServingStatus,
    server::{HealthReporter, health_reporter},
};
use tower::ServiceExt;

use super::{connections::Connections, hold, signature, stall};
use crate::workload::{LIVENESS_SERVICE, SIGNATURE_HEADER, control};

/// One replica of the gRPC stack.
#[derive(Debug)]
pub struct GrpcServer {
    /// What it signs its answers with.
    pub name: PodName,
    /// How long it goes on serving after it is told to stop.
    pub shutdown_hold: Period,
    /// Where clients and kubelet reach it.
    pub work: TcpListener,
    /// Where it takes instructions.
    pub control: UnixListener,
}

impl GrpcServer {
    /// Serves until `stop` and through the hold. Then it closes its listener, sends GOAWAY and
    /// finishes the open calls, however long they take.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let signature = signature(&self.name)?;
        let (reporter, service) = health_reporter();
        reporter.set_service_status(LIVENESS_SERVICE, ServingStatus::Serving).await;
        let _obeying = AbortOnDropHandle::new(tokio::spawn(obey(reporter, self.control)));
        let answer = move |request| {
            let (call, signature) = (service.clone().oneshot(request), signature.clone());
            async move {
                let Ok(mut answer) = call.await;
                answer.headers_mut().insert(SIGNATURE_HEADER, signature);
                answer
            }
        };
        let held = async {
            stop.await;
            hold(self.shutdown_hold).await;
        };
        let mut clients = Connections::new(None);
        clients.accept_until(self.work, held, answer).await?;
        clients.close().await;
        Ok(())
    }
}

async fn obey(reporter: HealthReporter, control: UnixListener) {
    let mut instructions = control::instructions(control);
    while let Some(instruction) = instructions.next().await {
        match instruction {
            Instruction::RaiseFlag => {
                reporter.set_service_status(LIVENESS_SERVICE, ServingStatus::NotServing).await;
            }
            Instruction::Stall(length) => stall(length),
            other => tracing::warn!("a gRPC server cannot obey {other:?}"),
        }
    }
}
