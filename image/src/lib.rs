//! The workload, the images that carry it and the nodes, and the pins.

pub mod bundle;
pub mod node;
pub mod oci;
pub mod pins;
pub mod toolbox;
pub mod workload;
