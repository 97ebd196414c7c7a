//! The gRPC server and channel.

use hyper::client::conn::http2::handshake;
use hyper_util::rt::{TokioExecutor, TokioIo};
use lab_image::workload::LIVENESS_SERVICE;
use lab_model::{
    Protocol, ServerSettings, Stack,
    act::Instruction,
    event::{Outcome, Request},
};
use tokio::net::TcpStream;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{
    peers::accept,
    rig::{Caller, LONG, Replica, listen, steady},
};

fn settings() -> ServerSettings {
    ServerSettings { stack: Stack::Grpc, ..Default::default() }
}

/// As kubelet does it.
async fn probe(replica: &Replica, service: &str) -> ServingStatus {
    let stream = TokioIo::new(TcpStream::connect(replica.service).await.unwrap());
    let (mut sender, driver) = handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(driver);
    let transport = tower::service_fn(move |request| sender.send_request(request));
    let origin = format!("http://{}", replica.service).parse().unwrap();
    let request = HealthCheckRequest { service: service.into() };
    HealthClient::with_origin(transport, origin).check(request).await.unwrap().get_ref().status()
}

fn in_backoff(request: &Request) -> bool {
    request.shared.is_some_and(|it| it.in_backoff)
}

#[tokio::test]
async fn the_flag_fails_liveness_alone() {
    let replica = Replica::start(settings(), None).await;
    assert_eq!(probe(&replica, LIVENESS_SERVICE).await, ServingStatus::Serving);
    replica.control.instruct(Instruction::RaiseFlag).await;
    assert_eq!(probe(&replica, LIVENESS_SERVICE).await, ServingStatus::NotServing);
    assert_eq!(probe(&replica, "").await, ServingStatus::Serving);
}

#[tokio::test]
async fn it_serves_through_its_hold() {
    let replica = Replica::start(ServerSettings { shutdown_hold: LONG, ..settings() }, None).await;
    replica.stop.cancel();
    assert_eq!(probe(&replica, "").await, ServingStatus::Serving);
}

#[tokio::test]
async fn after_a_goaway_the_channel_reconnects_and_backs_off() {
    let mut replica = Replica::start(settings(), None).await;
    let mut caller = Caller::start(replica.service, Stack::Grpc, steady(Protocol::H2c, 0)).await;
    let served = caller.next().await;
    assert_eq!((served.outcome, served.answered_by), (Outcome::Ok, Some("replica".into())));
    assert!(replica.shut_down().await);

    let refused = caller.find(|it| it.outcome != Outcome::Ok).await;
    assert_eq!((refused.outcome, in_backoff(&refused)), (Outcome::Refused, false));
    assert_ne!(refused.port, served.port);
    let waiting = caller.find(in_backoff).await;
    assert_eq!((waiting.outcome, waiting.port), (Outcome::Refused, refused.port));
}

#[tokio::test]
async fn calls_queue_behind_a_connect_and_fail_with_it_until_the_next_attempt() {
    let (listener, service) = listen().await;
    let mut caller = Caller::start(service, Stack::Grpc, steady(Protocol::H2c, 0)).await;
    let (never_greets, port) = accept(&listener).await;
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    drop(never_greets);
    let queued = caller.find(|it| it.id == 1).await;
    assert_eq!((queued.outcome, queued.port, in_backoff(&queued)), (Outcome::Reset, port, false));
    let waiting = caller.find(in_backoff).await;
    assert_eq!((waiting.outcome, waiting.port), (Outcome::Reset, port));

    let (_, next_port) = accept(&listener).await;
    let later = caller.find(|it| it.port != port).await;
    assert_eq!(later.port, next_port);
}
