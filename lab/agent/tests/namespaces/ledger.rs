//! Tables, gate and witnesses agree exactly.

use std::{
    collections::BTreeSet,
    io::{self, Read, Write},
    net::TcpListener,
    sync::{Barrier, Mutex},
    thread,
};

use lab_analysis::ledger::Ledger;
use lab_model::{
    Instant, Span,
    event::{Body, PodEvent},
    fault::{Direction, FaultKind, Gate, LinkFault, Tally, Traffic},
    protocol::Command,
};

use crate::{
    network::{CLIENT, CLIENT6, SERVER, SERVER6, at, connect, ip, knock},
    repeater::Repeater,
    rig::{Rig, UNTIL_ENDED, sleep_until, slowness},
};

const KINDS: [FaultKind; 2] = [FaultKind::Rst, FaultKind::Blackhole];
const CONNECTS: u64 = 100_000;
const SYN_BYTES: u64 = 60;
/// Enough for TCP to leave slow start.
const WARM_UP_BYTES: usize = 4 << 20;

fn each_case(test: impl Fn(Rig<'_>, FaultKind) -> (Tally, Ledger) + Sync, peers: &[&str]) {
    for kind in KINDS {
        Rig::with(|mut rig| {
            rig.arm(kind, peers);
            let (tally, ledger) = test(rig, kind);
            assert_eq!(tally.tables, tally.gate, "{kind:?}");
            assert!(ledger.agree && ledger.probes > 0, "{kind:?}: {ledger:#?}");
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_hundred_thousand_connects_are_counted_exactly() {
    let connects = CONNECTS / u64::from(slowness()).pow(2);
    let test = |mut rig: Rig<'_>, _| {
        rig.open_gate(UNTIL_ENDED);
        let knock_half = || {
            rig.network.client.join();
            (0..connects / 2).for_each(|_| knock(at(SERVER)));
        };
        thread::scope(|scope| drop([scope.spawn(knock_half), scope.spawn(knock_half)]));
        let (tally, ledger) = rig.heal();
        assert_eq!(tally.gate.inbound, Traffic { packets: connects, bytes: connects * SYN_BYTES });
        (tally, ledger)
    };
    each_case(test, &[CLIENT]);
}

#[test]
#[ignore = "needs root"]
fn a_fault_on_one_port_hits_only_that() {
    for kind in KINDS {
        Rig::with(|mut rig| {
            let (aimed, port) = (at(SERVER), Some(at(SERVER).port()));
            let other = std::net::SocketAddr::new(aimed.ip(), aimed.port() + 1);
            let fault = LinkFault { port, ..LinkFault::new(kind, [ip(CLIENT)]) };
            rig.execute(Command::Arm(vec![rig.server], fault));
            rig.open_gate(UNTIL_ENDED);
            let _listener = rig.network.server.enter(|| TcpListener::bind(other).unwrap());
            rig.network.client.enter(|| {
                connect(other).unwrap();
                (0..3).for_each(|_| knock(aimed));
            });
            let (tally, ledger) = rig.heal();
            assert!(ledger.agree, "{ledger:#?}");
            assert_eq!((tally.tables.total().packets, tally.witness.arrived), (3, 3));
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_bulk_transfer_both_ways_is_counted_exactly() {
    let with_large_packets = Mutex::new(BTreeSet::new());
    let test = |mut rig: Rig<'_>, kind| {
        let listener = rig.network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
        let pair = || {
            (
                rig.network.client.enter(|| connect(at(SERVER)).unwrap()),
                listener.accept().unwrap().0,
            )
        };
        let (up, (down_receiver, down_sender)) = (pair(), pair());
        let pairs = [(&up.0, &up.1), (&down_sender, &down_receiver)];
        for socket in pairs.into_iter().flat_map(<[_; 2]>::from) {
            socket.set_read_timeout(Some(Span::millis(50).to_wait())).unwrap();
            socket.set_write_timeout(Some(Span::millis(50).to_wait())).unwrap();
        }
        let goes_on =
            |step: io::Result<usize>| !step.is_err_and(|it| it.kind() != io::ErrorKind::WouldBlock);
        let (data, at_full_speed) = (&vec![0; 1 << 20], &Barrier::new(pairs.len() + 1));
        thread::scope(|scope| {
            let traffic = Repeater::new(scope);
            for (mut sender, mut receiver) in pairs {
                let (mut room, mut warming_up) = (data.clone(), WARM_UP_BYTES);
                traffic.repeat(move || goes_on(sender.write(data)));
                traffic.repeat(move || {
                    let read = receiver.read(&mut room);
                    if warming_up > 0 {
                        warming_up = warming_up.saturating_sub(*read.as_ref().unwrap_or(&0));
                        if warming_up == 0 {
                            at_full_speed.wait();
                        }
                    }
                    goes_on(read)
                });
            }
            at_full_speed.wait();
            let gate = rig.open_gate_by_clock();
            let hit = |way| move |it: &_| matches!(it, PodEvent::Hit { direction, .. } if *direction == way);
            rig.wait_since(gate.start, rig.server, hit(Direction::Inbound));
            if kind == FaultKind::Blackhole {
                rig.wait_since(gate.start, rig.server, hit(Direction::Outbound));
            }
            rig.end_gate_by_clock(gate);
        });
        let (tally, ledger) = rig.heal();
        let Traffic { packets, bytes } = tally.gate.total();
        if bytes > packets * 1500 {
            with_large_packets.lock().unwrap().insert(format!("{kind:?}"));
        }
        assert_eq!(tally.gate.outbound.packets > 0, kind == FaultKind::Blackhole);
        (tally, ledger)
    };
    // On a busy machine the gate may open on a transfer that has stalled, and hit small packets.
    let covers_each_case = (0..5).any(|_| {
        each_case(test, &[CLIENT]);
        with_large_packets.lock().unwrap().len() == KINDS.len()
    });
    assert!(covers_each_case, "packets held several segments only in {with_large_packets:?}");
}

#[test]
#[ignore = "needs root"]
fn dense_traffic_of_both_families_is_hit_only_inside_the_gate() {
    let test = |mut rig: Rig<'_>, _| {
        let client = &rig.network.client;
        let answered = |it: &_| matches!(it, PodEvent::ResetSent(_));
        let gate = client.enter(|| thread::scope(|scope| {
            let traffic = Repeater::new(scope);
            for server in [SERVER, SERVER6].map(at) {
                traffic.repeat(move || {
                    knock(server);
                    true
                });
            }
            rig.wait_for(rig.server, answered);
            let gate = rig.open_gate_by_clock();
            for peer in [CLIENT, CLIENT6].map(ip) {
                rig.wait_for(rig.server, |it| matches!(it, PodEvent::Hit { segment, .. } if segment.flow.remote.ip() == peer));
            }
            let gate = rig.end_gate_by_clock(gate);
            rig.wait_for(rig.server, answered);
            gate
        }));
        let outcome = rig.heal();
        let (mut families, mut answered_outside) = ([false; 2], false);
        for event in &rig.events {
            let is_inside = (gate.start..gate.end).contains(&event.stamp.latest);
            match event.body {
                Body::Pod { what: PodEvent::Hit { segment, .. }, .. } => {
                    assert!(is_inside, "{event:?} is outside {gate:?}");
                    families[usize::from(segment.flow.remote.is_ipv6())] = true;
                }
                Body::Pod { what: PodEvent::ResetSent(_), .. } => answered_outside |= !is_inside,
                _ => {}
            }
        }
        assert_eq!((families, answered_outside), ([true; 2], true));
        outcome
    };
    each_case(test, &[CLIENT, CLIENT6]);
}

#[test]
#[ignore = "needs root"]
fn a_fault_spares_others_and_ends_by_itself() {
    Rig::with(|mut rig| {
        let _listener = rig.network.server.enter(|| TcpListener::bind(("::", 8080)).unwrap());
        let client = &rig.network.client;
        let reaches = |server| client.enter(|| connect(at(server)).is_ok());
        rig.arm(FaultKind::Rst, &[CLIENT]);
        assert!(reaches(SERVER), "a closed gate matches nothing");
        rig.open_gate(UNTIL_ENDED);
        assert!(!reaches(SERVER) && reaches(SERVER6));
        let gate = rig.open_gate(Span::millis(50));
        sleep_until(gate.end);
        assert!(reaches(SERVER), "nothing but the clock has ended it");
    });
}

#[test]
#[ignore = "needs root"]
fn retransmission_during_the_heal_does_not_count_as_straddling() {
    Rig::with(|mut rig| {
        let _listener = rig.network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
        rig.arm(FaultKind::Blackhole, &[CLIENT]);
        let gate = rig.open_gate(UNTIL_ENDED);
        let client = &rig.network.client;
        thread::scope(|scope| {
            scope.spawn(|| client.enter(|| connect(at(SERVER)).unwrap()));
            rig.wait_since(gate.start, rig.server, |event| matches!(event, PodEvent::Hit { .. }));
            // A heal begins like this, before it deletes the rules.
            rig.execute(Command::SetGate(Gate { start: Instant(0), end: Instant(0) }));
        });
        let (tally, ledger) = rig.heal();
        assert!(ledger.agree && tally.witness.straddled_end == 0, "{ledger:#?}");
    });
}
