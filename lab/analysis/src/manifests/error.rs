//! Why manifests cannot be used. No message quotes their text, which may be a Secret's.

use std::{collections::BTreeSet, io};

/// Why manifests cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// A file or folder cannot be read.
    #[error("{path}: {source}")]
    Read {
        /// Which.
        path: String,
        /// Why not.
        source: io::Error,
    },
    /// Something is wrong at one place.
    #[error("{place}: {problem}")]
    At {
        /// The file, and the line if there is one.
        place: String,
        /// What is wrong.
        problem: String,
    },
    /// There is nothing to test.
    #[error("the manifests have no Service with a selector, and so nothing to call")]
    NoService,
    /// The user must choose.
    #[error("{problem}; `{flag}` takes one of these:\n  {}", candidates.join("\n  "))]
    Choice {
        /// Why.
        problem: String,
        /// With what.
        flag: &'static str,
        /// From what.
        candidates: Vec<String>,
    },
}

impl ManifestError {
    pub(super) fn choice(
        problem: String,
        flag: &'static str,
        candidates: impl IntoIterator<Item = String>,
    ) -> Self {
        Self::Choice { problem, flag, candidates: Vec::from_iter(BTreeSet::from_iter(candidates)) }
    }

    pub(super) fn none_named(
        what: &str,
        name: &str,
        flag: &'static str,
        candidates: impl IntoIterator<Item = String>,
    ) -> Self {
        Self::choice(format!("the manifests have no {what} `{name}`"), flag, candidates)
    }
}
