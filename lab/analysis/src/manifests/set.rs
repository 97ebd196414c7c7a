//! A set of manifests, read once and shared by all of its Services.

use std::path::PathBuf;

use super::{ManifestError, object::Object, read, sort, spelling};

#[derive(PartialEq, Eq)]
pub(super) struct ManifestSet {
    /// Every object, except those that belong to the cluster or to a controller.
    pub(super) all: Vec<Object>,
    /// The objects to apply, in order.
    pub(super) applied: Vec<Object>,
    /// A description of each other object, with the reason.
    pub(super) skipped: Vec<String>,
}

impl ManifestSet {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self, ManifestError> {
        let (all, mut skipped) = super::ownership::partition(read::objects(paths)?);
        let (applied, unsupported) = sort::applied(&all);
        skipped.extend(unsupported);
        applied.iter().try_for_each(spelling::check)?;
        Ok(Self { all, applied, skipped })
    }

    pub(super) fn list_applied<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Object> {
        self.applied.iter().filter(move |object| object.kind() == kind)
    }
}
