//! What the user chooses for a whole command.

use std::{fs, path::PathBuf};

use super::RunError;
use crate::existing::Context;

/// How to run cells.
#[derive(Clone, Debug)]
pub struct RunOptions {
    /// The folder for the records.
    pub out: PathBuf,
    /// Chooses the triggers' phases.
    pub seed: u32,
    /// Whether a cluster that had to be made is kept afterwards.
    pub keep: bool,
    /// Whether a cell ends with the first run in which a request fails.
    pub until_failure: bool,
    /// An existing cluster to run on, in place of the lab's own.
    pub context: Option<Context>,
}

impl RunOptions {
    pub(super) fn make_folder(&self) -> Result<(), RunError> {
        fs::create_dir_all(&self.out)
            .map_err(|source| RunError::Record { path: self.out.clone(), source })
    }
}
