//! An HTTP server that gives scripted answers, one request to a connection.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lab_driver::cluster::Pauses;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

pub(crate) const NO_PAUSES: Pauses = Pauses([Duration::ZERO; 2]);

/// A whole HTTP response.
pub(crate) fn response(status: u16, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
}

/// A good response whose connection closes before the end of its body.
pub(crate) fn truncated(body: &str) -> String {
    let mut whole = response(200, body);
    whole.truncate(whole.len() - 3);
    whole
}

/// The answers that a server has yet to give.
#[derive(Clone)]
pub(crate) struct Script(Arc<Mutex<VecDeque<String>>>);

impl Script {
    pub(crate) fn new(answers: &[String]) -> Self {
        Self(Arc::new(Mutex::new(answers.iter().cloned().collect())))
    }

    pub(crate) fn next(&self) -> String {
        self.0.lock().unwrap().pop_front().expect("more requests than the test expects")
    }

    pub(crate) fn unused(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

/// Reads a request's head, and sends what `answer` makes of its first line.
pub(crate) async fn serve(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl FnOnce(&str) -> String,
) {
    let mut lines = BufReader::new(connection).lines();
    let Ok(Some(request)) = lines.next_line().await else { return };
    while lines.next_line().await.unwrap().is_some_and(|header| !header.is_empty()) {}
    lines.get_mut().write_all(answer(&request).as_bytes()).await.unwrap();
}
