//! Aiming a fault, and what is refused.

use std::{net::TcpListener, process::Command};

use super::{
    Ended, Running, command, each, has_our_rules, inject, knocking,
    network::{CLIENT, CLIENT6, Host, Network, SERVER, SERVER6, at, connect},
};

#[test]
#[ignore = "needs root"]
fn each_kind_of_fault_hits_and_is_removed() {
    let cases = [
        (format!("rst --peer {CLIENT} --port 8080"), SERVER),
        (format!("blackhole --peer {CLIENT6} --flap 20ms/30ms"), SERVER6),
        ("blackhole --peer 10.0.0.0/8 --direction in".into(), SERVER),
        (format!("blackhole --peer {SERVER} --direction out"), SERVER),
        ("loss --share 50% --seed 1 --peer 0.0.0.0/0 --peer ::/0".into(), SERVER),
    ];
    each(cases, |network, (fault, address)| {
        let target = if fault.ends_with("out") { &network.client } else { &network.server };
        let ended = inject(network, target, &fault, at(address));
        ended.assert_hit();
        let ledger = ended.last()["ledger"].to_string();
        assert_eq!(ledger.contains("spared"), fault.starts_with("loss"), "{ledger}");
        assert_eq!(ledger.contains("arrived"), !fault.ends_with("out"), "{ledger}");
        assert!(!has_our_rules(target), "{fault}");
    });
}

#[test]
#[ignore = "needs root"]
fn a_namespace_that_is_named_twice_gets_one_fault_and_an_idle_one_is_told_of() {
    let (network, idle) = (Network::new(), Host::new());
    let server = network.server.thread.0;
    let script = format!(
        r#"mount -t tmpfs none /run; ip netns attach shop {server}; exec "$0" inject rst --json \
           --peer {CLIENT} --for 500ms --netns shop --netns /proc/{server}/ns/net --pid {}"#,
        idle.thread.0
    );
    let mut shell = Command::new("unshare");
    shell.args(["--mount", "sh", "-ec", &script, env!("CARGO_BIN_EXE_lab")]);
    let ended = knocking(&network, at(SERVER), || Running::spawn(&network.router, shell).end());
    ended.assert_hit();
    let [shop, idle] = &ended.last()["targets"].as_array().unwrap()[..] else {
        panic!("{ended:#?}")
    };
    let (shop, idle) = if shop["name"] == "shop" { (shop, idle) } else { (idle, shop) };
    assert_eq!((&shop["name"], &shop["hit"]), (&"shop".into(), &ended.last()["ledger"]["tables"]));
    assert!(idle["missed_because"].as_str().unwrap().contains("no TCP or UDP packet"));
}

#[test]
#[ignore = "needs root"]
fn the_hosts_namespace_is_refused_unless_asked_for() {
    let network = Network::new();
    let (host, fault) = (&network.server, format!("inject rst --peer {CLIENT} --for 500ms"));
    let refusal = ["shares the host's own network namespace"];
    let own = [format!("--pid {}", host.thread.0), "--netns /proc/self/ns/net".into()];
    for target in own {
        let other = network.client.thread.0;
        Ended::of(host, &format!("{fault} --pid {other} {target}")).assert_says(2, &refusal);
        Ended::of(host, &format!("watch --for 1s {target}")).assert_says(2, &refusal);
    }
    // Process 1 is this shell, in the test's namespace, and lab is started in yet another.
    let mut nested = Command::new("unshare");
    let script = format!(r#"unshare --net "$0" {fault} --pid 1; exit $?"#);
    nested.args([
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-c",
        &script,
        env!("CARGO_BIN_EXE_lab"),
    ]);
    Running::spawn(host, nested).end().assert_says(2, &refusal);
    assert!(!has_our_rules(host) && !has_our_rules(&network.client));

    knocking(&network, at(SERVER), || Ended::of(host, &format!("{fault} --host"))).assert_hit();
    assert!(!has_our_rules(host));
}

#[test]
#[ignore = "needs root"]
fn a_second_fault_leaves_the_first_alone_and_ctrl_c_ends_it() {
    let network = Network::new();
    let Network { client, router, server } = &network;
    let _listener = server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
    let reaches = || client.enter(|| connect(at(SERVER)).is_ok());
    let line = format!("inject rst --peer {CLIENT} --for 5min --pid {}", server.thread.0);
    let first = Running::until(router, &line, "the gate is open");
    let second = Ended::of(router, &format!("{line} --pid {}", client.thread.0));
    second.assert_says(4, &[&format!("pid {}", server.thread.0), "already has a fault"]);
    assert!(!reaches() && !has_our_rules(client));

    let first = first.interrupt();
    first.assert_says(130, &["the gate is closed"]);
    assert_eq!(first.last()["ledger"]["tables"], 1);
    assert!(reaches() && !has_our_rules(server));
}

#[test]
#[ignore = "needs root"]
fn bad_input_is_refused_with_its_cause() {
    let (host, folder) = (Host::new(), tempfile::tempdir().unwrap());
    let (rst, loss) = ("inject rst --for 1s --peer 10.0.0.2", "inject loss --for 1s --peer ::1");
    for (line, cause) in [
        (rst.into(), "--netns"),
        ("inject rst --peer 10.0.0.2 --netns x".into(), "--for"),
        ("watch".into(), "--netns"),
        (format!("{rst} --netns x --peer 10.0.0.2/24"), "`10.0.0.0/24` for all"),
        (format!("{rst} --netns x --flap 1s/0s"), "no time at all"),
        (format!("{rst} --netns x --direction out"), "is for `blackhole`"),
        (format!("{rst} --netns x --share 5%"), "are for `loss`"),
        (format!("{loss} --netns x"), "--share"),
        (format!("{loss} --netns x --share 0.5"), "percentage"),
        (format!("{rst} --netns lab-has-no-such"), "No such file"),
        (format!("{rst} --netns {}", folder.path().display()), "is not a network namespace"),
        (format!("{rst} --netns /proc/self/ns/uts"), "is not a network namespace"),
        (format!("{rst} --pid 0"), "No such file"),
        (format!("{rst} --pod shop/web-0"), "only in the cluster of `lab up`"),
        (format!("{rst} --netns x --peer svc/redis"), "only in the cluster of `lab up`"),
        (format!("{rst} --container web"), "no Docker engine is running"),
    ] {
        let mut command = command(&line);
        command.env("XDG_STATE_HOME", folder.path());
        Running::spawn(&host, command).end().assert_says(2, &[cause]);
    }
}
