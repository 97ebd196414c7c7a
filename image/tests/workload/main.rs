//! The clients against the servers, and each against peers that misbehave, on loopback.

mod grpc;
mod health;
mod http1_client;
mod http2_client;
mod options;
mod peers;
mod rig;
mod schedule;
mod shutdown;
