//! What a client can be told to send, and where to.

use std::collections::BTreeSet;

use lab_model::{
    ClientSettings, Period, Protocol, ServerSettings, Stack, Via, act::Instruction, event::Outcome,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    peers::{accept, accept_h2, reply},
    rig::{Caller, LONG, Replica, bounded, listen, once, steady},
};

fn order(protocol: Protocol) -> ClientSettings {
    let headers = [("Host", "shop.example"), ("X-Key", "k")];
    ClientSettings {
        method: Some("POST".into()),
        path: Some("/orders?n=1".into()),
        headers: headers.map(|(name, value)| (name.into(), value.into())).into(),
        body: "{}".into(),
        accept: vec![401],
        ..once(protocol, 0)
    }
}

#[tokio::test]
async fn http1_sends_what_it_is_told_and_accepts_only_the_listed_statuses() {
    for (status, outcome) in [(401, Outcome::Ok), (200, Outcome::Status(200))] {
        let (listener, service) = listen().await;
        let mut caller = Caller::start(service, Stack::Http, order(Protocol::Http1)).await;
        let (mut stream, mut sent) = (accept(&listener).await.0, Vec::new());
        while !sent.ends_with(b"\r\n\r\n{}") {
            sent.push(bounded(stream.read_u8()).await.unwrap());
        }
        let sent = String::from_utf8(sent).unwrap();
        for part in ["POST /orders?n=1 HTTP/1.1\r\n", "host: shop.example\r\n", "x-key: k\r\n"] {
            assert!(sent.contains(part), "{sent}");
        }
        let answer = format!("HTTP/1.1 {status} -\r\ncontent-length: 0\r\n\r\n");
        stream.write_all(answer.as_bytes()).await.unwrap();
        assert_eq!(caller.next().await.outcome, outcome);
    }
}

#[tokio::test]
async fn h2c_sends_the_host_as_its_authority() {
    let (listener, service) = listen().await;
    let _caller = Caller::start(service, Stack::Http, order(Protocol::H2c)).await;
    let (mut connection, _) = accept_h2(&listener).await;
    let (request, _) = bounded(connection.accept()).await.unwrap().unwrap();
    assert_eq!(request.uri(), "http://shop.example/orders?n=1");
    assert_eq!(
        (request.method().as_str(), request.headers()["x-key"].as_bytes()),
        ("POST", &b"k"[..])
    );
}

#[tokio::test]
async fn a_kept_tcp_connection_fails_once_when_it_is_closed() {
    let (listener, service) = listen().await;
    let settings = ClientSettings { body: "PING".into(), ..steady(Protocol::Tcp, 1) };
    let mut caller = Caller::start(service, Stack::Http, settings).await;
    let (mut stream, port) = accept(&listener).await;
    reply(&mut stream, "PONG").await;
    assert_eq!(caller.find(|it| it.id == 0).await.outcome, Outcome::Ok);
    drop(stream);
    let failed = caller.next().await;
    assert_eq!((failed.outcome, failed.port), (Outcome::Reset, port));
}

#[tokio::test]
async fn grpc_asks_about_the_named_service_on_new_or_kept_channels() {
    let settings = ServerSettings { stack: Stack::Grpc, ..ServerSettings::default() };
    let replica = Replica::start(settings, None).await;
    for (name, connections, outcome, ports) in
        [("liveness", 0, Outcome::Ok, 4), ("", 2, Outcome::Ok, 2), ("none", 1, Outcome::Error, 1)]
    {
        let settings =
            ClientSettings { health_service: name.into(), ..steady(Protocol::Grpc, connections) };
        let calls = Caller::start(replica.service, Stack::Http, settings).await.first(4).await;
        assert!(calls.iter().all(|it| it.outcome == outcome), "{calls:?}");
        assert_eq!(BTreeSet::from_iter(calls.iter().map(|it| it.port)).len(), ports);
    }
}

#[tokio::test]
async fn keepalive_gives_up_a_peer_that_has_gone_silent() {
    let (listener, service) = listen().await;
    let settings = ClientSettings { keepalive: Some(Period::millis(50)), ..once(Protocol::H2c, 1) };
    let mut caller = Caller::start(service, Stack::Http, settings).await;
    let _silent = accept(&listener).await;
    assert_eq!(caller.next().await.outcome, Outcome::Timeout);
}

#[tokio::test]
async fn a_connection_past_the_idle_timeout_is_not_used_again() {
    let replica = Replica::start(ServerSettings::default(), None).await;
    let settings =
        ClientSettings { idle_timeout: Some(Period::default()), ..steady(Protocol::Http1, 1) };
    let calls = Caller::start(replica.service, Stack::Http, settings).await.first(5).await;
    assert!(calls.iter().all(|it| it.shared.is_none()), "{calls:?}");
}

#[tokio::test]
async fn a_proxy_uses_a_backend_until_its_removal_is_due() {
    let (old, new) = (listen().await, listen().await);
    let settings = ClientSettings { via: Via::Proxy, ..steady(Protocol::Tcp, 0) };
    let mut caller = Caller::start(listen().await.1, Stack::Http, settings).await;
    assert_eq!(caller.next().await.outcome, Outcome::Unreachable);

    let at_once = Period::default();
    for (backend, ready, after) in [
        (old.1, true, at_once),
        (old.1, false, at_once),
        (new.1, true, at_once),
        (new.1, false, LONG),
    ] {
        caller.control.instruct(Instruction::Register { backend, ready, after }).await;
    }
    let first = caller.find(|it| it.backend == Some(new.1)).await.id;
    for _ in 0..5 {
        let call = caller.find(|it| it.id > first).await;
        assert_eq!((call.backend, call.outcome), (Some(new.1), Outcome::Ok));
    }
}
