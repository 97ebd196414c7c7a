//! The vocabulary that every other crate shares. It does no I/O.

pub mod act;
pub mod clock;
mod estimate;
pub mod event;
pub mod fault;
mod ids;
mod period;
pub mod protocol;
mod role;
mod settings;
mod time;

pub use ids::{NetnsId, NodeName, Pid, PodName};
pub use period::{Period, PeriodError};
pub use settings::{
    ClientSettings, ClusterSettings, Coupling, Declaration, Health, KubeletProbe, Latch, MeshImage,
    MeshMode, MeshSettings, Placement, Poll, Port, Protocol, ProxyMode, RedisUse, RequestContent,
    ServerSettings, Stack, Stages, TUNNEL_PORT, Via, Watchdog,
};
pub use time::{ClockId, Instant, Order, Source, Span, Stamp};
