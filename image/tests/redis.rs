//! The HTTP server with a real Redis.
//!
//! These tests have a process to themselves: until its exec, a child keeps every listener open.

#[expect(dead_code, reason = "these tests need no client")]
#[path = "workload/rig.rs"]
mod rig;

use std::{
    net::SocketAddr,
    process::{Child, Command, Stdio},
};

use lab_model::{Declaration, Health, Period, RedisUse};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::copy_bidirectional,
    net::{TcpSocket, TcpStream},
};
use tokio_util::sync::CancellationToken;

use crate::rig::{Replica, hasty, listen, own_host};

struct Redis(Child);

impl Redis {
    fn start(address: SocketAddr) -> Self {
        let mut command = Command::new("redis-server");
        command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string()]);
        command.args(["--save", ""]);
        Self(command.stdout(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id().try_into().unwrap()), signal).unwrap();
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        self.0.wait().unwrap();
    }
}

fn free_address() -> SocketAddr {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(own_host()).unwrap();
    socket.local_addr().unwrap()
}

async fn replica(gates: Option<Health>, address: SocketAddr) -> Replica {
    let timeout = Period::millis(300);
    let redis = Some(RedisUse { gates, connect_timeout: timeout, request_timeout: timeout });
    Replica::start(hasty(Declaration { redis, ..Default::default() }), Some(address)).await
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn its_gate_follows_redis_through_a_crash() {
    let cases = [
        (None, [200, 200, 200, 503]),
        (Some(Health::Readiness), [200, 503, 200, 503]),
        (Some(Health::Liveness), [200, 503, 503, 503]),
    ];
    for (gates, without_redis) in cases {
        let address = free_address();
        let replica = replica(gates, address).await;
        for _ in 0..2 {
            replica.reaches(without_redis).await;
            let _redis = Redis::start(address);
            replica.reaches([200; 4]).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_recovers_from_a_freeze() {
    let address = free_address();
    let (redis, mut replica) =
        (Redis::start(address), replica(Some(Health::Readiness), address).await);
    replica.reaches([200; 4]).await;
    redis.signal(Signal::SIGSTOP);
    replica.reaches([200, 503, 200, 503]).await;
    redis.signal(Signal::SIGCONT);
    replica.reaches([200; 4]).await;
    assert!(replica.shut_down().await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_writes_off_a_connection_that_has_gone_silent() {
    let (address, (relay, relayed)) = (free_address(), listen().await);
    let (_redis, silence) = (Redis::start(address), CancellationToken::new());
    let silenced = silence.clone();
    tokio::spawn(async move {
        let mut kept_open = Vec::new();
        while let Ok((mut near, _)) = relay.accept().await {
            let Ok(mut far) = TcpStream::connect(address).await else { continue };
            tokio::select! {
                _ = copy_bidirectional(&mut near, &mut far) => {}
                () = silenced.cancelled(), if kept_open.is_empty() => kept_open.push(near),
            }
        }
    });
    let replica = replica(None, relayed).await;
    replica.reaches([200; 4]).await;
    silence.cancel();
    assert_eq!(replica.statuses().await, [200, 200, 200, 503]);
    replica.reaches([200; 4]).await;
}
