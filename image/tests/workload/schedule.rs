//! What all clients have in common.

use std::collections::BTreeSet;

use lab_model::{
    ClientSettings, Period, Protocol, ServerSettings, Stack,
    act::Instruction,
    event::{Outcome, Request},
};

use crate::{
    peers::accept,
    rig::{Caller, Replica, bounded, listen, once, steady},
};

const KINDS: [(Stack, Protocol); 3] =
    [(Stack::Http, Protocol::Http1), (Stack::Http, Protocol::H2c), (Stack::Grpc, Protocol::H2c)];

async fn pair(stack: Stack, settings: ClientSettings) -> (Replica, Caller) {
    let replica = Replica::start(ServerSettings { stack, ..Default::default() }, None).await;
    let caller = Caller::start(replica.service, stack, settings).await;
    (replica, caller)
}

#[tokio::test]
async fn with_no_kept_connections_each_request_has_its_own() {
    for protocol in [Protocol::Http1, Protocol::H2c] {
        let (_replica, mut caller) = pair(Stack::Http, steady(protocol, 0)).await;
        let requests = caller.first(4).await;
        assert_eq!(requests.iter().filter_map(|it| it.port).collect::<BTreeSet<_>>().len(), 4);
        for request in requests {
            assert_eq!((request.outcome, request.shared), (Outcome::Ok, None));
            assert_eq!(request.answered_by, Some("replica".into()));
        }
    }
}

#[tokio::test]
async fn kept_connections_are_used_in_turn() {
    for protocol in [Protocol::Http1, Protocol::H2c] {
        let (_replica, mut caller) = pair(Stack::Http, steady(protocol, 3)).await;
        let opening = caller.first(3).await;
        assert!(opening.iter().all(|it| it.shared.is_none()));
        for turn in [2, 0, 1] {
            let request = caller.find(|it| it.id % 3 == turn && it.shared.is_some()).await;
            assert_eq!((request.outcome, request.port), (Outcome::Ok, opening[turn as usize].port));
        }
    }
}

#[tokio::test]
async fn new_connection_share_interleaves_new_and_kept_connections() {
    for protocol in [Protocol::Http1, Protocol::H2c] {
        let settings = ClientSettings { new_connection_share: 0.5, ..steady(protocol, 2) };
        let (_replica, mut caller) = pair(Stack::Http, settings).await;
        let opening = caller.first(4).await;
        for index in [0, 2] {
            let is_reuse = |request: &Request| request.id % 4 == index && request.shared.is_some();
            assert_eq!(caller.find(is_reuse).await.port, opening[index as usize].port);
        }
        for _ in 0..4 {
            let request = caller.find(|request| request.id % 2 == 1).await;
            assert_eq!((request.outcome, request.shared), (Outcome::Ok, None));
        }
    }
}

#[tokio::test]
async fn a_pause_moves_the_schedule_and_keeps_the_connection() {
    for (stack, protocol) in KINDS {
        let (_replica, mut caller) = pair(stack, steady(protocol, 1)).await;
        let (first, every) = (caller.first(1).await.remove(0), Period::millis(20).span());
        let pause = Period::millis(500);
        caller.control.instruct(Instruction::Pause(pause)).await;
        let on_first_schedule = |id| (0..id).fold(first.due, |due, _| due + every);
        let mut seen = vec![caller.next().await];
        while seen.iter().all(|it| it.due == on_first_schedule(it.id) || it.shared.is_none()) {
            seen.push(caller.next().await);
        }
        let resumed = seen.pop().unwrap();
        assert!(resumed.due - first.due >= pause.span());
        assert_eq!(resumed.port, first.port);
        let last_before = resumed.id - 1;
        if last_before > 0 && seen.iter().all(|it| it.id != last_before) {
            caller.find(|it| it.id == last_before).await;
        }
    }
}

#[tokio::test]
async fn a_reconnect_replaces_the_connection() {
    for (stack, protocol) in KINDS {
        let (_replica, mut caller) = pair(stack, steady(protocol, 1)).await;
        let old = caller.find(|it| it.shared.is_some()).await;
        caller.control.instruct(Instruction::Reconnect).await;
        let new = caller.find(|it| it.shared.is_some() && it.shared != old.shared).await;
        assert_ne!(new.port, old.port);
        assert_eq!((new.outcome, new.answered_by), (Outcome::Ok, Some("replica".into())));
    }
}

#[tokio::test]
async fn a_request_that_times_out_has_its_port() {
    for (stack, protocol) in KINDS {
        let (silent, service) = listen().await;
        let settings = ClientSettings { timeout: Period::millis(20), ..once(protocol, 1) };
        let request = Caller::start(service, stack, settings).await.next().await;
        assert_eq!((request.outcome, request.port), (Outcome::Timeout, accept(&silent).await.1));
    }
}

#[tokio::test]
async fn an_agent_that_reads_nothing_does_not_hold_up_the_schedule() {
    // Far more than the line to the agent has room for.
    const REQUESTS: usize = 2000;
    let (listener, service) = listen().await;
    let settings = ClientSettings { every: Period::millis(1), ..steady(Protocol::Http1, 0) };
    let _unread = Caller::start(service, Stack::Http, settings).await;
    let mut accepted = 0;
    while accepted < REQUESTS && bounded(listener.accept()).await.is_ok() {
        accepted += 1;
    }
    assert_eq!(accepted, REQUESTS);
}
