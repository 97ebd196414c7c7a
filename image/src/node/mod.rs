//! The node image: a base, official or assembled from packages, under a layer that seals it.

mod assemble;
pub mod packages;
pub mod process;
mod system_images;
mod wrapper;

use std::io;
use std::path::{Path, PathBuf};

pub use assemble::{assemble, assemble_redis, recipe_digest};
pub use wrapper::Origin;

/// Why packages could not be fetched, or a node not be assembled from them.
#[derive(Debug, thiserror::Error)]
pub enum AssemblyError {
    /// A tool failed.
    #[error(transparent)]
    Process(#[from] process::ProcessError),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A tool is missing, and the lab cannot install it.
    #[error("`{program}` is not on PATH; {fix}")]
    Missing {
        /// The tool.
        program: &'static str,
        /// How to get it.
        fix: String,
    },
    /// Unpacking a system needs root.
    #[error("assembling a node image from packages needs root; run the lab with sudo")]
    NotRoot,
    /// kubeadm's list of images lacks one that the lab builds.
    #[error("kubeadm lists no image for {component}; it listed:\n{listed}")]
    UnlistedImage {
        /// The component that the image is for.
        component: &'static str,
        /// What kubeadm printed.
        listed: String,
    },
}

/// An I/O error with the path that it concerns.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {path}")]
pub struct FileError {
    path: PathBuf,
    source: io::Error,
}

/// Gives an I/O error its path.
pub trait AtPath<T> {
    /// Names `path` in the error, if there is one.
    fn at(self, path: impl AsRef<Path>) -> Result<T, FileError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, FileError> {
        self.map_err(|source| FileError { path: path.as_ref().to_owned(), source })
    }
}
