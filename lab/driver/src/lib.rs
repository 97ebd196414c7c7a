//! Everything that touches the world: the host, its engine, the cluster and the runs.

pub mod atomic_file;
pub mod cluster;
mod deploy;
pub mod existing;
pub mod host;
pub mod kube_proxy;
pub mod mesh;
mod pod;
pub mod run;
