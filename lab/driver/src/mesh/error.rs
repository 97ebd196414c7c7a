//! Why a mesh could not be had.

use std::error::Error;

use lab_image::node::FileError;

use crate::cluster::{ClusterError, FetchError};

/// An error in getting or installing Istio.
#[derive(Debug, thiserror::Error)]
pub enum MeshError {
    /// The official release is out of reach, and these keys name nothing in its place.
    #[error(
        "Istio's official release is out of reach of this engine; supply {}, each as in \
         `--set {}=PATH` (docs/meshes.md says how)",
        .0.join(", "),
        .0[0]
    )]
    Missing(Vec<String>),
    /// What the user supplied is no such thing.
    #[error("cannot use `{source_name}` as {what}: {why}")]
    Unusable {
        /// The path or name that was given.
        source_name: String,
        /// What it was given as.
        what: String,
        /// What is wrong with it.
        why: Box<dyn Error + Send + Sync>,
    },
    /// istioctl failed, or a pod that it made did.
    #[error("Istio could not be installed: {why}\n{evidence}")]
    Install {
        /// How that showed.
        why: String,
        /// The pods of its namespace, and the log of the one that failed.
        evidence: String,
    },
    /// The cluster or its engine failed.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// An official file is not what was pinned.
    #[error(transparent)]
    Fetch(#[from] FetchError),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}

impl MeshError {
    pub(super) fn unusable<E: Into<Box<dyn Error + Send + Sync>>>(
        source_name: impl ToString,
        what: impl ToString,
    ) -> impl FnOnce(E) -> Self {
        move |why| Self::Unusable {
            source_name: source_name.to_string(),
            what: what.to_string(),
            why: why.into(),
        }
    }
}
