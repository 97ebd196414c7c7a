//! A sealed kind cluster: the tools that make it, its nodes, and its removal.

mod api;
mod api_retry;
mod download;
mod error;
mod guests;
mod handle;
mod kind;
mod load;
mod node;
mod node_image;
mod proxy_settings;
mod pull;
mod readiness;
mod redis;
mod resources;
mod retry;
mod tools;
mod trial;

pub(crate) use api::{client as client_of_own_cluster, client_of_context};
pub(crate) use api_retry::track_effect_start;
pub use download::download;
pub(crate) use download::store_program;
pub use error::{ClusterError, FetchError};
pub use guests::{GuestError, Guests};
pub use handle::Cluster;
pub use node::{Exec, Node};
pub(crate) use pull::has_image;
pub use pull::pull;
pub(crate) use readiness::is_ready;
pub use resources::remove_all;
pub use retry::Pauses;
pub use tools::Tools;
pub use trial::run_in_trial_container;
