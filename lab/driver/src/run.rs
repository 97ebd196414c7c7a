//! The runner: it carries out plans on a cluster, and records what it sees.

mod acts;
mod agents;
mod baseline;
mod bench;
mod diagnosis;
mod error;
mod event_limit;
mod guard;
mod guest;
mod inbox;
mod kernel_calls;
mod lab;
mod lapses;
pub mod live;
mod measurement;
mod one_run;
mod options;
mod programme;
mod progress;
mod proxies;
mod recovery;
#[cfg(test)]
mod simulation;
mod stage;
mod start;
mod venue;
mod watch;
mod world;

pub use agents::Agents;
pub use error::RunError;
pub use guard::run_guard;
pub use inbox::{Feed, Inbox};
pub use lab::Lab;
pub use options::RunOptions;
