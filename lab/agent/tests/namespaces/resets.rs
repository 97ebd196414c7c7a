//! A reset fault resets its connections wherever their ends are.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpListener,
    time::Duration,
};

use lab_analysis::ledger::Ledger;
use lab_model::{
    NetnsId,
    event::PodEvent,
    fault::{FaultKind, LinkFault},
    protocol::Command,
};

use crate::{
    network::{CLIENT, CLIENT6, Host, SERVER, SERVER6, at, connect, ip, knock},
    rig::{Rig, UNTIL_ENDED},
};

/// Asserts that a new connection from `caller` to `address` is refused, and an open one is reset.
fn assert_reset(rig: &mut Rig<'_>, caller: &Host, address: &str, targets: Vec<NetnsId>) {
    let network = rig.network;
    [&network.client, &network.server].iter().for_each(|host| _ = host.shell("ip link set lo up"));
    let listener = network.server.enter(|| TcpListener::bind(at(address)).unwrap());
    let mut stream = caller.enter(|| connect(at(address)).unwrap());
    let _accepted = listener.accept().unwrap();
    let peers = [CLIENT, CLIENT6, SERVER, SERVER6, "127.0.0.1", "::1"].map(ip);
    rig.execute(Command::Arm(targets.clone(), LinkFault::new(FaultKind::Rst, peers)));
    let gate = rig.open_gate(UNTIL_ENDED);

    let refusal = caller.enter(|| connect(at(address))).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream.write_all(b"request").unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);

    rig.end_gate_by_clock(gate);
    rig.execute(Command::Heal);
    let name = "target".into();
    let tallies = targets.iter().flat_map(|&netns| rig.of(netns)).filter_map(|event| match event {
        PodEvent::Tallied(tally) => Some((&name, &**tally)),
        _ => None,
    });
    let ledger = Ledger::new(&Vec::from_iter(tallies), None);
    assert!(ledger.agree && ledger.tables >= 2, "{ledger:#?}");
}

#[test]
#[ignore = "needs root"]
fn both_ends_on_loopback_are_reset() {
    for address in ["127.0.0.1", "::1"] {
        Rig::with(|mut rig| {
            let (caller, targets) = (&rig.network.server, vec![rig.server]);
            assert_reset(&mut rig, caller, address, targets);
        });
    }
}

#[test]
#[ignore = "needs root"]
fn connection_between_two_targets_is_reset() {
    Rig::with(|mut rig| {
        let (caller, targets) = (&rig.network.client, vec![rig.client, rig.server]);
        assert_reset(&mut rig, caller, SERVER, targets);
    });
}

#[test]
#[ignore = "needs root"]
fn calling_target_is_reset() {
    for address in [SERVER, SERVER6] {
        Rig::with(|mut rig| {
            let (caller, targets) = (&rig.network.client, vec![rig.client]);
            assert_reset(&mut rig, caller, address, targets);
        });
    }
}

#[test]
#[ignore = "needs root"]
fn reset_that_the_caller_drops_is_a_disagreement() {
    for client_script in ["true", "ip link set lo up; iptables-nft -A INPUT -i lo -j DROP"] {
        Rig::with(|mut rig| {
            let client = &rig.network.client;
            client.shell(client_script);
            let fault = LinkFault::new(FaultKind::Rst, [ip(SERVER)]);
            rig.execute(Command::Arm(vec![rig.client], fault));
            rig.open_gate(UNTIL_ENDED);
            client.enter(|| knock(at(SERVER)));
            let disagreements = rig.heal().1.disagreements.concat();
            assert!(disagreements.contains("and 0 drew one"), "{disagreements}");
        });
    }
}
