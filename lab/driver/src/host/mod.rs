//! The machine that the lab runs on: its folders, its Docker engine, and what it can do.

mod client;
mod engine;
mod error;
mod findings;
mod home;
mod kernel;
mod namespace;
mod private;
mod traces;

pub use engine::Engine;
pub use error::HostError;
pub use findings::{Finding, findings};
pub use home::{Home, HomeLock};
pub(crate) use home::{private_folder, remove_folder};
pub use kernel::{CpuTimes, lacking};
pub(crate) use namespace::NetworkNamespace;
