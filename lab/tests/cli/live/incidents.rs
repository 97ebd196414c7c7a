//! Situations in which other tools have reported a fault that hit nothing, or that never ended.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use lab_model::TUNNEL_PORT;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    Running, each, has_our_rules, inject,
    network::{CLIENT, Network, SERVER, at, connect, ip},
};

const SERVICE: &str = "10.96.0.10";
const RESET_CLIENT: &str = "rst --peer 10.0.1.2";

#[test]
#[ignore = "needs root"]
fn a_mesh_tunnels_the_traffic_past_the_rule() {
    let (network, tunnel) = (Network::new(), SocketAddr::new(ip(SERVER), TUNNEL_PORT));
    let on =
        |port| inject(&network, &network.server, &format!("{RESET_CLIENT} --port {port}"), tunnel);
    on(8080).assert_says(3, &["hit nothing", "a mesh", "aim at port 15008"]);
    on(TUNNEL_PORT).assert_hit();
}

#[test]
#[ignore = "needs root"]
fn a_sidecar_redirects_the_traffic_past_the_rule() {
    let network = Network::new();
    let server = &network.server;
    server.shell("iptables-nft -t nat -A PREROUTING -p tcp -j REDIRECT --to-ports 15006");
    inject(&network, server, &format!("{RESET_CLIENT} --port 8080"), at(SERVER))
        .assert_says(3, &["hit nothing", "none met the rule", "REDIRECT --to-ports 15006"]);
    inject(&network, server, RESET_CLIENT, at(SERVER)).assert_hit();
}

#[test]
#[ignore = "needs root"]
fn the_owners_rules_are_on_either_backend_or_both() {
    let cases = [&["nft"][..], &["legacy"], &["nft", "legacy"]];
    each(cases, |network, owners| {
        for backend in owners {
            network.server.shell(&format!("iptables-{backend} -A INPUT -j ACCEPT"));
        }
        let ended = inject(network, &network.server, RESET_CLIENT, at(SERVER));
        ended.assert_hit();
        assert_eq!(ended.last()["targets"][0]["backend"], "nft");
    });
}

#[test]
#[ignore = "needs root"]
fn the_other_backend_drops_the_traffic_first() {
    let network = Network::new();
    network
        .server
        .shell("iptables-legacy -A INPUT -j ACCEPT; iptables-nft -t raw -A PREROUTING -j DROP");
    inject(&network, &network.server, RESET_CLIENT, at(SERVER))
        .assert_says(3, &["hit nothing", "took them first: -t raw -A PREROUTING -j DROP"]);
}

#[test]
#[ignore = "needs root"]
fn nat_changes_the_peers_address() {
    let network = Network::new();
    network.router.shell("iptables-nft -t nat -A POSTROUTING -j MASQUERADE");
    inject(&network, &network.server, RESET_CLIENT, at(SERVER))
        .assert_says(3, &["hit nothing", "with 10.0.2.1 on TCP port 8080", "NAT"]);
    inject(&network, &network.server, "rst --peer 10.0.2.1", at(SERVER)).assert_hit();
}

#[test]
#[ignore = "needs root"]
fn the_peer_is_a_service_that_the_node_or_the_target_translates() {
    each([true, false], |network, on_node| {
        let (host, chain, seen, unseen) = match on_node {
            true => (&network.router, "PREROUTING", SERVICE, SERVER),
            false => (&network.client, "OUTPUT", SERVER, SERVICE),
        };
        host.shell(&format!("iptables-nft -t nat -A {chain} -d {SERVICE} -j DNAT --to {SERVER}"));
        let cut = |peers: &str| {
            inject(network, &network.client, &format!("blackhole --peer {peers}"), at(SERVICE))
        };
        cut(unseen).assert_says(3, &["hit nothing", &format!("with {seen} on TCP port 8080")]);
        // These two are what `svc/NAME` stands for.
        cut(&format!("{SERVICE} --peer {SERVER}")).assert_hit();
    });
}

/// A fault that is seen to hold, and the listener that it cuts off.
fn holding(network: &Network, pid: u32, hold: &str) -> (Running, TcpListener) {
    let listener = network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
    let line = format!("inject rst --peer {CLIENT} --for {hold} --pid {pid}");
    let running = Running::until(&network.router, &line, "the gate is open");
    assert!(!reaches(network));
    (running, listener)
}

fn reaches(network: &Network) -> bool {
    network.client.enter(|| connect(at(SERVER)).is_ok())
}

#[test]
#[ignore = "needs root"]
fn lab_is_killed_and_its_agent_heals() {
    let network = Network::new();
    let (lab, _listener) = holding(&network, network.server.thread.0, "5min");
    lab.signal(Signal::SIGKILL);
    lab.end();
    assert!(reaches(&network) && !has_our_rules(&network.server));
}

#[test]
#[ignore = "needs root"]
fn kernel_deletes_the_rules_when_lab_and_its_agent_are_killed() {
    let network = Network::new();
    let (lab, _listener) = holding(&network, network.server.thread.0, "5min");
    let stats = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path().join("stat"));
    let agent = stats.flat_map(fs::read_to_string).find_map(|stat| {
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        (parent == lab.child.id().to_string()).then(|| stat.split(' ').next()?.parse().ok())?
    });
    lab.signal(Signal::SIGSTOP);
    kill(Pid::from_raw(agent.unwrap()), Signal::SIGKILL).unwrap();
    lab.signal(Signal::SIGKILL);
    lab.end();

    let began = Instant::now();
    while !reaches(&network) {
        assert!(began.elapsed() < Duration::from_secs(60), "the fault stayed");
        thread::sleep(Duration::from_millis(50));
    }
    assert!(!has_our_rules(&network.server));
    inject(&network, &network.server, RESET_CLIENT, at(SERVER)).assert_hit();
    assert!(!has_our_rules(&network.server));
}

#[test]
#[ignore = "needs root"]
fn the_container_restarts_under_the_fault() {
    let network = Network::new();
    let mut container = network.server.enter(|| Command::new("sleep").arg("300").spawn().unwrap());
    let (lab, _listener) = holding(&network, container.id(), "5min");
    container.kill().unwrap();
    container.wait().unwrap();
    assert!(!reaches(&network), "a pod's namespace outlives its containers, and so does the fault");

    let ended = lab.interrupt();
    let target = &ended.last()["targets"][0];
    assert!(
        target["exited_ns"].is_u64() && target["healed"] == true && target["hit"] == 2,
        "{target:#}"
    );
    assert!(reaches(&network) && !has_our_rules(&network.server));
}
