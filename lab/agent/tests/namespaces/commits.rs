//! Commit stamps against packets, and the backends that each commit left.

use std::{
    io::{self, Write},
    net::{IpAddr, SocketAddr, TcpListener},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use lab_model::{Instant, Order, Source, Span, Stamp, event::NodeEvent, protocol::Command};

use crate::{
    network::{Host, OTHER_SERVER, SERVER, at, connect, ip},
    rig::{Rig, slowness},
};

pub(crate) const SERVICE: &str = "10.96.0.10";

/// Points the Service at backends as one of kube-proxy's ways does, and rewrites `padding` others.
type Program = fn(router: &Host, backends: &[&str], padding: usize);

pub(crate) fn iptables_chains(router: &Host, backends: &[&str], padding: usize) {
    let mut rules = format!(
        "*nat\n:SERVICES - [0:0]\n:SVC - [0:0]\n:PADDING - [0:0]\n:SEP-{SERVER} - [0:0]\n:SEP-{OTHER_SERVER} - [0:0]\n"
    );
    rules += &format!(
        "-F PREROUTING\n-A PREROUTING -j SERVICES\n-A SERVICES -d {SERVICE} -p tcp -j SVC\n"
    );
    // The chain of a former backend stays, and another Service leads to it.
    for backend in [SERVER, OTHER_SERVER] {
        rules += &format!("-A SEP-{backend} -p tcp -j DNAT --to-destination {}\n", at(backend));
        rules += &format!("-A SERVICES -d 10.96.0.11 -p tcp -j SEP-{backend}\n");
    }
    rules.extend(backends.iter().map(|backend| format!("-A SVC -j SEP-{backend}\n")));
    rules.extend(
        (0..padding).map(|n| format!("-A PADDING -s 10.9.{}.{} -j RETURN\n", n / 250, n % 250)),
    );
    router.feed(&["iptables-nft-restore", "--noflush"], &(rules + "COMMIT\n"));
}

fn nft(router: &Host, service_rule: &str) {
    let endpoint = |name, backend| {
        format!(
            "add chain ip proxy {name}\nflush chain ip proxy {name}\nadd rule ip proxy {name} meta l4proto tcp dnat to {}",
            at(backend)
        )
    };
    let script = format!(
        "add table ip proxy
         add map ip proxy services {{ type ipv4_addr . inet_proto . inet_service : verdict; }}
         add chain ip proxy prerouting {{ type nat hook prerouting priority dstnat; }}
         flush chain ip proxy prerouting
         add rule ip proxy prerouting ip daddr . meta l4proto . th dport vmap @services
         {}
         {}
         add chain ip proxy service
         flush chain ip proxy service
         add rule ip proxy service {service_rule}
         add element ip proxy services {{ {SERVICE} . tcp . 8080 : goto service, 10.96.0.11 . tcp . 8080 : goto to-{SERVER} }}\n",
        endpoint(format!("to-{SERVER}"), SERVER),
        endpoint(format!("to-{OTHER_SERVER}"), OTHER_SERVER),
    );
    router.feed(&["nft", "-f", "-"], &script);
}

fn choice(backends: &[&str], kind: &str, each: fn(&str) -> String) -> String {
    let cases: Vec<_> =
        backends.iter().enumerate().map(|(n, it)| format!("{n} : {}", each(it))).collect();
    format!("numgen random mod {} {kind} {{ {} }}", backends.len(), cases.join(", "))
}

fn nft_endpoint_chains(router: &Host, backends: &[&str], _: usize) {
    nft(router, &choice(backends, "vmap", |backend| format!("goto to-{backend}")));
}

fn nft_inline_map(router: &Host, backends: &[&str], _: usize) {
    let map = choice(backends, "map", |backend| format!("{backend} . 8080"));
    nft(router, &format!("meta l4proto tcp dnat ip addr . port to {map}"));
}

/// As kube-proxy does, it adds the new backend before it takes the old one's weight away.
fn ipvs(router: &Host, backends: &[&str], _: usize) {
    let weigh = |backend: &str, weight: u8| {
        format!("-e -t {} -r {} -m -w {weight}\n", at(SERVICE), at(backend))
    };
    let leaving = [SERVER, OTHER_SERVER].into_iter().filter(|it| !backends.contains(it));
    let steps = backends.iter().map(|it| weigh(it, 1)).chain(leaving.map(|it| weigh(it, 0)));
    router.feed(&["ipvsadm", "--restore"], &steps.collect::<String>());
}

pub(crate) fn commits(rig: &mut Rig<'_>) -> Vec<(Stamp, Vec<SocketAddr>)> {
    rig.execute(Command::Flush);
    let commits = rig.of_router().filter_map(|(stamp, event)| match event {
        NodeEvent::Commit { backends, .. } => Some((stamp, backends.clone())),
        _ => None,
    });
    commits.collect()
}

#[test]
#[ignore = "needs root"]
fn each_commit_tells_the_backends_that_it_left() {
    let steps: [&[&str]; 4] =
        [&[SERVER, OTHER_SERVER], &[OTHER_SERVER], &[SERVER, OTHER_SERVER], &[SERVER]];
    for program in [iptables_chains, nft_endpoint_chains, nft_inline_map] as [Program; 3] {
        Rig::with(|mut rig| {
            program(&rig.network.router, steps[0], 0);
            rig.execute(Command::FollowService(ip(SERVICE)));
            steps[1..].iter().for_each(|backends| program(&rig.network.router, backends, 0));
            rig.network.router.shell("nft flush ruleset");
            let seen: Vec<_> =
                commits(&mut rig).into_iter().map(|(_, backends)| backends).collect();
            let wanted = steps.iter().map(|step| step.iter().copied().map(at).collect::<Vec<_>>());
            assert_eq!(seen, wanted.chain([Vec::new()]).collect::<Vec<_>>());
        });
    }
}

/// A connect, and the backend that its outcome proves: only `SERVER` listens.
type Probe = (Stamp, SocketAddr);

/// Switches the backend back and forth under connects that follow each other without a pause.
fn switch_under_probes(
    rig: &mut Rig<'_>,
    program: Program,
    follow: fn(IpAddr) -> Command,
    switches: usize,
    padding: usize,
) -> Vec<Probe> {
    let network = rig.network;
    program(&network.router, &[SERVER], padding);
    // Otherwise the entry of a closed connection steers the next one from its port.
    network.router.shell("echo 0 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_close");
    rig.execute(follow(ip(SERVICE)));
    let listener = network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
    let (done, deadline) = (AtomicBool::new(false), Instant::now() + Span::seconds(300));
    thread::scope(|scope| {
        let prober = scope.spawn(|| {
            network.client.join();
            let mut probes = Vec::new();
            while !done.load(Ordering::Relaxed) && Instant::now() < deadline {
                let began = Instant::now();
                let outcome = connect(at(SERVICE));
                let stamp = Stamp::since(began, Source::Client);
                let _accepted = outcome.as_ref().map(|_| listener.accept().unwrap());
                probes.push((stamp, at(if outcome.is_ok() { SERVER } else { OTHER_SERVER })));
            }
            probes
        });
        for backend in [OTHER_SERVER, SERVER].into_iter().cycle().take(switches) {
            program(&network.router, &[backend], padding);
            // IPVS is read on a thread of its own, which may take a moment.
            while commits(rig).last().is_none_or(|(_, left)| *left != [at(backend)]) {
                assert!(Instant::now() < deadline, "the change was never seen");
                thread::sleep(Span::millis(1).to_wait());
            }
        }
        done.store(true, Ordering::Relaxed);
        prober.join().unwrap()
    })
}

/// The probes that lie wholly between two commits, and got no backend of the first.
fn contradictions(probes: &[Probe], commits: &[(Stamp, Vec<SocketAddr>)], shift: Span) -> usize {
    let shifted = |it: &Stamp| Stamp::between(it.earliest + shift, it.latest + shift, it.source);
    let contradicts = |(probe, backend): &&Probe| {
        let done =
            commits.iter().take_while(|(it, _)| probe.order(&shifted(it)) == Order::After).count();
        let before_next =
            commits.get(done).is_none_or(|(it, _)| probe.order(&shifted(it)) == Order::Before);
        done > 0 && before_next && !commits[done - 1].1.contains(backend)
    };
    probes.iter().filter(contradicts).count()
}

#[test]
#[ignore = "needs root"]
fn packets_confirm_the_stamps_and_refute_them_shifted_by_a_millisecond() {
    let (many, shift) = (20_000 / usize::from(slowness()), Span::millis(slowness().into()));
    let [often, seldom] = if slowness() == 1 { [40, 6] } else { [8, 2] };
    let cases: [(Program, _, _); 3] = [
        (iptables_chains, often, 0),
        (nft_endpoint_chains, often, 0),
        (iptables_chains, seldom, many),
    ];
    for (program, switches, padding) in cases {
        Rig::with(|mut rig| {
            let probes =
                switch_under_probes(&mut rig, program, Command::FollowService, switches, padding);
            let commits = commits(&mut rig);
            assert_eq!(commits.len(), 1 + switches);
            let mut widths: Vec<_> = commits[1..].iter().map(|(stamp, _)| stamp.width()).collect();
            widths.sort();
            println!(
                "{} probes, {padding} more rules: median width {:.3}",
                probes.len(),
                widths[switches / 2]
            );

            assert_eq!(contradictions(&probes, &commits, Span(0)), 0);
            if padding == 0 {
                assert_ne!(contradictions(&probes, &commits, shift), 0);
                assert_ne!(contradictions(&probes, &commits, -shift), 0);
            }
        });
    }
}

#[test]
#[ignore = "needs root"]
fn packets_confirm_the_stamps_and_routes_of_ipvs() {
    if !Path::new("/proc/net/ip_vs").exists() {
        // Unlike `eprintln!`, this is not captured.
        return writeln!(io::stderr(), "SKIPPED: IPVS is not loaded; `cargo xtask vm-test` has it")
            .unwrap();
    }
    Rig::with(|mut rig| {
        rig.network.router.shell(&format!(
            "ip link set lo up; ip addr add {SERVICE}/32 dev lo
             nft 'add table ip proxy; add chain ip proxy in {{ type filter hook input priority 0; }}'
             nft add rule ip proxy in ct state new accept
             echo 1 >/proc/sys/net/ipv4/vs/conntrack
             ipvsadm -A -t {0} -s rr; ipvsadm -a -t {0} -r {1} -m; ipvsadm -a -t {0} -r {2} -m",
            at(SERVICE),
            at(SERVER),
            at(OTHER_SERVER)
        ));
        let probes = switch_under_probes(&mut rig, ipvs, Command::FollowVirtualServer, 10, 0);
        let commits = commits(&mut rig);
        assert_eq!(contradictions(&probes, &commits, Span(0)), 0);
        assert_ne!(contradictions(&probes, &commits[..1], Span(0)), 0);
        let routes = rig.of_router().filter_map(|(stamp, event)| match event {
            NodeEvent::Routed(route) if route.service == at(SERVICE) => {
                Some((stamp, route.backend))
            }
            _ => None,
        });
        let routes: Vec<_> = routes.collect();
        for (probe, backend) in &probes {
            let route = routes.iter().rfind(|(stamp, _)| stamp.order(probe) == Order::Unknown);
            assert_eq!(route.map(|it| it.1), Some(*backend));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn routes_are_reported_only_while_their_service_is_followed() {
    Rig::with(|mut rig| {
        iptables_chains(&rig.network.router, &[SERVER], 0);
        let follow = Command::FollowService(ip(SERVICE));
        for (command, expected_count) in [(Command::Flush, 0), (follow, 1), (Command::DetachAll, 1)]
        {
            rig.execute(command);
            for service in [SERVICE, "10.96.0.11"] {
                rig.network.client.enter(|| connect(at(service))).unwrap_err();
            }
            rig.execute(Command::Flush);
            let routes = rig.of_router().filter(|(_, event)| matches!(event, NodeEvent::Routed(_)));
            assert_eq!(routes.count(), expected_count);
        }
    });
}
