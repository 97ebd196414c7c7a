//! The first read of many Services' rules, while another Service keeps changing.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use lab_model::{Instant, Span, protocol::Command};
use nix::time::ClockId;

use crate::{
    commits::commits,
    network::{Host, PORT, at, ip},
    rig::{Rig, sleep_until, slowness},
};

const SERVICE_COUNT: u16 = 5000;
const CHANGE_INTERVAL: Span = Span::millis(500);

/// Writes the chains of `changed` out of `count` Services, as one of kube-proxy's modes does.
type WriteRules = fn(router: &Host, changed: Range<u16>, count: u16);

fn get_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap().into()
}

fn format_address(prefix: &str, index: u16) -> String {
    format!("{prefix}.{}.{}", index / 250, index % 250 + 1)
}

fn format_backends(index: u16) -> [String; 2] {
    ["10.244", "10.245"].map(|prefix| format_address(prefix, index))
}

/// Even a partial sync rewrites the chain that lists all Services.
fn write_iptables(router: &Host, changed: Range<u16>, count: u16) {
    let (mut chains, mut rules) = (":SERVICES - [0:0]\n".to_owned(), String::new());
    for index in changed {
        chains += &format!(":SVC-{index} - [0:0]\n");
        for backend in format_backends(index) {
            chains += &format!(":SEP-{backend} - [0:0]\n");
            rules += &format!("-A SVC-{index} -j SEP-{backend}\n");
            rules +=
                &format!("-A SEP-{backend} -p tcp -j DNAT --to-destination {backend}:{PORT}\n");
        }
    }
    for index in 0..count {
        rules += &format!("-A SERVICES -d {} -j SVC-{index}\n", format_address("10.96", index));
    }
    router.feed(&["iptables-nft-restore", "--noflush"], &format!("*nat\n{chains}{rules}COMMIT\n"));
}

fn write_nftables(router: &Host, changed: Range<u16>, _: u16) {
    let mut script =
        "add table ip proxy\nadd map ip proxy services { type ipv4_addr : verdict; }\n".to_owned();
    for index in changed {
        let ([first, second], service) = (format_backends(index), format_address("10.96", index));
        script += &format!(
            "add chain ip proxy service-{index}
             flush chain ip proxy service-{index}
             add rule ip proxy service-{index} meta l4proto tcp dnat ip addr . port to numgen random mod 2 map {{ 0 : {first} . {PORT}, 1 : {second} . {PORT} }}
             add element ip proxy services {{ {service} : goto service-{index} }}\n"
        );
    }
    router.feed(&["nft", "-f", "-"], &script);
}

#[test]
#[ignore = "needs root"]
fn first_read_of_5000_services_converges_while_another_service_changes() {
    let count = SERVICE_COUNT / slowness();
    for (mode, write_rules) in
        [("iptables", write_iptables as WriteRules), ("nftables", write_nftables)]
    {
        Rig::with(|mut rig| {
            let router = &rig.network.router;
            write_rules(router, 0..count, count);
            let (is_done, deadline) = (AtomicBool::new(false), Instant::now() + Span::seconds(60));
            thread::scope(|scope| {
                let writer = scope.spawn(|| {
                    while !is_done.load(Ordering::Relaxed) && Instant::now() < deadline {
                        let next_change = Instant::now() + CHANGE_INTERVAL;
                        write_rules(router, 0..1, count);
                        sleep_until(next_change);
                    }
                });
                for index in [0, count - 1] {
                    let (began, cpu_before) = (Instant::now(), get_cpu_time());
                    rig.events.clear();
                    rig.execute(Command::FollowService(ip(&format_address("10.96", index))));
                    let (elapsed, cpu) = (Instant::now() - began, get_cpu_time() - cpu_before);
                    println!("{mode}: read {count} Services in {elapsed}, with {cpu:.0?} of CPU");
                    let expected = format_backends(index).map(|backend| at(&backend));
                    let commits = commits(&mut rig);
                    assert!(commits.iter().all(|(_, backends)| *backends == expected));
                    assert!(!commits.is_empty());
                }
                assert!(!writer.is_finished(), "the reads ended only after the changes did");
                is_done.store(true, Ordering::Relaxed);
            });
        });
    }
}

#[test]
#[ignore = "needs root"]
fn map_that_predates_the_first_read_is_read_once_the_service_leads_to_it() {
    Rig::with(|mut rig| {
        write_nftables(&rig.network.router, 0..2, 2);
        rig.execute(Command::FollowService(ip("10.97.0.1")));
        rig.network
            .router
            .shell("nft add element ip proxy services { 10.97.0.1 : goto service-1 }");
        let backends = Vec::from_iter(commits(&mut rig).into_iter().map(|(_, backends)| backends));
        assert_eq!(backends, [vec![], format_backends(1).map(|backend| at(&backend)).into()]);
    });
}
