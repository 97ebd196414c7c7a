//! The parts of a cell that say what to set up.

mod clients;
mod cluster;
mod declaration;
mod mesh;
mod server;

pub use clients::{ClientSettings, Placement, Protocol, RequestContent, Via};
pub use cluster::{ClusterSettings, ProxyMode};
pub use declaration::{Coupling, Declaration, Health, Latch, Poll, RedisUse, Stages, Watchdog};
pub use mesh::{MeshImage, MeshMode, MeshSettings, TUNNEL_PORT};
pub use server::{KubeletProbe, Port, ServerSettings, Stack};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
