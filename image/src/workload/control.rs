//! The sockets through which an agent reaches a server or client.

use std::{
    io,
    os::{linux::net::SocketAddrExt, unix},
};

use futures::{StreamExt, future, stream, stream::BoxStream};
use lab_model::act::Instruction;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

/// More than one, so that a silent caller holds up nobody.
const CALLERS_AT_ONCE: usize = 16;

/// Listens on an abstract Unix socket.
pub(super) fn listen(name: &str) -> io::Result<UnixListener> {
    let address = unix::net::SocketAddr::from_abstract_name(name)?;
    let listener = unix::net::UnixListener::bind_addr(&address)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// The instructions that arrive, without end. Each is yielded in the poll that answers it, so on
/// one thread nothing happens between the answer and the obeying.
pub(super) fn instructions(listener: UnixListener) -> BoxStream<'static, Instruction> {
    stream::poll_fn(move |context| listener.poll_accept(context).map(Some))
        .map(|accepted| async { receive(accepted?.0).await })
        .buffer_unordered(CALLERS_AT_ONCE)
        .filter_map(|received| {
            future::ready(received.inspect_err(|it| tracing::warn!("no instruction: {it}")).ok())
        })
        .boxed()
}

async fn receive(mut caller: UnixStream) -> io::Result<Instruction> {
    let mut line = String::new();
    BufReader::new(&mut caller).read_line(&mut line).await?;
    let instruction = serde_json::from_str(&line)?;
    caller.write_all(b"\n").await?;
    Ok(instruction)
}
