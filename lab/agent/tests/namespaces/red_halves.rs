//! Real faults that go wrong, judged as a run would be: each must be void, with its cause named.

use lab_analysis::{
    Cell, Member, Scene,
    judge::Judge,
    record::{Begin, End, Observed, Run},
};
use lab_model::{
    Instant, Pid, Source, Stamp,
    event::{Body, Event, Outcome, Request},
    fault::FaultKind,
    protocol::Command,
};

use crate::{
    network::{CLIENT, PORT, SERVER, at, ip, knock},
    rig::{Rig, UNTIL_ENDED, bind_udp},
};

/// With a second between requests, no stall of the machine can make the client look late.
const CELL: &str = "{ trigger: { kind: rst }, clients: { every: 1s } }";

/// Sends `requests` through a reset fault, runs `meddle` in the server halfway, and judges that.
fn judge(rig: &mut Rig<'_>, requests: u64, meddle: &str) -> Result<usize, String> {
    let cell = Cell::parse(CELL, "test").unwrap();
    let member = |name: &str, address, netns| {
        vec![Member {
            pod: name.into(),
            node: "router".into(),
            ip: ip(address),
            netns,
            pid: Pid(0),
        }]
    };
    let scene = Scene {
        service: at(SERVER),
        target_port: PORT,
        redis: None,
        dependencies: Vec::new(),
        program: None,
        held: Vec::new(),
        recent_backends: [].into(),
        accepted_statuses: [].into(),
        mesh: None,
        nodes: vec!["router".into()],
        unread: Vec::new(),
        replicas: member("server", SERVER, rig.server),
        clients: member("client", CLIENT, rig.client),
    };
    let plan = cell.plan(&scene);

    rig.arm(FaultKind::Rst, &[CLIENT]);
    rig.execute(Command::Flush);
    let gate = rig.open_gate_by_clock();
    rig.events.push(Event { stamp: gate.stamp(), body: Body::Act(plan.acts[0].clone()) });
    let start = gate.start;
    for id in 0..requests {
        if id == requests / 2 {
            rig.network.server.shell(meddle);
        }
        let due = Instant::now();
        rig.network.client.enter(|| knock(at(SERVER)));
        let request = Request {
            client: "client".into(),
            id,
            due,
            port: None,
            shared: None,
            outcome: Outcome::Refused,
            backend: None,
            answered_by: None,
            first_attempt: None,
        };
        rig.events
            .push(Event { stamp: Stamp::since(due, Source::Client), body: Body::Request(request) });
    }
    rig.events.push(Event { stamp: Stamp::now(Source::Runner), body: Body::Heal });
    let end = End::Observed(Observed { start, end: Instant::now(), unmet: None, host_idle: None });
    rig.execute(Command::Heal);
    rig.execute(Command::Flush);

    let run = Run {
        begin: Some(Begin { scene, plan, settings: None, environment: 0, warm_up: false }),
        events: std::mem::take(&mut rig.events),
        end,
    };
    Judge::new(cell).add(&run).map(|findings| findings.failures).map_err(|void| void.reason.clone())
}

#[track_caller]
fn assert_void(judged: Result<usize, String>, causes: &[&str]) {
    let reason = judged.expect_err("the run must be void");
    assert!(causes.iter().all(|cause| reason.contains(cause)), "{reason}");
}

#[test]
#[ignore = "needs root"]
fn left_alone_the_run_counts() {
    Rig::with(|mut rig| assert_eq!(judge(&mut rig, 200, "true"), Ok(200)));
}

#[test]
#[ignore = "needs root"]
fn foreign_rule_that_drops_the_traffic_first_voids_the_run() {
    for backend in ["nft", "legacy"] {
        let add_rule = format!("iptables-{backend} -t raw -A PREROUTING -s {CLIENT} -j DROP");
        let named = format!("-t raw -A PREROUTING -s {CLIENT}/32 -j DROP (100 packets)");
        Rig::with(|mut rig| {
            let causes = ["ledger disagrees", "took them first", &named];
            assert_void(judge(&mut rig, 200, &add_rule), &causes);
        });
    }
}

#[test]
#[ignore = "needs root"]
fn peer_traffic_delivered_behind_the_gate_is_a_disagreement() {
    Rig::with(|mut rig| {
        let (alias, server) = ("10.0.1.3", &rig.network.server);
        server.shell(&format!("iptables-nft -t nat -A INPUT -s {alias} -j SNAT --to {CLIENT}"));
        let receiver = bind_udp(server, SERVER);
        rig.arm(FaultKind::Blackhole, &[CLIENT]);
        rig.open_gate(UNTIL_ENDED);
        bind_udp(&rig.network.client, alias).send_to(&[], at(SERVER)).unwrap();
        assert_eq!(receiver.recv_from(&mut []).unwrap().1.ip(), ip(CLIENT));
        let disagreements = rig.heal().1.disagreements.concat();
        assert!(disagreements.contains("1 packets were delivered"), "{disagreements}");
        assert!(disagreements.contains("-j SNAT"), "{disagreements}");
    });
}

#[test]
#[ignore = "needs root"]
fn forwarded_peer_traffic_is_a_disagreement() {
    const BEYOND: &str = "10.0.3.2";
    for (peer, datagram_bytes, expected) in [
        (BEYOND, 0, "left while the gate was open"),
        (CLIENT, 0, "only passing through"),
        (CLIENT, 4000, "only passing through"),
    ] {
        Rig::with(|mut rig| {
            rig.network.server.shell("echo 1 >/proc/sys/net/ipv4/ip_forward");
            rig.network.router.shell(&format!("ip route add {BEYOND} via {SERVER}"));
            rig.arm(FaultKind::Blackhole, &[peer]);
            rig.open_gate(UNTIL_ENDED);
            let sender = bind_udp(&rig.network.client, CLIENT);
            sender.send_to(&vec![0; datagram_bytes], at(BEYOND)).unwrap();
            let disagreements = rig.heal().1.disagreements.concat();
            assert!(disagreements.contains(expected), "{peer}: {disagreements}");
        });
    }
}

#[test]
#[ignore = "needs root"]
fn the_ring_is_too_small() {
    let page = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).unwrap().unwrap();
    Rig::with_ring(page as u32, |mut rig| {
        assert_void(judge(&mut rig, 500, "true"), &["router lost events", "of gate_inbound"]);
    });
}

#[test]
#[ignore = "needs root"]
fn the_clients_send_nothing() {
    Rig::with(|mut rig| assert_void(judge(&mut rig, 0, "true"), &["sent no request"]));
}
