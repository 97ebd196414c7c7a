//! A fault beside the rules of the namespace's owner, who notices nothing but the fault.

use std::net::TcpListener;

use lab_model::{
    fault::{Direction, FaultKind, LinkFault, Loss},
    protocol::Command,
};

use crate::{
    network::{CLIENT, CLIENT6, Host, SERVER, at, connect, ip},
    rig::{Rig, UNTIL_ENDED, bind_udp},
};

const BACKENDS: [&str; 2] = ["nft", "legacy"];
const NATIVE_FILTER_TABLE: &str = "nft add table ip filter
    nft add chain ip filter INPUT '{ type filter hook input priority 0; }'
    nft add rule ip filter INPUT udp dport '{ 7, 9 }' ct state new drop";

/// Every table of both backends, with no comments or counters.
fn list_tables(host: &Host) -> String {
    host.shell(
        "nft --stateless list ruleset 2>/dev/null; cat /proc/net/ip*_tables_names
         iptables-legacy-save | grep '^-' || true",
    )
}

#[test]
#[ignore = "needs root"]
fn tables_are_as_before_after_a_heal_or_the_agents_exit() {
    let add_rule = BACKENDS.map(|backend| format!("iptables-{backend} -A INPUT -j ACCEPT"));
    for owner_rules in ["true", NATIVE_FILTER_TABLE, &add_rule[0], &add_rule[1]] {
        Rig::with(|mut rig| {
            let server = &rig.network.server;
            server.shell(owner_rules);
            let before = list_tables(server);
            rig.arm(FaultKind::Rst, &[CLIENT, CLIENT6]);
            assert_ne!(list_tables(server), before);
            let second_fault = LinkFault::new(FaultKind::Blackhole, [ip(CLIENT)]);
            let refusal = rig.agent.execute(Command::Arm(vec![rig.server], second_fault));
            assert!(refusal.unwrap_err().to_string().contains("already has a fault"));
            let _listener = server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
            rig.open_gate(UNTIL_ENDED);
            rig.network.client.enter(|| connect(at(SERVER))).unwrap_err();
            rig.assert_hits(1);
            assert_eq!(list_tables(server), before);
            rig.arm(FaultKind::Blackhole, &[CLIENT]);
            drop(rig.agent);
            assert_eq!(list_tables(server), before);
        });
    }
}

#[test]
#[ignore = "needs root"]
fn backup_taken_during_a_fault_restores_during_and_after_it() {
    for backend in BACKENDS {
        Rig::with(|mut rig| {
            let server = &rig.network.server;
            server.shell(&format!("iptables-{backend} -t mangle -A INPUT -p udp -j ACCEPT"));
            let list_rules = || server.shell(&format!("iptables-{backend}-save | grep '^-'"));
            let before = list_rules();
            rig.arm(FaultKind::Rst, &[CLIENT]);
            rig.open_gate(UNTIL_ENDED);
            let backup = server.shell(&format!("iptables-{backend}-save"));
            let restore_backup = || server.feed(&[&format!("iptables-{backend}-restore")], &backup);
            server.shell("nft flush ruleset");
            restore_backup();
            let _listener = server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
            rig.network.client.enter(|| connect(at(SERVER))).unwrap_err();
            rig.assert_hits(1);
            restore_backup();
            assert_eq!(list_rules(), before);
        });
    }
}

#[test]
#[ignore = "needs root"]
fn packet_marks_do_not_change_what_is_hit() {
    const DATAGRAM_COUNT: u64 = 100;
    let owner_rules = [
        ["PREROUTING -j CONNMARK --restore-mark", "INPUT -j CONNMARK --save-mark"],
        ["INPUT -j MARK --set-mark 1", "OUTPUT -j ACCEPT"],
        ["PREROUTING -j MARK --set-mark 0x2000", "OUTPUT -j ACCEPT"],
    ];
    for rules in owner_rules {
        Rig::with(|mut rig| {
            for rule in rules {
                rig.network.server.shell(&format!("iptables-legacy -t mangle -A {rule}"));
            }
            let sender = bind_udp(&rig.network.client, CLIENT);
            let receiver = bind_udp(&rig.network.server, SERVER);
            let (only, loss) = (Some(Direction::Inbound), Some(Loss { share: 0.2, seed: 1 }));
            rig.arm_with(LinkFault {
                only,
                loss,
                ..LinkFault::new(FaultKind::Blackhole, [ip(CLIENT)])
            });
            let gate = rig.open_gate(UNTIL_ENDED);
            (0..DATAGRAM_COUNT).for_each(|_| _ = sender.send_to(b"in", at(SERVER)).unwrap());
            rig.end_gate_by_clock(gate);
            sender.send_to(&[], at(SERVER)).unwrap();
            let delivered = (0..).take_while(|_| receiver.recv(&mut [0; 2]).unwrap() > 0).count();
            assert!((60..DATAGRAM_COUNT).contains(&(delivered as u64)), "{rules:?}: {delivered}");
            rig.assert_hits(DATAGRAM_COUNT - delivered as u64);
        });
    }
}
