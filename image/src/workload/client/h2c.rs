//! Calls over HTTP/2 without TLS.

use std::sync::Mutex;

use lab_model::{Instant, Stack};
use tonic::body::Body;

use super::{
    answer::{Answer, Failure},
    callee::Callee,
    connect::AttemptLog,
    http2::{Connection, State, call_with_one_retry},
    turns::Turns,
};

type Place = Mutex<Option<Connection>>;

/// Kept connections, used in turn. With none, each request gets a connection of its own.
pub(super) struct Pool {
    callee: Callee,
    kept: Turns<Place>,
}

impl Pool {
    pub(super) fn new(callee: Callee) -> Self {
        Self { kept: Turns::new(callee.settings.connections, &callee.settings), callee }
    }

    pub(super) async fn call(&self, attempts: &mut AttemptLog) -> Result<Answer, Failure> {
        let own = Place::default();
        let place = self.kept.take().unwrap_or(&own);
        call_with_one_retry(attempts, || self.pick(place), |it| self.exchange(it)).await
    }

    fn pick(&self, place: &Place) -> Connection {
        let mut place = place.lock().expect("no holder panics");
        place.take_if(|it| match it.state() {
            State::Open => false,
            // No request joins a connect that is older than its own patience.
            State::Connecting => {
                Instant::now() - it.origin.began >= self.callee.settings.timeout.span()
            }
            State::ConnectFailed | State::Closed => true,
        });
        place.get_or_insert_with(|| Connection::open(&self.callee, Stack::Http)).clone()
    }

    async fn exchange(&self, connection: Connection) -> Result<Answer, Failure> {
        let response = connection.send(self.callee.request().map(Body::new)).await?;
        Answer::read(response, &self.callee.settings).await
    }
}
