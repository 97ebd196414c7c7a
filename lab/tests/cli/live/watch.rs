//! What a watch counts, and what it says of what it lost.

use std::{fs, net::TcpListener};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{
    Ended, Running,
    network::{CLIENT, CLIENT6, Network, OTHER_SERVER, SERVER, SERVER6, at, connect, knock},
};

fn watch(network: &Network, flags: &str) -> Running {
    let pids = [&network.client, &network.server].map(|host| host.thread.0);
    let line = format!("watch --pid {} --pid {}{flags}", pids[0], pids[1]);
    Running::until(&network.router, &line, "watching 2 namespaces")
}

fn counts<'a>(summary: &'a Value, peer: &str) -> &'a Value {
    let row = summary["rows"].as_array().unwrap().iter().find(|row| row["peer"] == peer);
    &row.unwrap_or_else(|| panic!("{summary:#}"))["counts"]
}

#[test]
#[ignore = "needs root"]
fn each_thing_is_counted_by_peer_and_the_record_shows_the_same() {
    let (network, folder) = (Network::new(), tempfile::tempdir().unwrap());
    let record = folder.path().join("watch.jsonl.zst");
    let _listener = network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
    network.server.shell(&format!(
        "iptables-nft -A INPUT -d {OTHER_SERVER} -m statistic --mode nth --every 9 --packet 0 -j DROP"
    ));
    let running = watch(&network, &format!(" --record {}", record.display()));
    let _open = network.client.enter(|| {
        (0..2).for_each(|_| drop(connect(at(SERVER6)).unwrap_err()));
        connect(at(OTHER_SERVER)).unwrap_err();
        [(); 3].map(|()| connect(at(SERVER)).unwrap())
    });
    let live = running.interrupt();
    live.assert_says(0, &[]);
    let total = live.last();
    assert_eq!(counts(total, SERVER), &json!({ "connected": 3 }));
    for (peer, what, count) in [
        (CLIENT, "accepted", 3),
        (CLIENT, "dropped:netfilter_drop", 1),
        (OTHER_SERVER, "retransmitted", 1),
        (SERVER6, "connect_failed", 2),
        (SERVER6, "reset_received", 2),
        (CLIENT6, "reset_sent", 2),
    ] {
        assert_eq!(counts(total, peer)[what], count, "{peer} {what}: {total:#}");
    }
    assert!(live.lines.len() > 1 && total["total"] == true && total["lost"] == 0);

    let replay = || Ended::of(&network.router, &format!("watch --replay {}", record.display()));
    assert_eq!(replay().lines, live.lines);
    let again = format!("watch --pid {} --record {}", network.server.thread.0, record.display());
    Ended::of(&network.router, &again).assert_says(2, &["File exists"]);
    let bytes = fs::read(&record).unwrap();
    fs::write(&record, &bytes[..bytes.len() - 9]).unwrap();
    replay().assert_says(3, &["cut short"]);
}

#[test]
#[ignore = "needs root"]
fn a_watch_keeps_to_its_peers_and_ends_on_time() {
    let network = Network::new();
    let line = format!("watch --pid {} --peer fd00::/16 --for 500ms", network.client.thread.0);
    let ended = super::knocking(&network, at(SERVER), || {
        super::knocking(&network, at(SERVER6), || Ended::of(&network.router, &line))
    });
    ended.assert_says(0, &[]);
    let rows = ended.last()["rows"].as_array().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["peer"])), [SERVER6]);
}

#[test]
#[ignore = "needs root"]
fn events_that_are_lost_are_counted_and_the_watch_says_so() {
    const KNOCKS: u64 = 50_000;
    let network = Network::new();
    let running = watch(&network, "");
    // Nothing reads the agent's pipe now, so the ring behind it overflows.
    running.signal(Signal::SIGSTOP);
    network.client.enter(|| (0..KNOCKS).for_each(|_| knock(at(SERVER))));
    running.signal(Signal::SIGCONT);
    let ended = running.interrupt();
    ended.assert_says(3, &["events were lost"]);
    let total = ended.last();
    let shown = counts(total, CLIENT)["reset_sent"].as_u64().unwrap();
    assert!(shown < KNOCKS && shown + total["lost"].as_u64().unwrap() >= KNOCKS, "{total:#}");
}
