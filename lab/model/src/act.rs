//! The primitives that triggers are made of.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{NodeName, Period, PodName, fault::FaultKind, role::Role};

/// One thing that the runner does to the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// Asks the API server to delete a pod. Its controller undoes that.
    DeletePod(PodName),
    /// Cuts pods off from their peers. The kernel ends it on time, whatever becomes of the lab.
    CutLinks(LinkCut),
    /// Changes the replicas' template, so that their Deployment replaces them all.
    Roll,
    /// The same for the workload that `trigger.target` names.
    RollDependency,
    /// Cordons a node, and evicts its replicas.
    Drain(NodeName),
    /// Lets pods onto a node again.
    Uncordon(NodeName),
    /// Sets the number of replicas, or of Redis pods.
    Scale {
        /// Which.
        role: Role,
        /// How many.
        replicas: u16,
    },
    /// Makes a replica the first to go when its Deployment shrinks.
    PreferForDeletion(PodName),
    /// Sends SIGKILL to a pod's main process.
    Kill(PodName),
    /// Keeps a process from running. A guard ends it on time, whatever becomes of the lab.
    Restrain {
        /// The process.
        process: Process,
        /// How.
        restraint: Restraint,
        /// For how long.
        hold: Period,
    },
    /// Tells built-in servers or clients to misbehave.
    Instruct {
        /// Whom.
        pods: Vec<PodName>,
        /// What.
        instruction: Instruction,
    },
    /// Applies an authorization policy by which the replicas deny this service account.
    Deny(String),
    /// Deletes that policy, if it is there.
    Allow,
    /// Has the pods of a part of the mesh replaced by their controller.
    RollMesh(Role),
    /// Gives a part of the mesh another image, or with none the one that was installed.
    SetMeshImage {
        /// Which.
        role: Role,
        /// As in `mesh.images`.
        image: Option<String>,
    },
    /// Lets time pass.
    Wait(Period),
    /// Waits until a pod that is stopping has exited.
    AwaitExit(PodName),
    /// Deletes the replicas that have restarted, since kubelet would delay their next restart.
    ReplaceRestarted,
}

/// A process that can be restrained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Process {
    /// A pod's main process.
    Pod(PodName),
    /// A node's kube-proxy.
    KubeProxy(NodeName),
    /// A node's kubelet.
    Kubelet(NodeName),
}

/// A way to keep a process from running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restraint {
    /// SIGSTOP, and later SIGCONT.
    Freeze,
    /// A limit on the CPU time of its container.
    Throttle {
        /// It gets this much
        quota: Period,
        /// in each stretch of this length.
        period: Period,
    },
}

/// What a built-in server or client can be told. Each ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// To a server: fail the flag's check until the process ends.
    RaiseFlag,
    /// To a server: block its only thread for this long, probes included.
    Stall(Period),
    /// To a server: fail readiness at once.
    CannotServe {
        /// For how long.
        hold: Period,
        /// Whether it answers requests all the same.
        serves: bool,
    },
    /// To a client: begin no request for this long, and keep the connections.
    Pause(Period),
    /// To a client: replace the connections that it keeps.
    Reconnect,
    /// To a client that is its own proxy: begin or cease to use a backend.
    Register {
        /// The backend.
        backend: SocketAddr,
        /// Whether to use it.
        ready: bool,
        /// How long from now.
        after: Period,
    },
}

/// A link fault with one start and one end in all its pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkCut {
    /// What happens to the packets.
    pub kind: FaultKind,
    /// The pods that get the rules.
    pub pods: Vec<PodName>,
    /// The pods whose packets the rules match.
    pub peers: Vec<PodName>,
    /// If given, the rules match only TCP segments from or to this port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// How long the gate stays open.
    pub hold: Period,
}
