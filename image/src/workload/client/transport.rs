//! The connections to one address, and what is spoken on them.

use lab_model::{Protocol, Stack};

use super::{
    answer::{Answer, Failure},
    callee::Callee,
    connect::AttemptLog,
    grpc, h2c, http1, tcp,
};

pub(super) enum Transport {
    Http1(http1::Pool),
    H2c(h2c::Pool),
    Grpc(grpc::Channels),
    Tcp(tcp::Pool),
}

impl Transport {
    pub(super) fn new(callee: Callee, stack: Stack) -> Self {
        let connections = callee.settings.connections;
        match (stack, callee.settings.protocol) {
            (Stack::Grpc, _) => Self::Grpc(grpc::Channels::new(callee, 1)),
            (_, Protocol::Grpc) => Self::Grpc(grpc::Channels::new(callee, connections)),
            (_, Protocol::Http1) => Self::Http1(http1::Pool::new(callee)),
            (_, Protocol::H2c) => Self::H2c(h2c::Pool::new(callee)),
            (_, Protocol::Tcp) => Self::Tcp(tcp::Pool::new(callee)),
        }
    }

    /// Notes the connect in `attempts` before it waits, so that a call cut short has one too.
    pub(super) async fn call(&self, attempts: &mut AttemptLog) -> Result<Answer, Failure> {
        match self {
            Self::Http1(pool) => pool.call(attempts).await,
            Self::H2c(pool) => pool.call(attempts).await,
            Self::Grpc(channels) => channels.call(attempts).await,
            Self::Tcp(pool) => pool.call(attempts).await,
        }
    }
}
