//! Istio: the build to measure, its installation, and what is done to it.

mod build;
mod error;
mod images;
mod install;
mod objects;

pub(crate) use self::{
    build::Origins,
    images::gather as gather_image,
    install::install,
    objects::{
        SYSTEM, allow, apply_manifests, deny, prepare, remove_all, role_of, roll, set_image,
    },
};
pub use self::{
    build::{Build, Defaults},
    error::MeshError,
};
