//! The HTTP/1.1 client against servers that misbehave.

use lab_model::{Protocol, Stack, event::Outcome};

use crate::{
    peers::{accept, reply},
    rig::{Caller, listen, once, steady},
};

#[tokio::test]
async fn each_way_of_failing_has_its_outcome() {
    let unavailable = "HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\n\r\n";
    let cut_short = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf";
    let cases = [
        (unavailable, Outcome::Status(503)),
        ("", Outcome::Reset),
        (cut_short, Outcome::Reset),
        ("nonsense\r\n", Outcome::Error),
    ];
    for (answer, outcome) in cases {
        let (listener, service) = listen().await;
        let mut caller = Caller::start(service, Stack::Http, once(Protocol::Http1, 0)).await;
        let (mut stream, port) = accept(&listener).await;
        reply(&mut stream, answer).await;
        drop(stream);
        let request = caller.next().await;
        assert_eq!((request.outcome, request.port), (outcome, port), "{answer:?}");
    }
}

#[tokio::test]
async fn a_busy_connection_delays_no_request() {
    let (listener, service) = listen().await;
    let mut caller = Caller::start(service, Stack::Http, steady(Protocol::Http1, 1)).await;
    let _busy = accept(&listener).await;
    let (mut extra, port) = accept(&listener).await;
    reply(&mut extra, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
    let request = caller.next().await;
    assert_eq!((request.id, request.outcome), (1, Outcome::Ok));
    assert_eq!((request.port, request.shared), (port, None));
}

#[tokio::test]
async fn request_written_to_a_kept_connection_is_not_resent_after_a_close() {
    let (listener, service) = listen().await;
    let mut caller = Caller::start(service, Stack::Http, steady(Protocol::Http1, 1)).await;
    let (mut stream, port) = accept(&listener).await;
    reply(&mut stream, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
    reply(&mut stream, "").await;
    drop(stream);
    let request = caller.find(|request| request.id > 0).await;
    assert_eq!((request.outcome, request.port), (Outcome::Reset, port));
    assert_eq!(request.first_attempt, None);
}
