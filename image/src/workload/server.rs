//! The servers: one for each stack.

mod checks;
mod condition;
mod connections;
mod dependency;
mod grpc;
mod http;
mod latch;
mod routes;
mod watchdog;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

pub use grpc::GrpcServer;
pub use http::HttpServer;
use hyper::header::HeaderValue;
use lab_model::{Period, PodName, ServerSettings, Stack, protocol::CONTROL_SOCKET};
use tokio::{
    net::TcpSocket,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{HEALTH_PORT, SERVICE_PORT, control};

/// With the usual 128, the SYNs that are sent again after a fault can overflow the queue, and
/// those failures would be blamed on the fault.
const BACKLOG: u32 = 4096;

/// Serves until SIGTERM, shuts down, and tells whether every stage kept within its cap.
///
/// It needs a runtime with one thread, or a stall would not stop it.
pub async fn run(
    name: PodName,
    settings: ServerSettings,
    redis: Option<SocketAddr>,
) -> io::Result<bool> {
    // Before any port opens: a container's first process loses the signals that it does not handle.
    let mut sigterm = signal(SignalKind::terminate())?;
    let stop = async move {
        sigterm.recv().await;
    };
    let bind = |port: u16| {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
        socket.listen(BACKLOG)
    };
    let (control, work) = (control::listen(CONTROL_SOCKET)?, bind(SERVICE_PORT)?);
    match settings.stack {
        Stack::Http => {
            let health = bind(HEALTH_PORT)?;
            HttpServer { name, settings, redis, work, health, control }.serve(stop).await
        }
        Stack::Grpc => {
            let shutdown_hold = settings.shutdown_hold;
            GrpcServer { name, shutdown_hold, work, control }.serve(stop).await.map(|()| true)
        }
    }
}

async fn hold(length: Period) {
    // Even a sleep of no length would wait for the timer's next millisecond.
    if !length.duration().is_zero() {
        sleep(length.duration()).await;
    }
}

/// Blocks the only thread, as a busy event loop would.
fn stall(length: Period) {
    std::thread::sleep(length.duration());
}

fn signature(name: &PodName) -> io::Result<HeaderValue> {
    HeaderValue::from_str(name.as_str()).map_err(io::Error::other)
}
