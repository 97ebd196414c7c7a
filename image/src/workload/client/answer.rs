//! How a call ends: with an answer, or with a failure.

use std::{
    error::Error,
    io::{self, ErrorKind},
    iter,
};

use http_body_util::BodyExt;
use hyper::{HeaderMap, Response, body::Incoming};
use lab_model::{ClientSettings, PodName, event::Outcome};

use crate::workload::SIGNATURE_HEADER;

/// What a server said.
pub(super) struct Answer {
    pub(super) outcome: Outcome,
    pub(super) signed_by: Option<PodName>,
}

impl Answer {
    pub(super) fn new(outcome: Outcome, headers: &HeaderMap) -> Self {
        let signature = headers.get(SIGNATURE_HEADER).and_then(|it| it.to_str().ok());
        Self { outcome, signed_by: signature.map(PodName::from) }
    }

    /// Reads an HTTP response to its end.
    pub(super) async fn read(
        response: Response<Incoming>,
        settings: &ClientSettings,
    ) -> Result<Self, Failure> {
        let (head, mut body) = response.into_parts();
        while body.frame().await.transpose()?.is_some() {}
        let status = head.status.as_u16();
        let outcome = if settings.accepts(status) { Outcome::Ok } else { Outcome::Status(status) };
        Ok(Self::new(outcome, &head.headers))
    }
}

/// Why no answer came.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{outcome}")]
pub(super) struct Failure {
    pub(super) outcome: Outcome,
    /// Whether the server is known to have done nothing with the request.
    pub(super) unprocessed: bool,
}

impl Failure {
    /// Reads the cause out of any layer's error.
    pub(super) fn of(error: &(dyn Error + 'static)) -> Self {
        cause::<Self>(error).copied().unwrap_or_else(|| outcome(error).into())
    }
}

impl From<Outcome> for Failure {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, unprocessed: false }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::of(&error)
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        Self::of(&error)
    }
}

/// The first error of a type in the chain that begins with `error`.
pub(super) fn cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    iter::successors(Some(error), |&it| it.source()).find_map(|it| it.downcast_ref())
}

fn outcome(error: &(dyn Error + 'static)) -> Outcome {
    let closed_early = |it: &hyper::Error| it.is_incomplete_message() || it.is_canceled();
    match cause::<io::Error>(error).map(io::Error::kind) {
        Some(ErrorKind::ConnectionRefused) => Outcome::Refused,
        Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof) => {
            Outcome::Reset
        }
        Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => Outcome::Unreachable,
        Some(ErrorKind::TimedOut) => Outcome::Timeout,
        _ if cause(error).is_some_and(hyper::Error::is_timeout) => Outcome::Timeout,
        _ if cause(error).is_some_and(closed_early) => Outcome::Reset,
        _ if cause(error).is_some_and(h2::Error::is_go_away) => Outcome::Reset,
        _ => Outcome::Error,
    }
}
