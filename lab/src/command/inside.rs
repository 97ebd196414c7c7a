//! What `lab` is inside nodes and pods, and beside the runner. The runner starts these, and users do not.

use std::{io, thread};

use lab_agent::{Agent, Options, Scope};
use lab_driver::{existing::Survey, kube_proxy::ProxySettings, run::run_guard};
use lab_image::{
    bundle,
    workload::{client, server},
};
use lab_model::{
    Period, Pid,
    event::{Body, NodeEvent},
    protocol::Command,
};
use tokio::runtime::Builder;

use crate::{
    driver::interruptible,
    exit::{Exit, Failure, Outcome},
    output::print,
};

#[derive(clap::Subcommand)]
pub(crate) enum Inside {
    /// Probe and inject in a node, with commands on stdin and reports on stdout
    #[command(hide = true)]
    Agent {
        node: String,
        /// Probe only the namespaces that commands name
        #[arg(long)]
        attached: bool,
        /// Probe those and the node's own, since its other pods are somebody else's
        #[arg(long)]
        guest: bool,
        /// Like --attached, with the node's backend selections and new pods' first events
        #[arg(long)]
        detailed_node: bool,
    },
    /// Kill an agent if a signal has stopped it, and print whether it did
    #[command(hide = true)]
    KillStoppedAgent { pid: u32 },
    /// Print what a node of an existing cluster is, as JSON
    #[command(hide = true)]
    Survey,
    /// Print the settings of this node's kube-proxy, as JSON
    #[command(hide = true)]
    ProxySettings,
    /// When stdin closes, undo a killed runner's changes to the cluster that the JSON names
    #[command(hide = true)]
    Guard { json: String },
    /// Try a probe and a gated rule, and print the kernel's boot id
    #[command(hide = true)]
    Trial,
    /// Lift the freezes and CPU limits whose agent and guard have both died
    #[command(hide = true)]
    Undo,
    /// Be a replica. The JSON holds its settings and the address of Redis
    #[command(hide = true)]
    Server { pod: String, json: String },
    /// Be a client. The JSON holds the Service's address, its stack and the settings
    #[command(hide = true)]
    Client { pod: String, json: String },
    /// Be a preStop hook
    #[command(hide = true)]
    Sleep { time: Period },
}

impl Inside {
    pub(crate) fn execute(self) -> Outcome {
        match self {
            Self::Agent { node, attached, guest, detailed_node } => {
                let scope = match (attached, guest, detailed_node) {
                    (true, ..) => Scope::Attached,
                    (_, true, _) => Scope::Router,
                    (.., true) => Scope::DetailedNode,
                    _ => Scope::Node,
                };
                lab_agent::serve(Options::new(node.into(), scope), io::stdin(), io::stdout())?;
            }
            Self::KillStoppedAgent { pid } => print(lab_agent::kill_stopped_agent(Pid(pid))?)?,
            Self::Survey => {
                let build = bundle::build().map_err(Failure::broke)?;
                print(serde_json::json!(Survey::take(build, finds_backends)?))?;
            }
            Self::ProxySettings => {
                let missing =
                    || Failure::broke("kube-proxy did not report its settings at /configz");
                print(serde_json::json!(ProxySettings::read_local().ok_or_else(missing)?))?;
            }
            // It ignores SIGTERM, which a supervisor sends to every process before its SIGKILL.
            Self::Guard { json } => {
                interruptible(&mut Builder::new_current_thread(), async |_| {
                    Ok(run_guard(&json).await?)
                })?;
            }
            Self::Trial => {
                lab_agent::trial()?;
                print(lab_agent::this_kernel()?.boot_id)?;
            }
            Self::Undo => lab_agent::undo_leftovers()?,
            Self::Server { pod, json } => {
                let (settings, redis) = serde_json::from_str(&json).map_err(Failure::bad_input)?;
                let kept_its_caps = block_on(server::run(pod.into(), settings, redis))?;
                return Ok(if kept_its_caps { Exit::Success } else { Exit::Fails });
            }
            Self::Client { pod, json } => {
                let (service, stack, settings) =
                    serde_json::from_str(&json).map_err(Failure::bad_input)?;
                block_on(client::run(pod.into(), service, stack, settings))?;
            }
            Self::Sleep { time } => thread::sleep(time.duration()),
        }
        Ok(Exit::Success)
    }
}

fn finds_backends(follow: Command) -> Result<bool, lab_agent::Error> {
    let mut agent = Agent::start(Options::new("survey".into(), Scope::Router))?;
    agent.execute(follow)?;
    Ok(agent.drain()?.iter().any(|event| {
        matches!(&event.body, Body::Node { what: NodeEvent::Commit { backends, .. }, .. } if !backends.is_empty())
    }))
}

fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    Builder::new_current_thread().enable_all().build()?.block_on(work)
}
