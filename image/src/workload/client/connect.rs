//! A TCP connect, and what a request reports about it.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use lab_model::{Instant, event::SharedConnect};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;

use super::callee::Callee;

/// The connect that a request used or waited for. It joins the request to the kernel's events.
#[derive(Clone, Copy)]
pub(super) struct Reliance {
    pub(super) began: Instant,
    pub(super) port: Option<u16>,
    /// Whether it had failed before the request came to it.
    pub(super) in_backoff: bool,
}

impl Reliance {
    pub(super) fn shared_with(self, request_began: Instant) -> Option<SharedConnect> {
        let Self { began, in_backoff, .. } = self;
        (began < request_began).then_some(SharedConnect { began, in_backoff })
    }
}

/// The connects that a request has used so far. It outlives the call, which a timeout cancels.
#[derive(Default)]
pub(super) struct AttemptLog {
    pub(super) current: Option<Reliance>,
    /// With the time at which the request was sent again.
    pub(super) first: Option<(Reliance, Instant)>,
}

impl AttemptLog {
    pub(super) fn begin_attempt(&mut self, connect: Reliance) {
        if let Some(previous) = self.current.replace(connect) {
            self.first = Some((previous, Instant::now()));
        }
    }
}

/// Starts a connect at once. Unlike tokio's own, this tells the local port of a connect that fails
/// or never ends.
pub(super) fn connect(
    callee: &Callee,
) -> (Reliance, impl Future<Output = io::Result<TcpStream>> + use<>) {
    let mut reliance = Reliance { began: Instant::now(), port: None, in_backoff: false };
    let started = start(callee, &mut reliance);
    let established = async {
        let stream = started?;
        stream.writable().await?;
        stream.take_error()?.map_or(Ok(stream), Err)
    };
    (reliance, established)
}

fn start(callee: &Callee, reliance: &mut Reliance) -> io::Result<TcpStream> {
    let service = callee.address;
    let socket = Socket::new(Domain::for_address(service), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    if let Some(port) = callee.settings.source_port {
        // A close by reset leaves no TIME_WAIT, which would keep the next connect off the port.
        socket.set_linger(Some(Duration::ZERO))?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())?;
    }
    reliance.began = Instant::now();
    let started = socket.connect(&service.into());
    reliance.port = socket.local_addr()?.as_socket().map(|it| it.port()).filter(|&it| it != 0);
    match started {
        Err(error) if error.raw_os_error() != Some(nix::libc::EINPROGRESS) => Err(error),
        _ => TcpStream::from_std(socket.into()),
    }
}
