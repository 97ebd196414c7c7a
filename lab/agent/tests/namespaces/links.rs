//! The ledger agrees where one packet at a device is not one packet at the rules.

use std::{net::SocketAddr, os::fd::AsRawFd};

use lab_analysis::ledger::Ledger;
use lab_model::{
    Instant,
    event::PodEvent,
    fault::{FaultKind, IpNet, LinkFault},
    protocol::Command,
};
use nix::libc;
use socket2::{Domain, Socket, Type};

use crate::{
    network::{CLIENT, CLIENT6, PORT, SERVER, SERVER6, at, connect, ip, knock},
    rig::{Rig, UNTIL_ENDED, bind_udp},
};

fn open_blackhole_for_all_peers(rig: &mut Rig<'_>) -> Instant {
    let peers: [IpNet; 2] = ["0.0.0.0/0", "fd00:1::/64"].map(|range| range.parse().unwrap());
    rig.arm_with(LinkFault::new(FaultKind::Blackhole, peers));
    rig.open_gate(UNTIL_ENDED).start
}

fn is_hit(event: &PodEvent) -> bool {
    matches!(event, PodEvent::Hit { .. })
}

#[test]
#[ignore = "needs root"]
fn packet_on_stacked_devices_is_counted_once() {
    let configure_upper = format!(
        "ip addr add {SERVER}/24 dev upper; ip link set upper up; ip route add default via 10.0.2.1"
    );
    // The bridge has its port's address in the first case, and its own in the second. Only the
    // first sends its frames through `br_netfilter`.
    let server_scripts = [
        "ip link add upper type bridge; ip link set eth0 master upper",
        "ip link add upper address 02:00:00:00:00:01 type bridge; ip link set eth0 master upper
         file=/proc/sys/net/bridge/bridge-nf-call-iptables; [ ! -e $file ] || echo 0 >$file",
        "ip link add upper link eth0 type macvlan mode bridge",
        "",
    ];
    for script in server_scripts {
        Rig::with(|mut rig| {
            let (router, server) = (&rig.network.router, &rig.network.server);
            server.shell(&format!("ip addr flush dev eth0\n{script}"));
            if script.is_empty() {
                // A macvlan whose lower device is in another namespace.
                let (router_id, server_id) = (router.thread.0, server.thread.0);
                server.shell(&format!("ip link set eth0 netns {router_id}"));
                router.shell(&format!(
                    "ip link set eth0 up; echo 8 >/proc/sys/net/ipv4/conf/eth0/arp_ignore
                     ip link add upper link eth0 netns {server_id} type macvlan"
                ));
            }
            server.shell(&configure_upper);
            router.shell("ip neigh flush all");
            let refuse_connect = || rig.network.client.enter(|| connect(at(SERVER))).unwrap_err();
            refuse_connect();
            rig.arm(FaultKind::Rst, &[CLIENT]);
            rig.open_gate(UNTIL_ENDED);
            (0..3).for_each(|_| _ = refuse_connect());
            rig.assert_hits(3);
            rig.network.server.enter(|| connect(at(CLIENT))).unwrap_err();
            rig.execute(Command::Flush);
            let count =
                |is_kind: fn(&&PodEvent) -> bool| rig.of(rig.server).filter(is_kind).count();
            let sent = count(|event| matches!(event, PodEvent::ResetSent(_)));
            let received = count(|event| matches!(event, PodEvent::ResetReceived(_)));
            assert_eq!((sent, received), (1, 1), "{script}");
        });
    }
}

#[test]
#[ignore = "needs root"]
fn multicast_is_hit_only_in_joined_groups() {
    Rig::with(|mut rig| {
        let sender = bind_udp(&rig.network.router, "10.0.2.1");
        let start = open_blackhole_for_all_peers(&mut rig);
        for group in ["239.1.2.3", "224.0.0.1"] {
            sender.send_to(&[], at(group)).unwrap();
        }
        rig.wait_since(start, rig.server, is_hit);
        assert_eq!(rig.assert_hits(1).witness.unpaired, 1);
    });
}

#[test]
#[ignore = "needs root"]
fn fragmented_datagram_is_hit_once_with_and_without_conntrack() {
    for server_script in
        ["true", "nft add table inet t; nft add chain inet t c; nft add rule inet t c ct state new"]
    {
        for (client, server) in [(CLIENT, SERVER), (CLIENT6, SERVER6)] {
            Rig::with(|mut rig| {
                rig.network.server.shell(server_script);
                let start = open_blackhole_for_all_peers(&mut rig);
                bind_udp(&rig.network.client, client).send_to(&[0; 4000], at(server)).unwrap();
                rig.wait_since(start, rig.server, is_hit);
                assert_eq!(rig.assert_hits(1).witness.unpaired, 1);
            });
        }
    }
}

#[test]
#[ignore = "needs root"]
fn datagram_with_a_lost_fragment_is_not_counted() {
    Rig::with(|mut rig| {
        rig.network.router.shell("iptables-nft -A FORWARD --fragment -j DROP");
        let start = open_blackhole_for_all_peers(&mut rig);
        let sender = bind_udp(&rig.network.client, CLIENT);
        for length in [4000, 0] {
            sender.send_to(&vec![0; length], at(SERVER)).unwrap();
        }
        rig.wait_since(start, rig.server, is_hit);
        assert_eq!(rig.assert_hits(1).witness.arrived_unpaired, 1);
    });
}

#[test]
#[ignore = "needs root"]
#[expect(unsafe_code, reason = "no crate of the workspace wraps IPV6_DSTOPTS")]
fn segment_behind_an_ipv6_extension_header_is_counted() {
    /// A header with only a PadN option.
    const OPTIONS: [u8; 8] = [0, 0, 1, 4, 0, 0, 0, 0];
    Rig::with(|mut rig| {
        let peers = [ip(CLIENT6)];
        rig.arm_with(LinkFault { port: Some(PORT), ..LinkFault::new(FaultKind::Rst, peers) });
        rig.open_gate(UNTIL_ENDED);
        let socket = rig.network.client.enter(|| Socket::new(Domain::IPV6, Type::STREAM, None));
        let (socket, address): (_, SocketAddr) = (socket.unwrap(), at(SERVER6));
        let (fd, level, name) = (socket.as_raw_fd(), libc::IPPROTO_IPV6, libc::IPV6_DSTOPTS);
        // SAFETY: the pointer and the length are those of `OPTIONS`.
        assert_eq!(unsafe { libc::setsockopt(fd, level, name, OPTIONS.as_ptr().cast(), 8) }, 0);
        socket.connect(&address.into()).unwrap_err();
        assert_eq!(rig.assert_hits(1).gate.inbound.bytes, 40 + 8 + 40);
    });
}

#[test]
#[ignore = "needs root"]
fn ledger_agrees_while_an_ipv6_link_comes_up() {
    for kind in [FaultKind::Rst, FaultKind::Blackhole] {
        Rig::with(|mut rig| {
            let (router, server) = (&rig.network.router, &rig.network.server);
            router.shell("ip link set to2 down; echo 1 >/proc/sys/net/ipv6/conf/to2/accept_dad");
            server.shell("echo 1 >/proc/sys/net/ipv6/conf/eth0/accept_dad");
            rig.arm_with(LinkFault::new(kind, ["::/0".parse::<IpNet>().unwrap()]));
            let gate = rig.open_gate(UNTIL_ENDED);
            router.shell("ip link set to2 up; ip addr add fd00:2::1/64 dev to2 nodad");
            router.enter(|| knock(at(SERVER6)));
            let is_inbound_hit = |event: &PodEvent| matches!(event, PodEvent::Hit { segment, .. } if segment.flow.remote.ip() == ip("fd00:2::1"));
            rig.wait_since(gate.start, rig.server, is_inbound_hit);
            rig.end_gate_by_clock(gate);
            // The router is not probed, so its receipt of a reset is not seen.
            let ledger = Ledger::new(&[(&"server".into(), &rig.heal().0)], None);
            assert!(ledger.agree, "{ledger:#?}");
        });
    }
}
