//! Starts `lab` subcommands where an agent runs: in a node, or on this host.

use std::{
    env, mem,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use lab_image::bundle::Bundle;
use lab_model::NodeName;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use crate::{
    cluster::{Exec, Node},
    run::RunError,
};

/// The node name of the agent on this host.
pub(in crate::run) const LOCAL: &str = "this host";
/// For an agent whose input has closed to remove its rules.
const EXIT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(in crate::run) enum Launcher {
    Node { node: Node, command_prefix: Vec<String> },
    Local(LocalProcesses),
}

impl Launcher {
    pub(in crate::run) fn for_node(node: &Node, bundle: &Bundle) -> Self {
        // The agent's log, with that of its eBPF programs, comes back on its stderr.
        let log = env::var("LAB_LOG").map(|filter| ["env".to_owned(), format!("LAB_LOG={filter}")]);
        let command_prefix = log.into_iter().flatten().chain(bundle.command()).collect();
        Self::Node { node: node.clone(), command_prefix }
    }

    pub(in crate::run) fn get_node_name(&self) -> NodeName {
        match self {
            Self::Node { node, .. } => node.name.clone(),
            Self::Local(_) => LOCAL.into(),
        }
    }

    pub(super) async fn run_subcommand(&self, args: &[&str]) -> Result<Exec, RunError> {
        match self {
            Self::Node { node, command_prefix } => {
                let mut command = command_prefix.clone();
                command.extend(args.iter().map(ToString::to_string));
                Ok(node.exec(&command).await?)
            }
            Self::Local(processes) => processes.spawn_subcommand(args),
        }
    }
}

#[derive(Clone, Default)]
pub(in crate::run) struct LocalProcesses(Arc<Mutex<Vec<Child>>>);

impl LocalProcesses {
    /// In its own process group an agent outlives a lab that is killed, and removes its rules.
    fn spawn_subcommand(&self, args: &[&str]) -> Result<Exec, RunError> {
        let spawned = env::current_exe().and_then(|lab| {
            let mut command = Command::new(lab);
            command.args(args).process_group(0).kill_on_drop(true);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
        });
        let mut child = spawned.map_err(|error| RunError::Silent {
            node: LOCAL.into(),
            why: format!("it cannot be started: {error}"),
        })?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        self.0.lock().expect("no holder panics").push(child);
        Ok(Exec { stdin: Box::pin(stdin), stdout: Box::pin(stdout) })
    }

    /// Their input must have been closed. A process that outlasts the timeout is killed.
    pub(in crate::run) async fn wait_for_exit(self) {
        let mut children = mem::take(&mut *self.0.lock().expect("no holder panics"));
        let _ = timeout(EXIT_TIMEOUT, join_all(children.iter_mut().map(Child::wait))).await;
    }
}
