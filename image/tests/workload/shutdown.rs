//! The HTTP server after it is told to stop.

use lab_model::{Declaration, Period, Protocol, RedisUse, ServerSettings, Stack, event::Outcome};

use crate::{
    peers::accept,
    rig::{Caller, LONG, Replica, ask, listen, once, read_to_close, status, steady},
};

fn holding(lame_duck: bool) -> ServerSettings {
    ServerSettings { shutdown_hold: LONG, lame_duck, ..Default::default() }
}

#[tokio::test]
async fn a_hold_fails_readiness_and_goes_on_serving() {
    let replica = Replica::start(holding(true), None).await;
    replica.stop.cancel();
    assert_eq!(replica.statuses().await, [200, 503, 200, 200]);
}

#[tokio::test]
async fn with_no_hold_the_server_ends_and_connects_are_refused() {
    for protocol in [Protocol::Http1, Protocol::H2c] {
        let mut replica = Replica::start(ServerSettings::default(), None).await;
        let mut kept = Caller::start(replica.service, Stack::Http, once(protocol, 1)).await;
        assert_eq!(kept.next().await.outcome, Outcome::Ok);
        assert!(replica.shut_down().await, "an idle connection holds up no stage");
        let mut late = Caller::start(replica.service, Stack::Http, once(protocol, 0)).await;
        let request = late.next().await;
        assert_eq!((request.outcome, request.shared), (Outcome::Refused, None));
        assert!(request.port.is_some(), "a refused connect has a port too");
    }
}

#[tokio::test]
async fn only_a_lame_duck_sends_its_clients_away() {
    for protocol in [Protocol::Http1, Protocol::H2c] {
        for lame_duck in [true, false] {
            let replica = Replica::start(holding(lame_duck), None).await;
            replica.stop.cancel();
            let mut caller = Caller::start(replica.service, Stack::Http, steady(protocol, 1)).await;
            let first = caller.first(1).await.remove(0);
            let moved = |port| port != first.port;
            let later = caller.find(|it| it.id > 9 && moved(it.port) == lame_duck).await;
            assert_eq!([first.outcome, later.outcome], [Outcome::Ok; 2]);
            assert!(lame_duck || later.shared.is_some());
        }
    }
}

#[tokio::test]
async fn the_drain_cuts_a_stuck_request_and_overruns_only_without_a_cooperative_window() {
    for (cooperative_window, on_time) in [(LONG, true), (Period::default(), false)] {
        let (silent, redis_address) = listen().await;
        let redis = Some(RedisUse { gates: None, connect_timeout: LONG, request_timeout: LONG });
        let mut declaration = Declaration { redis, cooperative_window, ..Default::default() };
        declaration.stages.drain = Period::seconds(2);
        let settings = ServerSettings { declaration, ..Default::default() };
        let mut replica = Replica::start(settings, Some(redis_address)).await;
        let stuck = ask(replica.service, "/work").await;
        let _asked = accept(&silent).await;
        replica.stop.cancel();
        assert_eq!(status(replica.health, "/liveness").await, 200, "probes outlast the listener");
        assert_eq!(replica.shut_down().await, on_time);
        assert!(read_to_close(stuck).await.starts_with("HTTP/1.0 503"));
    }
}

#[tokio::test]
async fn once_intake_has_stopped_a_kept_connection_gets_503() {
    let (silent, redis_address) = listen().await;
    let redis = Some(RedisUse { gates: None, connect_timeout: LONG, request_timeout: LONG });
    let mut declaration = Declaration { redis, ..Default::default() };
    declaration.stages.drain = LONG;
    let settings = ServerSettings { declaration, lame_duck: false, ..Default::default() };
    let replica = Replica::start(settings, Some(redis_address)).await;
    let mut caller = Caller::start(replica.service, Stack::Http, steady(Protocol::H2c, 1)).await;
    let _asked = accept(&silent).await;
    replica.stop.cancel();
    let request = caller.next().await;
    assert_eq!(
        (request.outcome, request.answered_by),
        (Outcome::Status(503), Some("replica".into()))
    );
}
