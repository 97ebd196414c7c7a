//! The agent: probes and injects in the namespaces of one node, on the runner's command.

mod agent;
mod dataplane;
mod error;
mod inject;
mod kernel_counters;
mod listeners;
mod namespace;
mod netlink;
mod probe;
mod process;
mod proxy;
mod restraint;
mod serve;
mod trial;
mod workload;

pub use agent::{Agent, Options};
pub use error::Error;
pub use probe::Scope;
pub use process::kill_stopped_agent;
pub use restraint::undo_leftovers;
pub use serve::{serve, this_kernel};
pub use trial::trial;
