//! `lab inject` and `lab watch`. Each runs in a namespace that the test made, which is its host.

pub(crate) mod cluster;
mod deletion;
mod incidents;
mod inject;
mod kernel_counters;
mod lost_agent;
#[path = "../../agent/tests/namespaces/network.rs"]
mod network;
#[path = "../../agent/tests/namespaces/repeater.rs"]
mod repeater;
mod replay;
mod rollout;
mod scale;
mod star;
mod watch;

use std::{
    io::{BufRead, BufReader, Read},
    net::SocketAddr,
    process::{Child, ChildStderr, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use self::{
    network::{Host, Network, knock},
    repeater::Repeater,
};
use crate::{json_lines, lab};

/// A `lab` that has been started.
struct Running {
    child: Child,
    progress: BufReader<ChildStderr>,
}

/// A `lab` that has ended, and its agent too.
#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    lines: Vec<Value>,
    stderr: String,
}

fn command(line: &str) -> Command {
    let mut command = lab(&Vec::from_iter(line.split(' ')));
    command.arg("--json");
    command
}

impl Running {
    fn spawn(host: &Host, mut command: Command) -> Self {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = host.enter(|| command.spawn().unwrap());
        Self { progress: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Returns once a line of progress has these words.
    #[track_caller]
    fn until(host: &Host, line: &str, words: &str) -> Self {
        Self::spawn(host, command(line)).wait_for_progress(words)
    }

    #[track_caller]
    fn wait_for_progress(mut self, words: &str) -> Self {
        let mut said = String::new();
        while !said.contains(words) {
            assert!(self.progress.read_line(&mut said).unwrap() > 0, "{said}");
        }
        self
    }

    /// The next line of a watch. Nothing is buffered, so `end` gets the following lines.
    fn read_summary(&mut self) -> Value {
        let mut line = String::new();
        BufReader::with_capacity(1, self.child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The next changes of a watch's targets.
    fn read_changes(&mut self) -> Value {
        loop {
            if let Some(changes) = self.read_summary().get("changes") {
                return changes.clone();
            }
        }
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    fn interrupt(self) -> Ended {
        self.signal(Signal::SIGINT);
        self.end()
    }

    fn end(mut self) -> Ended {
        let (output, mut stderr) = (self.child.wait_with_output().unwrap(), String::new());
        self.progress.read_to_string(&mut stderr).unwrap();
        Ended { code: output.status.code(), lines: json_lines(&output), stderr }
    }
}

impl Ended {
    fn of(host: &Host, line: &str) -> Self {
        Running::spawn(host, command(line)).end()
    }

    fn last(&self) -> &Value {
        self.lines.last().unwrap_or_else(|| panic!("{self:#?}"))
    }

    #[track_caller]
    fn assert_says(&self, code: i32, words: &[&str]) {
        assert!(
            self.code == Some(code) && words.iter().all(|it| self.stderr.contains(it)),
            "{self:#?}"
        );
    }

    #[track_caller]
    fn assert_hit(&self) {
        self.assert_says(0, &["the gate is open"]);
        let ledger = &self.last()["ledger"];
        assert!(ledger["agree"] == true && ledger["tables"] == ledger["probes"], "{ledger:#}");
        assert!(ledger["tables"].as_u64() > Some(0), "{ledger:#}");
    }
}

#[track_caller]
fn wait_until(description: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "timed out waiting for {description}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Does the work while the client knocks at an address.
fn knocking<T: Send>(network: &Network, at: SocketAddr, work: impl FnOnce() -> T + Send) -> T {
    network.client.enter(|| {
        thread::scope(|scope| {
            let traffic = Repeater::new(scope);
            traffic.repeat(move || {
                knock(at);
                thread::sleep(Duration::from_millis(1));
                true
            });
            work()
        })
    })
}

/// Injects a short fault into `target` from the router, while the client knocks at an address.
fn inject(network: &Network, target: &Host, fault: &str, at: SocketAddr) -> Ended {
    let line = format!("inject {fault} --for 500ms --pid {}", target.thread.0);
    knocking(network, at, || Ended::of(&network.router, &line))
}

/// Tries each case in a network of its own. They mostly wait, so they do that together.
fn each<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(&Network, T) + Sync) {
    let test = &test;
    thread::scope(|scope| {
        for case in cases {
            scope.spawn(move || test(&Network::new(), case));
        }
    });
}

fn has_our_rules(host: &Host) -> bool {
    host.shell("nft list tables").contains("lab_fault")
}
