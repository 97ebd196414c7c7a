//! The HTTP server's connection to Redis.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use lab_model::RedisUse;
use redis::{AsyncConnectionConfig, Client, aio::MultiplexedConnection};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

/// With this many commands unanswered, further ones fail at once.
const MAX_OPEN_COMMANDS: usize = 4096;
const KEY: &str = "lab";

/// One connect, and then its connection, for all who ask meanwhile.
type Link = Shared<BoxFuture<'static, Option<MultiplexedConnection>>>;

/// One multiplexed connection, opened on demand and written off when a command on it fails.
///
/// The library's own manager keeps a connection whose commands time out. After a black hole that
/// would leave recovery to TCP's retransmission timer.
pub(super) struct Redis {
    client: Client,
    settings: RedisUse,
    link: Mutex<Option<Link>>,
    commands: TaskTracker,
}

impl Redis {
    pub(super) fn new(address: SocketAddr, settings: RedisUse) -> io::Result<Arc<Self>> {
        let client =
            Client::open((address.ip().to_string(), address.port())).map_err(io::Error::other)?;
        Ok(Arc::new(Self {
            client,
            settings,
            link: Mutex::default(),
            commands: TaskTracker::new(),
        }))
    }

    /// Whether a round trip succeeds.
    pub(super) async fn answers(self: &Arc<Self>) -> bool {
        // In its own task, a command reaches its timeout even if its caller gives up sooner.
        self.commands.len() < MAX_OPEN_COMMANDS
            && self.commands.spawn(self.clone().round_trip()).await.unwrap_or(false)
    }

    /// Lets go of the connection. Commands that are still open have lost their callers.
    pub(super) fn close(&self) {
        self.link().take();
    }

    async fn round_trip(self: Arc<Self>) -> bool {
        let link = self.link().get_or_insert_with(|| self.connect()).clone();
        let command = async {
            let mut connection = link.clone().await?;
            redis::cmd("GET").arg(KEY).exec_async(&mut connection).await.ok()
        };
        let answer = timeout(self.settings.request_timeout.duration(), command).await;
        let answered = matches!(answer, Ok(Some(())));
        if !answered {
            // Another command may have replaced it already.
            self.link().take_if(|current| current.ptr_eq(&link));
        }
        answered
    }

    fn connect(&self) -> Link {
        let client = self.client.clone();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.settings.connect_timeout.duration()))
            .set_response_timeout(None);
        async move { client.get_multiplexed_async_connection_with_config(&config).await.ok() }
            .boxed()
            .shared()
    }

    fn link(&self) -> MutexGuard<'_, Option<Link>> {
        self.link.lock().expect("no holder panics")
    }
}
