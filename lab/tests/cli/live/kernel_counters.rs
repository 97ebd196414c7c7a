//! The counts of `lab watch`, against those of `nstat`.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use lab_analysis::{record::watch::Entry, watch::Watch};
use lab_model::{
    NetnsId, Pid, Source, Span, Stamp,
    event::{Body, Event, Flow, KernelCounters, PodEvent},
};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use super::{
    Running,
    network::{CLIENT, Host, Network, SERVER, SERVER6, at, connect},
};

const UNKNOWN_PEER: &str = "0.0.0.0";

/// The rows of a watch's total, and `host`, whose counters are no longer rising.
struct Totals<'a> {
    host: &'a Host,
    rows: Vec<Value>,
}

impl<'a> Totals<'a> {
    /// Watches `host` during `send_traffic`, which must close its sockets.
    fn watch(network: &Network, host: &'a Host, send_traffic: impl FnOnce()) -> Self {
        let line = format!("watch --pid {}", host.thread.0);
        let running = Running::until(&network.router, &line, "watching 1 namespace");
        send_traffic();
        let ended = running.interrupt();
        ended.assert_says(0, &[]);
        Self { host, rows: ended.last()["rows"].as_array().unwrap().clone() }
    }

    fn get_count(&self, peer: &str, name: &str) -> u64 {
        let row = self.rows.iter().find(|row| row["peer"] == peer);
        row.and_then(|row| row["counts"][name].as_u64()).unwrap_or(0)
    }

    #[track_caller]
    fn assert_equals_kernel(&self, name: &str, counters: &str) {
        let total: u64 = self.rows.iter().filter_map(|row| row["counts"][name].as_u64()).sum();
        let expected = read_counters(self.host, counters);
        assert!(total == expected && total > 0, "{name}: expected {expected}: {:#?}", self.rows);
    }
}

/// The sum of `counters` since the namespace was made.
fn read_counters(host: &Host, counters: &str) -> u64 {
    let output = host.shell(&format!("nstat --ignore --noupdate --zeros {counters}"));
    output.lines().filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum()
}

fn wait_for_counter(host: &Host, counter: &str, minimum: u64) {
    let has_risen = (0..600).any(|_| {
        thread::sleep(Duration::from_millis(50));
        read_counters(host, counter) >= minimum
    });
    assert!(has_risen, "{counter} stayed below {minimum}");
}

fn start_connect(address: &str) -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None).unwrap();
    socket.set_linger(Some(Duration::ZERO)).unwrap();
    assert!(socket.connect(&at(address).into()).is_err(), "the connect is in progress");
    socket
}

#[test]
#[ignore = "needs root"]
fn retransmissions_are_counted_in_segments() {
    const TRANSFER_BYTES: u64 = 20 << 20;
    // A drop in the sender's own output hook makes some of its attempts fail.
    for chain in ["INPUT", "OUTPUT"] {
        let network = Network::new();
        let Network { client, server, .. } = &network;
        let dropper = if chain == "INPUT" { server } else { client };
        dropper.shell(&format!(
            "iptables-nft -A {chain} -m statistic --mode nth --every 20 --packet 19 -j DROP"
        ));
        let listener = server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
        let totals = Totals::watch(&network, client, || {
            let mut sender = client.enter(|| connect(at(SERVER)).unwrap());
            let mut receiver = listener.accept().unwrap().0.take(TRANSFER_BYTES);
            if chain == "OUTPUT" {
                server.shell(
                    "iptables-nft -A INPUT -m statistic --mode nth --every 7 --packet 6 -j DROP",
                );
            }
            thread::scope(|scope| {
                scope.spawn(|| sender.write_all(&vec![0; TRANSFER_BYTES as usize]).unwrap());
                assert_eq!(io::copy(&mut receiver, &mut io::sink()).unwrap(), TRANSFER_BYTES);
            });
        });
        totals.assert_equals_kernel("retransmitted", "TcpRetransSegs");
        assert_eq!(totals.get_count(UNKNOWN_PEER, "retransmitted"), 0);
    }
}

#[test]
#[ignore = "needs root"]
fn packets_that_timers_send_are_counted_by_the_ledger_and_the_watch() {
    const CONNECT_COUNT: u64 = 300;
    let network = Network::new();
    let Network { client, router, server } = &network;
    let line = format!("inject blackhole --peer {CLIENT} --for 5min --pid {}", server.thread.0);
    let fault = Running::until(router, &line, "the gate is open");
    let totals = Totals::watch(&network, client, || {
        let connect_and_pause = |_| {
            // Spreads the timers over many ticks, and so over whichever tasks they interrupt.
            thread::sleep(Duration::from_millis(3));
            start_connect(SERVER)
        };
        let _sockets = client.enter(|| Vec::from_iter((0..CONNECT_COUNT).map(connect_and_pause)));
        wait_for_counter(client, "TcpRetransSegs", 2 * CONNECT_COUNT);
    });
    totals.assert_equals_kernel("retransmitted", "TcpRetransSegs");
    let retransmitted = totals.get_count(SERVER, "retransmitted");
    let ended = fault.interrupt();
    let ledger = &ended.last()["ledger"];
    assert!(
        ledger["agree"] == true && ledger["tables"] == CONNECT_COUNT + retransmitted,
        "{ledger:#}"
    );
}

#[test]
#[ignore = "needs root"]
fn accept_queue_overflows_are_counted() {
    let network = Network::new();
    let listener = network.server.enter(|| Socket::new(Domain::IPV4, Type::STREAM, None).unwrap());
    listener.bind(&at(SERVER).into()).and_then(|()| listener.listen(1)).unwrap();
    let totals = Totals::watch(&network, &network.server, || {
        network.client.enter(|| {
            let _queued = [(); 2].map(|()| TcpStream::connect(at(SERVER)).unwrap());
            let _overflowing = [(); 5].map(|()| start_connect(SERVER));
            wait_for_counter(&network.server, "TcpExtListenOverflows", 5);
        });
    });
    totals.assert_equals_kernel("listen_overflow", "TcpExtListenOverflows");
    totals.assert_equals_kernel("accepted", "TcpPassiveOpens");
}

#[test]
#[ignore = "needs root"]
fn retransmitted_synacks_are_counted() {
    let network = Network::new();
    network.client.shell("iptables-nft -A INPUT -j DROP");
    let totals = Totals::watch(&network, &network.server, || {
        let _listener = network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
        let _connecting = network.client.enter(|| [(); 3].map(|()| start_connect(SERVER)));
        wait_for_counter(&network.server, "TcpRetransSegs", 6);
    });
    totals.assert_equals_kernel("retransmitted", "TcpRetransSegs");
    let synack_count = totals.get_count(CLIENT, "synack_retransmitted");
    assert!(synack_count > 0 && synack_count == totals.get_count(CLIENT, "retransmitted"));
}

#[test]
#[ignore = "needs root"]
fn connects_without_a_route_are_counted() {
    let network = Network::new();
    let (client, rejected) = (&network.client, "10.0.3.2");
    client.shell(&format!(
        "ip route del default; ip -6 route del default; ip route add unreachable {rejected}"
    ));
    let totals = Totals::watch(&network, client, || {
        for address in [SERVER, SERVER, SERVER6, rejected, rejected] {
            client.enter(|| connect(at(address))).unwrap_err();
        }
    });
    totals.assert_equals_kernel("no_route", "IpOutNoRoutes Ip6OutNoRoutes");
    assert_eq!(totals.get_count(rejected, "connect_failed"), 2);
}

#[test]
fn total_includes_what_the_kernel_counted_without_an_event() {
    let flow = Flow { local: at(CLIENT), remote: at(SERVER) };
    let create_reading = |retransmitted| {
        PodEvent::KernelCounters(KernelCounters { retransmitted, ..Default::default() })
    };
    let mut watch = Watch::default();
    for what in [
        PodEvent::Named { pod: "client".into(), pid: Pid(0) },
        create_reading(100),
        PodEvent::Retransmitted { flow, segments: 7 },
        create_reading(110),
    ] {
        let body = Body::Pod { netns: NetnsId(1), what };
        watch.add(&Entry::Event(Event { stamp: Stamp::now(Source::Agent), body }));
    }
    watch.add(&Entry::Tick(Span::seconds(1)));
    let rows = watch.total().rows.into_iter().map(|row| json!([row.peer, row.counts]));
    let expected =
        [json!([UNKNOWN_PEER, { "retransmitted": 3 }]), json!([SERVER, { "retransmitted": 7 }])];
    assert_eq!(Vec::from_iter(rows), expected);
}
