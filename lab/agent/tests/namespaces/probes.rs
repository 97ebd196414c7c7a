//! Each probe reports exactly what was done, and only in the namespaces that it was given.

use std::{net::TcpListener, process, thread};

use lab_agent::{Options, Scope};
use lab_model::{
    Pid,
    event::{Flow, PodEvent},
    fault::{Bystander, FaultKind},
    protocol::{Command, Target},
};
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd,
};

use crate::{
    network::{CLIENT, CLIENT6, Network, PORT, SERVER, SERVER6, at, connect, ip, knock},
    rig::{Rig, UNTIL_ENDED},
};

#[test]
#[ignore = "needs root"]
fn the_trial_passes() {
    lab_agent::trial().unwrap();
}

#[test]
#[ignore = "needs root"]
fn listeners_connects_and_resets() {
    for server in [SERVER, SERVER6].map(at) {
        Rig::with(|mut rig| {
            let listener = rig.network.server.enter(|| TcpListener::bind(server).unwrap());
            let stream = rig.network.client.enter(|| connect(server).unwrap());
            let (_accepted, _) = listener.accept().unwrap();
            drop(listener);
            rig.network.client.enter(|| connect(server)).unwrap_err();
            rig.execute(Command::Flush);

            let good = Flow { local: stream.local_addr().unwrap(), remote: server };
            let of_client: Vec<_> = rig.of(rig.client).skip(1).collect();
            let [
                PodEvent::SynSent(first),
                PodEvent::Connected(connected),
                PodEvent::SynSent(second),
                PodEvent::ResetReceived(received),
                PodEvent::ConnectFailed { flow: failed, errno },
            ] = of_client[..]
            else {
                panic!("{of_client:#?}")
            };
            assert_eq!([*first, *connected], [good; 2]);
            assert_eq!([received.flow, *failed], [*second; 2]);
            assert_eq!(*errno, Errno::ECONNREFUSED as u32);

            let of_server: Vec<_> = rig.of(rig.server).skip(1).collect();
            let [
                PodEvent::Listening(PORT),
                PodEvent::ListenerClosed(PORT),
                PodEvent::ResetSent(sent),
            ] = of_server[..]
            else {
                panic!("{of_server:#?}")
            };
            assert_eq!((sent.flow.remote, sent.ack), (second.local, received.ack));
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_black_holed_syn_is_sent_again() {
    Rig::with(|mut rig| {
        let _listener = rig.network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
        rig.arm(FaultKind::Blackhole, &[CLIENT]);
        let gate = rig.open_gate(UNTIL_ENDED);
        let client = &rig.network.client;
        let stream = thread::scope(|scope| {
            let connecting = scope.spawn(|| client.enter(|| connect(at(SERVER)).unwrap()));
            rig.wait_since(gate.start, rig.server, |it| matches!(it, PodEvent::Hit { .. }));
            rig.end_gate_by_clock(gate);
            connecting.join().unwrap()
        });
        rig.heal();
        let flow = Flow { local: stream.local_addr().unwrap(), remote: at(SERVER) };
        assert!(rig.of(rig.client).any(|it| *it == PodEvent::Retransmitted { flow, segments: 1 }));
        let hit = |it: &PodEvent| matches!(it, PodEvent::Hit { segment, .. } if segment.flow.remote == flow.local);
        assert!(rig.of(rig.server).any(hit));
    });
}

#[test]
#[ignore = "needs root"]
fn an_unhandled_sigterm_and_the_exit() {
    Rig::with(|mut rig| {
        let mut child =
            rig.network.server.enter(|| process::Command::new("sleep").arg("60").spawn().unwrap());
        let pid = Pid(child.id());
        kill(unistd::Pid::from_raw(pid.0 as i32), Signal::SIGTERM).unwrap();
        child.wait().unwrap();
        rig.execute(Command::Flush);
        let seen: Vec<_> = rig.of(rig.server).skip(1).cloned().collect();
        assert_eq!(
            seen,
            [PodEvent::Signalled { pid, signal: 15 }, PodEvent::Exited { pid, status: 15 }]
        );
    });
}

#[test]
#[ignore = "needs root"]
fn other_namespaces_are_not_seen_and_the_own_one_is_refused() {
    Rig::with(|mut rig| {
        rig.execute(Command::Flush);
        let strangers = Network::new();
        strangers.client.enter(|| knock(at(SERVER)));
        assert_eq!(rig.agent.drain().unwrap(), []);
        let own = rig.agent.attach("own".into(), &Target::Process(rig.network.router.thread));
        assert!(own.unwrap_err().to_string().contains("own network namespace"));
    });
}

#[test]
#[ignore = "needs root"]
fn accepts_drops_and_bystanders_are_seen_only_when_asked_for() {
    for (scope, expected) in [(Scope::Attached, 1), (Scope::Router, 0)] {
        Rig::with_options(Options::new("router".into(), scope), |mut rig| {
            let _listener = rig.network.server.enter(|| TcpListener::bind(at(SERVER6)).unwrap());
            rig.arm(FaultKind::Rst, &[CLIENT]);
            rig.open_gate(UNTIL_ENDED);
            let _open = rig.network.client.enter(|| {
                connect(at(SERVER)).unwrap_err();
                connect(at(SERVER6)).unwrap()
            });
            let (tally, ledger) = rig.heal();
            assert!(ledger.agree, "{ledger:#?}");
            let handshake = Bystander {
                address: ip(CLIENT6),
                is_peer: false,
                port: PORT,
                is_tcp: true,
                packets: 3,
            };
            assert_eq!(tally.bystanders, vec![handshake; expected]);
            let (mut accepted, mut rejected) = (0, 0);
            for event in rig.of(rig.server) {
                match event {
                    PodEvent::Accepted(flow) if flow.local == at(SERVER6) => accepted += 1,
                    PodEvent::Dropped { flow, reason } if flow.local == at(SERVER) => {
                        assert_eq!(reason, "netfilter_drop");
                        rejected += 1;
                    }
                    _ => {}
                }
            }
            assert_eq!((accepted, rejected), (expected, expected));
        });
    }
}
