//! What the runner and an agent say to each other: one JSON value a line, over any byte stream.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use crate::{
    Instant, MeshMode, NetnsId, Period, Pid, PodName, ProxyMode, RequestContent,
    act::{Instruction, Restraint},
    event::Event,
    fault::{Gate, LinkFault},
};

/// The abstract Unix socket on which a client waits for its agent. Such a name belongs to one
/// network namespace, so reaching it takes no port and no path. The agent first sends one
/// [`RequestContent`] as a line of JSON.
pub const CLIENT_SOCKET: &str = "lab-client";

/// The abstract Unix socket on which built-in servers and clients take instructions: on each
/// connection one [`Instruction`] as a line of JSON, which they answer with an empty line.
pub const CONTROL_SOCKET: &str = "lab-control";

/// A request to an agent, which answers them in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Follow which backends the node's rules give this Service address, in place of the last.
    FollowService(IpAddr),
    /// The same, where the backends are the real servers of an IPVS virtual server.
    FollowVirtualServer(IpAddr),
    /// Probe the network namespace of a process, and give it a name.
    Attach {
        /// The name.
        pod: PodName,
        /// How to find the process.
        target: Target,
    },
    /// Probe a network namespace that need have no process, and give it a name.
    AttachNamespace {
        /// The name.
        name: PodName,
        /// Its file, or none for the agent's own, which every other command refuses.
        file: Option<PathBuf>,
    },
    /// Follow a mesh's proxy: what it holds, and what it logs.
    FollowProxy(Proxy),
    /// Start the client in that namespace, and pass on its requests.
    StartClient(NetnsId, RequestContent),
    /// Pass an instruction to the server or client in that namespace.
    Instruct(NetnsId, Instruction),
    /// Remove the fault of this namespace, stop reporting its events, and release it.
    Detach(NetnsId),
    /// Stop all clients, heal all faults and let go of all attached namespaces.
    DetachAll,
    /// Put a fault's rules into these namespaces, behind a closed gate.
    Arm(Vec<NetnsId>, LinkFault),
    /// Tally the faults in these namespaces, and remove their rules.
    Disarm(Vec<NetnsId>),
    /// Kill a lost agent if it still owns a fault in an attached namespace, and report each
    /// attached namespace that is read back without a fault as healed.
    EndOrphanedFaults {
        /// The lost agent, which was in this agent's pid namespace.
        owner: Pid,
    },
    /// Set the gate of every armed fault.
    SetGate(Gate),
    /// Send SIGKILL to a process.
    Kill(Target),
    /// Keep a process from running until [`Command::Heal`], or until a little after `hold`.
    Restrain {
        /// The process.
        target: Target,
        /// How.
        restraint: Restraint,
        /// For how long.
        hold: Period,
    },
    /// Lift every restraint. Tally every armed fault and remove its rules.
    Heal,
    /// Delete the followed Service's conntrack entries that point at former backends.
    DeleteStaleEntries,
    /// Report how fast kube-proxy says that it has been, if it answers.
    ReadProxyMetric,
    /// Report all that has happened so far, then the probes' health.
    Flush,
}

impl Command {
    /// The one that has an agent follow a Service's backends.
    pub fn follow(mode: ProxyMode, service: IpAddr) -> Self {
        match mode {
            ProxyMode::Ipvs => Self::FollowVirtualServer(service),
            ProxyMode::Iptables | ProxyMode::Nftables => Self::FollowService(service),
        }
    }
}

/// A line beside the commands: it asks for the agent's clock, and gets only a [`Report::Clock`].
/// It is also the heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockQuery {
    /// The runner's clock as it sent this.
    pub asked: Instant,
}

/// A mesh's proxy, and what to look for in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    /// Whether it is a sidecar or a ztunnel.
    pub mode: MeshMode,
    /// Its pod.
    pub pod: PodName,
    /// The runtime's id of its container.
    pub container: String,
    /// The Service's address.
    pub service: SocketAddr,
    /// The Service's host name, by which Istio knows it.
    pub host: String,
}

/// A way to find a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The first process of the container with this runtime id.
    Container(String),
    /// The first process of a pod's container if that runs, or else of the pod's sandbox.
    Pod {
        /// The pod's `metadata.uid`.
        uid: String,
        /// The container's runtime id.
        container: Option<String>,
    },
    /// The only process with this name.
    Program(String),
    /// This very process or thread.
    Process(Pid),
}

/// One line from an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The first line: the probes are loaded. The pid is the agent's, in its own pid namespace.
    Hello(Kernel, Pid),
    /// Something happened.
    Event(Event),
    /// The agent's clock as it took up a query.
    Clock(ClockQuery, Instant),
    /// The oldest open command is done, and its events have been sent.
    Done,
    /// The oldest open command failed, for this reason.
    Failed(String),
}

/// The kernel that an agent runs on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// As `uname -r` prints it.
    pub release: String,
    /// Equal only for one boot of one kernel.
    pub boot_id: String,
    /// Its clock, as the agent read it.
    pub now: Instant,
}
