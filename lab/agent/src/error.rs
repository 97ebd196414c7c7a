//! What can go wrong in an agent.

use std::{io, path::PathBuf};

use lab_model::{NetnsId, PodName};

/// An agent's error, with its evidence.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed.
    #[error("cannot {doing}: {source}")]
    System {
        /// What was being done.
        doing: String,
        /// The kernel's answer.
        source: io::Error,
    },
    /// The kernel's type information lacks something.
    #[error("the kernel's BTF has no `{0}`: lab needs Linux 6.1 or later, with nf_tables")]
    Layout(String),
    /// The maps could not be made.
    #[error("cannot load the eBPF object, which takes root: {0}")]
    Object(#[source] Box<aya::EbpfError>),
    /// A program was refused. The error carries the verifier's log.
    #[error("cannot load or attach the eBPF program `{name}`: {source}")]
    Program {
        /// The program.
        name: &'static str,
        /// Why not.
        source: Box<aya::programs::ProgramError>,
    },
    /// A map could not be read or written.
    #[error("cannot use an eBPF map: {0}")]
    Map(#[from] aya::maps::MapError),
    /// The kernel refused a fault's rules.
    #[error(
        "cannot create the table inet {name}: {errno}; a fault needs the kernel modules \
         nf_tables, nft_compat, xt_bpf and nft_reject_inet"
    )]
    CreateTable {
        /// The table's name.
        name: &'static str,
        /// The kernel's answer.
        errno: nix::errno::Errno,
    },
    /// The rules were not seen to be gone after their removal.
    #[error("the fault's table was not read back as deleted")]
    NotHealed,
    /// `/proc/net` lacks a counter.
    #[error("the kernel has no network counter `{0}`")]
    MissingCounter(&'static str),
    /// No process belongs to the container.
    #[error("the container {0} has no process; it may have just exited")]
    NoContainer(String),
    /// A name does not tell one process.
    #[error("{count} processes are named `{name}`, and not exactly one")]
    NotOneProcess {
        /// The name.
        name: String,
        /// How many have it.
        count: usize,
    },
    /// The process is the node's init, or the agent.
    #[error("process {0} is the node's init or the agent, which are never touched")]
    Untouchable(u32),
    /// A limit there would reach further than one container.
    #[error("the cgroup `{0}` is not that of one container of a pod")]
    NotOneContainer(String),
    /// The command names a namespace that was never attached.
    #[error("the network namespace {} is not attached", .0.0)]
    NotAttached(NetnsId),
    /// The agent's own namespace, or that of process 1, was given as a pod's.
    #[error("it shares the host's own network namespace, which is touched only if asked for")]
    OwnNamespace,
    /// A path leads to some other file.
    #[error("{} is not a network namespace", .0.display())]
    NotANamespace(PathBuf),
    /// A second fault was asked for where this agent, or another that lives, has armed one.
    #[error("it already has a fault: the table inet lab_fault exists")]
    AlreadyArmed,
    /// A fault could not be put into this pod.
    #[error("cannot arm {0}: {1}")]
    Arming(PodName, #[source] Box<Error>),
    /// The command is for a node, and this agent has none.
    #[error("this agent follows no Service on a node")]
    NoService,
    /// The trial fault did not do what it must.
    #[error("a trial fault was armed, but {0}")]
    Trial(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Says what a failed system call was for.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Into<String>) -> Result<T> {
        self.map_err(|source| Error::System { doing: what.into(), source: source.into() })
    }
}
