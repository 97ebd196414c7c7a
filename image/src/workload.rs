//! The built-in servers and clients. They run in pods, as subcommands of `lab`.

pub mod client;
mod control;
mod jitter;
pub mod server;

/// The port on which a server works. The gRPC stack answers kubelet there too.
pub const SERVICE_PORT: u16 = 8080;
/// The port on which the HTTP stack answers kubelet.
pub const HEALTH_PORT: u16 = 9000;
/// The path that HTTP clients call.
pub const WORK_PATH: &str = "/work";
/// The path of the HTTP stack's readiness probe.
pub const READINESS_PATH: &str = "/readiness";
/// The path of its liveness probe.
pub const LIVENESS_PATH: &str = "/liveness";
/// The path of its startup probe.
pub const STARTUP_PATH: &str = "/startup";
/// The service that the gRPC stack's liveness probe asks about.
pub const LIVENESS_SERVICE: &str = "liveness";
/// The header in which a server signs its answers with its pod's name.
pub const SIGNATURE_HEADER: &str = "x-pod";
