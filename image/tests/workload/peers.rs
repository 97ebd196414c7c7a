//! A server's side of a connection, played by hand.

use bytes::Bytes;
use h2::server::Connection;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::rig::bounded;

/// The next connection, and its caller's port as a request reports it.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, Option<u16>) {
    let (stream, caller) = bounded(listener.accept()).await.unwrap();
    (stream, Some(caller.port()))
}

/// Reads a request, and writes `answer`.
pub(crate) async fn reply(stream: &mut TcpStream, answer: &str) {
    assert!(bounded(stream.read(&mut [0; 1024])).await.unwrap() > 0);
    stream.write_all(answer.as_bytes()).await.unwrap();
}

pub(crate) async fn accept_h2(
    listener: &TcpListener,
) -> (Connection<TcpStream, Bytes>, Option<u16>) {
    let (stream, port) = accept(listener).await;
    (h2::server::handshake(stream).await.unwrap(), port)
}
