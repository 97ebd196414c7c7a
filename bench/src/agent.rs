//! A node's agent, outside any cluster.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use lab_model::{
    Source, Stamp,
    event::{Body, Event, NodeEvent},
    protocol::{Command, Report},
};

use crate::{Bench, network::Host, process::program};

const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it closes its input, and waits for its exit.
pub(crate) struct Agent {
    child: Child,
    reports: Receiver<Report>,
}

impl Agent {
    /// Like one in a node it has a pid namespace of its own, and so probes no other pods.
    pub(crate) fn start(bench: &Bench, node: &Host) -> Result<Self> {
        let mut agent = program("unshare --pid --fork --kill-child");
        agent.arg(&bench.lab).args(["agent", "node"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = node.enter(|| agent.spawn())?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let (sender, reports) = mpsc::channel();
        // Most lines are routes, and reading those would take the CPU from what is measured.
        let lines = lines.map_while(Result::ok).filter(|it| !it.contains(r#"{"routed":"#));
        let mut parsed = lines.map_while(|line| serde_json::from_str(&line).ok());
        thread::spawn(move || parsed.try_for_each(|report| sender.send(report).ok()));
        let agent = Self { child, reports };
        agent.commits_before_answer().map(|_| agent)
    }

    /// Gives the stamps of the commits that have come since the last command.
    pub(crate) fn tell(&mut self, command: &Command) -> Result<Vec<Stamp>> {
        let input = self.child.stdin.as_mut().expect("it is piped");
        writeln!(input, "{}", serde_json::to_string(command)?)?;
        self.commits_before_answer()
    }

    fn commits_before_answer(&self) -> Result<Vec<Stamp>> {
        let mut commits = Vec::new();
        loop {
            match self.reports.recv_timeout(PATIENCE)? {
                Report::Event(Event { stamp, body }) => {
                    let is_commit =
                        matches!(body, Body::Node { what: NodeEvent::Commit { .. }, .. });
                    commits.extend((is_commit && stamp.source != Source::List).then_some(stamp));
                }
                Report::Failed(why) => bail!("the agent refused: {why}"),
                _ => return Ok(commits),
            }
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.child.wait();
    }
}
