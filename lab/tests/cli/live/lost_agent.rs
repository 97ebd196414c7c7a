//! An agent that dies or stops during `lab inject` or `lab watch`.

use std::{
    fs,
    net::TcpListener,
    process::{Command, Stdio},
};

use lab_agent::{Agent, Options, Scope};
use lab_model::{
    Instant, Pid, Span,
    event::{Body, PodEvent},
    fault::Gate,
    protocol::{self, Target},
};
use nix::sys::signal::{Signal, kill};

use super::{
    Ended, Running, each, has_our_rules,
    network::{CLIENT, Network, SERVER, at, connect},
    wait_until,
};
use crate::lab;

const STOPPED: &str = "a signal had stopped it";

fn read_state_and_parent(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

fn find_agent(running: &Running) -> u32 {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_child = |pid: &u32| {
        read_state_and_parent(*pid).is_some_and(|(_, parent)| parent == running.child.id())
    };
    pids.find(is_child).unwrap()
}

fn send_signal(pid: u32, signal: Signal) {
    kill(nix::unistd::Pid::from_raw(pid as i32), signal).unwrap();
}

fn can_connect(network: &Network) -> bool {
    network.client.enter(|| connect(at(SERVER)).is_ok())
}

fn start_fault(network: &Network) -> (Running, TcpListener) {
    let listener = network.server.enter(|| TcpListener::bind(at(SERVER)).unwrap());
    let line = format!("inject rst --peer {CLIENT} --for 5min --pid {}", network.server.thread.0);
    (Running::until(&network.router, &line, "the gate is open"), listener)
}

#[test]
#[ignore = "needs root"]
fn inject_ends_the_fault_and_reports_only_what_it_read_back() {
    let cases = [
        (Signal::SIGTERM, "it has exited"),
        (Signal::SIGKILL, "it has exited"),
        (Signal::SIGSTOP, STOPPED),
    ];
    each(cases, |network, (signal, reason)| {
        let (running, _listener) = start_fault(network);
        let (agent, last_in_force) = (find_agent(&running), Instant::now());
        assert!(!can_connect(network));
        send_signal(agent, signal);
        let ended = running.end();
        let exit_time = Instant::now();
        ended.assert_says(4, &[reason, "never read", "gone from 1 of its 1"]);
        assert!(!ended.stderr.contains("hit nothing"), "{ended:#?}");
        assert!(can_connect(network) && !has_our_rules(&network.server));
        assert_eq!(read_state_and_parent(agent), None);

        let (report, target) = (ended.last(), &ended.last()["targets"][0]);
        assert!(target["healed"] == true && target["agent_lost"] == true, "{report:#}");
        assert!(target["hit"].is_null() && report["ledger"]["agree"] == false, "{report:#}");
        let gate: Gate = serde_json::from_value(report["gate"].clone()).unwrap();
        assert!((last_in_force..exit_time).contains(&gate.end), "{report:#}");
        let [earliest, latest]: [Span; 2] =
            serde_json::from_value(target["ended_ns"].clone()).unwrap();
        assert!(earliest < latest && gate.start + latest == gate.end, "{report:#}");
    });
}

#[test]
#[ignore = "needs root"]
fn inject_does_not_report_healed_without_a_read_back() {
    let network = Network::new();
    let mut process = network.server.enter(|| Command::new("sleep").arg("300").spawn().unwrap());
    let line = format!("inject rst --peer {CLIENT} --for 5min --pid {}", process.id());
    let running = Running::until(&network.router, &line, "the gate is open");
    // A new agent cannot find the namespace without the process.
    process.kill().unwrap();
    process.wait().unwrap();
    send_signal(find_agent(&running), Signal::SIGKILL);
    let ended = running.end();
    ended.assert_says(4, &["gone from 0 of its 1"]);
    assert_eq!(ended.last()["targets"][0]["healed"], false);
}

#[test]
#[ignore = "needs root"]
fn new_agent_kills_only_the_named_owner_of_a_fault() {
    let network = Network::new();
    let (running, _listener) = start_fault(&network);
    let owner = find_agent(&running);
    let mut agent =
        network.router.enter(|| Agent::start(Options::new("new".into(), Scope::Attached)).unwrap());
    agent.attach("server".into(), &Target::Process(network.server.thread)).unwrap();
    let mut reports_healed = |pid| {
        agent.execute(protocol::Command::EndOrphanedFaults { owner: Pid(pid) }).unwrap();
        let events = agent.drain().unwrap();
        events.iter().any(|event| matches!(event.body, Body::Pod { what: PodEvent::Healed, .. }))
    };
    assert!(!reports_healed(running.child.id()) && !can_connect(&network));
    assert!(reports_healed(owner) && can_connect(&network));
    running.end().assert_says(4, &["it has exited"]);
}

#[test]
#[ignore = "needs root"]
fn state_check_kills_neither_a_running_agent_nor_another_stopped_process() {
    let network = Network::new();
    let running = Running::until(
        &network.router,
        &format!("watch --pid {}", network.server.thread.0),
        "watching",
    );
    let mut bystander = Command::new("sleep").arg("300").stdout(Stdio::null()).spawn().unwrap();
    send_signal(bystander.id(), Signal::SIGSTOP);
    wait_until("the process to stop", || read_state_and_parent(bystander.id()).unwrap().0 == "T");
    let outputs = [find_agent(&running), bystander.id()]
        .map(|pid| lab(&["kill-stopped-agent", &pid.to_string()]).output().unwrap().stdout);
    bystander.kill().unwrap();
    bystander.wait().unwrap();
    assert_eq!(outputs, [b"false\n"; 2]);
    running.interrupt().assert_says(0, &[]);
}

#[test]
#[ignore = "needs root"]
fn watch_with_a_stopped_agent_fails_and_its_record_is_incomplete() {
    let (network, directory) = (Network::new(), tempfile::tempdir().unwrap());
    let record = directory.path().join("record").display().to_string();
    let line = format!("watch --pid {} --record {record}", network.server.thread.0);
    let running = Running::until(&network.router, &line, "watching");
    send_signal(find_agent(&running), Signal::SIGSTOP);
    let ended = running.end();
    ended.assert_says(4, &[STOPPED]);
    assert_eq!(ended.last()["complete"], false);
    Ended::of(&network.router, &format!("watch --replay {record}")).assert_says(3, &["cut short"]);
}
