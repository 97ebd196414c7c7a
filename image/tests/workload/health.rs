//! The HTTP server's probes, and the instructions that change them.

use lab_model::{
    Coupling, Declaration, Health, Latch, Period, ServerSettings, Watchdog, act::Instruction,
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::rig::{LONG, Replica, ask, hasty, read_to_close, status};

#[tokio::test]
async fn with_no_checks_it_is_ready_at_once() {
    let replica = Replica::start(ServerSettings::default(), None).await;
    assert_eq!(replica.statuses().await, [200; 4]);
    assert!(read_to_close(ask(replica.service, "/work").await).await.ends_with("\r\n\r\nreplica"));
    assert_eq!(status(replica.service, "/readiness").await, 404);
    assert_eq!(status(replica.health, "/work").await, 404);
}

#[tokio::test]
async fn readiness_starts_tripped_and_the_first_poll_does_not_wait() {
    for (recover_after, statuses) in [(1, [200; 4]), (2, [200, 503, 200, 503])] {
        let mut declaration = Declaration { flag: Some(Health::Readiness), ..Default::default() };
        declaration.poll.interval = LONG;
        declaration.readiness = Latch::Debounce { fail_after: 1, recover_after };
        let settings = ServerSettings { declaration, ..Default::default() };
        assert_eq!(Replica::start(settings, None).await.statuses().await, statuses);
    }
}

#[tokio::test]
async fn the_flag_fails_its_gate_and_what_is_coupled_to_that() {
    use Health::{Liveness, Readiness};
    let cases = [
        (Liveness, None, [200, 200, 503, 200]),
        (Liveness, Some(Readiness), [200, 503, 503, 503]),
        (Readiness, None, [200, 503, 200, 503]),
        (Readiness, Some(Liveness), [200, 503, 503, 503]),
    ];
    for (from, to, statuses) in cases {
        let couplings = to.map(|to| Coupling { from, to }).into_iter().collect();
        let declaration = Declaration { flag: Some(from), couplings, ..Default::default() };
        let replica = Replica::start(hasty(declaration), None).await;
        replica.reaches([200; 4]).await;
        replica.control.instruct(Instruction::RaiseFlag).await;
        replica.reaches(statuses).await;
        assert_eq!(replica.statuses().await, statuses);
    }
}

#[tokio::test]
async fn the_watchdog_notices_a_stall() {
    let watchdog = Some(Watchdog { tick: Period::millis(10), threshold: Period::millis(900) });
    let mut settings = hasty(Declaration { watchdog, ..Default::default() });
    settings.declaration.liveness = Latch::Debounce { fail_after: 1, recover_after: u32::MAX };
    let replica = Replica::start(settings, None).await;
    replica.control.instruct(Instruction::Stall(Period::seconds(1))).await;
    replica.reaches([200, 503, 503, 503]).await;
}

#[tokio::test]
async fn cannot_serve_fails_readiness_at_once_and_ends_by_itself() {
    let replica = Replica::start(ServerSettings::default(), None).await;
    for (serves, work) in [(true, 200), (false, 503)] {
        replica.control.instruct(Instruction::CannotServe { hold: LONG, serves }).await;
        assert_eq!(replica.statuses().await, [200, 503, 200, work]);
    }
    let answer = read_to_close(ask(replica.service, "/work").await).await;
    assert!(answer.contains("\r\nretry-after: 1\r\n"), "{answer}");
    let hold = Period::millis(20);
    replica.control.instruct(Instruction::CannotServe { hold, serves: false }).await;
    replica.reaches([200; 4]).await;
}

#[tokio::test]
async fn neither_silence_nor_nonsense_blocks_instructions() {
    let replica = Replica::start(ServerSettings::default(), None).await;
    let _silent = replica.control.connect().await;
    assert_eq!(replica.control.say("nonsense\n").await, "");
    replica.control.instruct(Instruction::RaiseFlag).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let replica = Replica::start(ServerSettings::default(), None).await;
    let mut stream = TcpStream::connect(replica.service).await.unwrap();
    stream.write_all(b"GET /work HTTP/1.1\r\n\r\n").await.unwrap();
    let answer = read_to_close(stream).await;
    assert!(answer.ends_with("replica") && !answer.contains("connection:"), "{answer}");
}
