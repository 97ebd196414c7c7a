//! Calls over plain TCP.

use std::io::{self, ErrorKind};

use lab_model::event::Outcome;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Mutex,
};

use super::{
    answer::{Answer, Failure},
    callee::Callee,
    connect::{AttemptLog, Reliance, connect},
    turns::Turns,
};

/// Kept connections, used in turn. A request with no free place gets a connection of its own.
pub(super) struct Pool {
    callee: Callee,
    kept: Turns<Mutex<Option<(Reliance, TcpStream)>>>,
}

impl Pool {
    pub(super) fn new(callee: Callee) -> Self {
        Self { kept: Turns::new(callee.settings.connections, &callee.settings), callee }
    }

    /// With no protocol to announce a close, a kept connection that has ended fails its next call.
    pub(super) async fn call(&self, attempts: &mut AttemptLog) -> Result<Answer, Failure> {
        let mut place = self.kept.take().and_then(|it| it.try_lock().ok());
        let (origin, mut stream) = match place.as_mut().and_then(|it| it.take()) {
            Some((origin, stream)) => {
                attempts.begin_attempt(origin);
                discard_unread(&stream)?;
                (origin, stream)
            }
            None => {
                let (origin, established) = connect(&self.callee);
                attempts.begin_attempt(origin);
                (origin, established.await?)
            }
        };
        let body = self.callee.settings.body.as_bytes();
        if !body.is_empty() {
            stream.write_all(body).await?;
            stream.read_u8().await?;
        }
        if let Some(place) = &mut place {
            **place = Some((origin, stream));
        }
        Ok(Answer { outcome: Outcome::Ok, signed_by: None })
    }
}

/// Fails if the connection has ended.
fn discard_unread(stream: &TcpStream) -> io::Result<()> {
    loop {
        match stream.try_read(&mut [0; 4096]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}
