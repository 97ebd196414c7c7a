//! Faults on ranges, in one direction, on a share of the packets, and by turns.

use std::io;

use lab_model::{
    Instant, Period, Span,
    event::{Body, PodEvent},
    fault::{Direction, FaultKind, Flap, IpNet, LinkFault, Loss},
};

use crate::{
    network::{CLIENT, CLIENT6, SERVER, SERVER6, at, connect, ip},
    rig::{Rig, UNTIL_ENDED, bind_udp, slowness},
};

fn ranges(texts: &[&str]) -> Vec<IpNet> {
    texts.iter().map(|it| it.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs root"]
fn a_range_takes_its_own_addresses_and_no_others() {
    let cases: [(&[&str], _); 5] = [
        (&["10.0.1.0/24", "10.0.1.2/32", "10.0.0.0/8"], [true, false]),
        (&["10.0.1.4/30", "fd00:1::/64"], [false, true]),
        (&["::/0"], [false, true]),
        (&["0.0.0.0/0"], [true, false]),
        (&["10.0.1.0/31", "fd00:1::3/128"], [false, false]),
    ];
    for (peers, expected) in cases {
        Rig::with(|mut rig| {
            let _listener = rig.network.server.enter(|| std::net::TcpListener::bind(at("::")));
            rig.arm_with(LinkFault::new(FaultKind::Rst, ranges(peers)));
            rig.open_gate(UNTIL_ENDED);
            let is_cut = |server| rig.network.client.enter(|| connect(at(server)).is_err());
            assert_eq!([SERVER, SERVER6].map(is_cut), expected, "{peers:?}");
            let (_, ledger) = rig.heal();
            let cut: u64 = expected.into_iter().map(u64::from).sum();
            assert!(ledger.agree && ledger.probes == cut, "{peers:?}: {ledger:#?}");
        });
    }
}

#[test]
#[ignore = "needs root"]
fn loopback_peer_is_hit_beside_a_range_that_contains_it() {
    Rig::with(|mut rig| {
        let server = &rig.network.server;
        server.shell("ip link set lo up");
        rig.arm_with(LinkFault::new(FaultKind::Blackhole, ranges(&["127.0.0.1/32", "0.0.0.0/0"])));
        rig.open_gate(UNTIL_ENDED);
        let socket = bind_udp(server, "0.0.0.0");
        let is_cut = |address| socket.send_to(&[], at(address)).is_err();
        assert_eq!(["127.0.0.1", CLIENT, SERVER].map(is_cut), [true, true, false]);
        rig.assert_hits(2);
    });
}

#[test]
#[ignore = "needs root"]
fn a_black_hole_in_one_direction_leaves_the_other_open() {
    for only in [Direction::Inbound, Direction::Outbound] {
        Rig::with(|mut rig| {
            let client = bind_udp(&rig.network.client, CLIENT);
            let server = bind_udp(&rig.network.server, SERVER);
            let both_ways = LinkFault::new(FaultKind::Blackhole, [ip(CLIENT)]);
            rig.arm_with(LinkFault { only: Some(only), ..both_ways });
            rig.open_gate(UNTIL_ENDED);
            let since = Instant::now();
            client.send_to(b"in", at(SERVER)).unwrap();
            let sent = server.send_to(b"out", at(CLIENT)).map_err(|error| error.kind());
            rig.wait_since(since, rig.server, |it| matches!(it, PodEvent::Hit { .. }));
            let (open, cut) = match only {
                Direction::Inbound => (client, server),
                Direction::Outbound => (server, client),
            };
            assert_eq!(sent.is_err(), only == Direction::Outbound);
            open.recv(&mut [0; 8]).unwrap();
            cut.set_nonblocking(true).unwrap();
            assert_eq!(cut.recv(&mut [0; 8]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
            let (_, ledger) = rig.heal();
            assert!(ledger.agree && ledger.probes == 1, "{only:?}: {ledger:#?}");
        });
    }
}

/// Sends numbered datagrams through a loss, and gives the numbers of those that were delivered.
fn survivors(loss: Loss, count: u16) -> Vec<u16> {
    let mut delivered = Vec::new();
    Rig::with(|mut rig| {
        let (client, server) =
            (bind_udp(&rig.network.client, CLIENT), bind_udp(&rig.network.server, SERVER));
        let (marker, marked) =
            (bind_udp(&rig.network.client, CLIENT6), bind_udp(&rig.network.server, SERVER6));
        let blackhole = LinkFault::new(FaultKind::Blackhole, [ip(CLIENT)]);
        let only = Some(Direction::Inbound);
        rig.arm_with(LinkFault { only, loss: Some(loss), ..blackhole });
        rig.open_gate(UNTIL_ENDED);
        server.set_nonblocking(true).unwrap();
        for number in 0..count {
            client.send_to(&number.to_be_bytes(), at(SERVER)).unwrap();
            // One that no fault touches follows, so that the first has met its fate.
            marker.send_to(&[], at(SERVER6)).unwrap();
            marked.recv(&mut []).unwrap();
            let mut bytes = [0; 2];
            while server.recv(&mut bytes).is_ok() {
                delivered.push(u16::from_be_bytes(bytes));
            }
        }
        let (tally, ledger) = rig.heal();
        assert!(ledger.agree, "{ledger:#?}");
        let passed = delivered.len() as u64;
        assert_eq!((tally.witness.spared, ledger.tables), (passed, u64::from(count) - passed));
    });
    delivered
}

#[test]
#[ignore = "needs root"]
fn a_loss_takes_its_share_and_its_seed_chooses_which() {
    let (loss, count) = (|seed| Loss { share: 0.3, seed }, 5000 / slowness());
    let [first, again] = [(); 2].map(|()| survivors(loss(7), count));
    let (mean, deviation) = (0.7 * f64::from(count), (0.7 * 0.3 * f64::from(count)).sqrt());
    assert!((first.len() as f64 - mean).abs() < 5.0 * deviation, "{}", first.len());
    assert_eq!(first, again);
    assert_ne!(first, survivors(loss(8), count));
    assert!(survivors(Loss { share: 1.0, seed: 7 }, 100).is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_flapping_gate_refuses_connects_only_in_its_turns() {
    let flap = Flap { open: Period::millis(30), closed: Period::millis(70) };
    Rig::with(|mut rig| {
        let listener =
            rig.network.server.enter(|| std::net::TcpListener::bind(at(SERVER)).unwrap());
        listener.set_nonblocking(true).unwrap();
        let steady = LinkFault::new(FaultKind::Rst, [ip(CLIENT)]);
        rig.arm_with(LinkFault { flap: Some(flap), ..steady });
        let gate = rig.open_gate_by_clock();
        // Even turns are open.
        let turn = |at: Instant| {
            let (time, period) = ((at - gate.start).0, Span::millis(100).0);
            time / period * 2 + i64::from(time % period >= flap.open.span().0)
        };
        rig.network.client.enter(|| {
            let (mut turns_seen, mut last) = ([0; 2], None);
            while turns_seen.iter().any(|&seen| seen < 5) {
                let began = turn(Instant::now());
                let outcome = connect(at(SERVER));
                if began == turn(Instant::now()) {
                    assert_eq!(outcome.is_err(), began % 2 == 0, "in turn {began}");
                    turns_seen[began as usize % 2] +=
                        usize::from(last.replace(began) != Some(began));
                }
                while listener.accept().is_ok() {}
            }
        });
        rig.end_gate_by_clock(gate);
        let (_, ledger) = rig.heal();
        assert!(ledger.agree, "{ledger:#?}");
        let hits = rig
            .events
            .iter()
            .filter(|it| matches!(it.body, Body::Pod { what: PodEvent::Hit { .. }, .. }));
        let turns: Vec<_> = hits.map(|hit| turn(hit.stamp.latest)).collect();
        assert!(turns.len() as u64 == ledger.probes && turns.iter().all(|turn| turn % 2 == 0));
    });
}
