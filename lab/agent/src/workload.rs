//! Talking to the built-in server or client in a pod.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    thread,
    time::{Duration, Instant},
};

use lab_model::{
    RequestContent,
    act::Instruction,
    event::Event,
    protocol::{CLIENT_SOCKET, CONTROL_SOCKET},
};

use crate::{
    error::{Doing, Result},
    namespace::Namespace,
};

/// A container counts as running a little before its program listens.
const START_UP: Duration = Duration::from_secs(5);

const PATIENCE: Duration = Duration::from_secs(5);

/// Returns once the server or client has taken the instruction.
pub(crate) fn instruct(namespace: &Namespace, instruction: Instruction) -> Result<()> {
    let exchange = || {
        let mut stream = connect(CONTROL_SOCKET)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all((serde_json::to_string(&instruction)? + "\n").as_bytes())?;
        stream.read_exact(&mut [0])
    };
    namespace.enter(|| exchange().doing(format!("tell the pod {instruction:?}")))
}

/// The client sends requests only while this is open.
pub(crate) struct ClientLine {
    reader: BufReader<UnixStream>,
    /// The part of a line that has come so far.
    line: Vec<u8>,
}

impl ClientLine {
    pub(crate) fn open(namespace: &Namespace, content: &RequestContent) -> Result<Self> {
        let start_client = || -> std::io::Result<UnixStream> {
            let mut stream = connect(CLIENT_SOCKET)?;
            stream.set_write_timeout(Some(PATIENCE))?;
            stream.write_all((serde_json::to_string(content)? + "\n").as_bytes())?;
            stream.set_nonblocking(true)?;
            Ok(stream)
        };
        let stream = namespace.enter(|| start_client().doing("reach the pod's client"))?;
        Ok(Self { reader: BufReader::new(stream), line: Vec::new() })
    }

    pub(crate) fn drain(&mut self, events: &mut Vec<Event>) {
        // An error is `WouldBlock` or a dead client. Missing requests show in the record either way.
        while self.reader.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            match serde_json::from_slice(&self.line) {
                Ok(event) => events.push(event),
                Err(error) => tracing::warn!("a client sent a line that is no event: {error}"),
            }
            self.line.clear();
        }
    }
}

fn connect(name: &str) -> std::io::Result<UnixStream> {
    let (address, began) = (SocketAddr::from_abstract_name(name)?, Instant::now());
    loop {
        match UnixStream::connect_addr(&address) {
            Err(error)
                if error.kind() == ErrorKind::ConnectionRefused && began.elapsed() < START_UP =>
            {
                thread::sleep(Duration::from_millis(10));
            }
            other => return other,
        }
    }
}
