//! The backends that a router chose, and the deletion of entries that lead to former ones.

use std::{
    net::{TcpListener, TcpStream},
    time::Duration,
};

use lab_model::{
    event::{NodeEvent, Route},
    protocol::Command,
};

use crate::{
    commits::{SERVICE, iptables_chains},
    network::{CLIENT, OTHER_SERVER, SERVER, SERVER6, at, connect, ip},
    rig::Rig,
};

/// How many entries it deleted.
fn sweep(rig: &mut Rig<'_>) -> u64 {
    rig.execute(Command::DeleteStaleEntries);
    match rig.of_router().last() {
        Some((_, &NodeEvent::StaleEntriesDeleted(count))) => count,
        other => panic!("{other:?}"),
    }
}

#[test]
#[ignore = "needs root"]
fn the_chosen_backend_is_seen_and_its_stale_entry_can_be_deleted() {
    Rig::with(|mut rig| {
        let _listener = rig.network.server.enter(|| TcpListener::bind(at("0.0.0.0")).unwrap());
        rig.execute(Command::FollowService(ip(SERVICE)));
        let (mut open, mut wanted) = (Vec::new(), Vec::new());
        for backend in [SERVER, OTHER_SERVER] {
            iptables_chains(&rig.network.router, &[backend], 0);
            let stream = rig.network.client.enter(|| connect(at(SERVICE)).unwrap());
            let client = stream.local_addr().unwrap();
            wanted.push(NodeEvent::Routed(Route {
                client,
                service: at(SERVICE),
                backend: at(backend),
            }));
            open.push(stream);
        }
        open.push(rig.network.client.enter(|| connect(at(SERVER)).unwrap()));
        assert_eq!(open[0].local_addr().unwrap().ip(), ip(CLIENT));
        for deleted in [1, 0] {
            rig.execute(Command::DeleteStaleEntries);
            wanted.push(NodeEvent::StaleEntriesDeleted(deleted));
        }
        let seen =
            rig.of_router().map(|(_, it)| it).filter(|it| !matches!(it, NodeEvent::Commit { .. }));
        assert_eq!(seen.cloned().collect::<Vec<_>>(), wanted);
    });
}

#[test]
#[ignore = "needs root"]
fn later_sweeps_leave_no_stale_entry_whatever_the_probes_saw_of_it() {
    // The ring holds the events of a few connects.
    Rig::with_ring(4096, |mut rig| {
        let network = rig.network;
        let _listener = network.server.enter(|| TcpListener::bind(at("0.0.0.0")).unwrap());
        let call = || network.client.enter(|| connect(at(SERVICE)).unwrap());
        let sweep_for = |rig: &mut Rig<'_>, backend| {
            iptables_chains(&network.router, &[backend], 0);
            sweep(rig)
        };
        iptables_chains(&network.router, &[SERVER], 0);
        let _before_following = call();
        rig.execute(Command::Flush);
        rig.execute(Command::FollowService(ip(SERVICE)));
        assert_eq!(sweep(&mut rig), 0);
        let _seen = call();
        rig.execute(Command::Flush);
        assert_eq!(sweep_for(&mut rig, OTHER_SERVER), 2);

        // This SYN waits in the router for a neighbour that never answers.
        network.server.shell(&format!("ip addr del {OTHER_SERVER}/24 dev eth0"));
        network.router.shell(&format!("ip neigh flush to {OTHER_SERVER}"));
        let briefly = || TcpStream::connect_timeout(&at(SERVICE), Duration::from_millis(50));
        network.client.enter(briefly).unwrap_err();
        rig.execute(Command::Flush);
        assert_eq!(sweep_for(&mut rig, SERVER), 1);

        let overflowing = Vec::from_iter((0..60).map(|_| call()));
        rig.execute(Command::Flush);
        assert_eq!(sweep_for(&mut rig, OTHER_SERVER), overflowing.len() as u64);
        let routes = rig.of_router().filter(|it| matches!(it.1, NodeEvent::Routed(_)));
        assert!(routes.count() < overflowing.len(), "the ring lost nothing");
    });
}

#[test]
#[ignore = "needs root"]
fn an_entry_of_ipv6_is_found_by_its_ports() {
    const SERVICE6: &str = "fd00:96::10";
    Rig::with(|mut rig| {
        let network = rig.network;
        let point_at = |backend| {
            let dnat = format!("-d {SERVICE6} -p tcp -j DNAT --to-destination {}", at(backend));
            let rules = format!("*nat\n-A PREROUTING {dnat}\nCOMMIT\n");
            network.router.feed(&["ip6tables-nft-restore"], &rules);
        };
        let _listener = network.server.enter(|| TcpListener::bind(at(SERVER6)).unwrap());
        point_at(SERVER6);
        rig.execute(Command::FollowService(ip(SERVICE6)));
        assert_eq!(sweep(&mut rig), 0);
        let _open = network.client.enter(|| connect(at(SERVICE6)).unwrap());
        point_at("fd00:2::3");
        assert_eq!([sweep(&mut rig), sweep(&mut rig)], [1, 0]);
    });
}
