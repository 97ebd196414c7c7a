//! The folders in which the lab keeps its caches and its state.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use lab_image::node::{AtPath, FileError};
use lab_image::oci::Digest;

use super::HostError;

/// One lab's folders. Labs with different state folders never touch each other's clusters.
#[derive(Clone, Debug)]
pub struct Home {
    cache: PathBuf,
    state: PathBuf,
}

/// Keeps other labs out of a [`Home`] until it is dropped or the process ends.
#[derive(Debug)]
#[must_use = "the lock is released when this is dropped"]
pub struct HomeLock {
    _file: File,
}

impl Home {
    /// The folders named `lab` under `XDG_CACHE_HOME` and `XDG_STATE_HOME`.
    pub fn from_env() -> Result<Self, HostError> {
        let xdg = etcetera::base_strategy::Xdg::new()?;
        let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
        Self::at(&xdg.cache_dir().join("lab"), &state.join("lab"))
    }

    /// The given folders. Missing ones are made, private to the user.
    pub fn at(cache: &Path, state: &Path) -> Result<Self, HostError> {
        let prepare =
            |folder| private_folder(folder).and_then(|()| folder.canonicalize().at(folder));
        Ok(Self { cache: prepare(cache)?, state: prepare(state)? })
    }

    /// Where things are kept that could be fetched or built again.
    pub fn cache(&self) -> &Path {
        &self.cache
    }

    /// Where the running engine and cluster are described.
    pub fn state(&self) -> &Path {
        &self.state
    }

    /// The name of this lab's cluster, network and cgroup, unique to its state folder.
    pub fn name(&self) -> String {
        format!("lab-{:.6}", Digest::of(self.state.as_os_str().as_encoded_bytes()).short())
    }

    /// Claims this home, or fails at once if another lab has.
    pub fn lock(&self) -> Result<HomeLock, HostError> {
        let lock = self.state.join("lock");
        let file = File::create(&lock).at(&lock)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(HostError::Busy { lock }),
            other => other.map_err(io::Error::from).at(&lock)?,
        }
        Ok(HomeLock { _file: file })
    }

    /// An empty folder on the cache's file system. What a killed lab left there is removed first.
    pub(crate) fn scratch(&self) -> Result<Scratch, FileError> {
        let path = self.cache.join("scratch");
        remove_folder(&path)?;
        private_folder(&path)?;
        Ok(Scratch { path })
    }
}

/// A folder that is removed on drop.
pub(crate) struct Scratch {
    pub(crate) path: PathBuf,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is removed by the next user of the folder.
        let _ = remove_folder(&self.path);
    }
}

/// Makes a folder and its missing parents, for this user alone.
pub(crate) fn private_folder(path: &Path) -> Result<(), FileError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Removes a folder with all that is in it, if it exists.
pub(crate) fn remove_folder(path: &Path) -> Result<(), FileError> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.at(path),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn home_in(folder: &Path) -> Home {
        Home::at(&folder.join("cache"), &folder.join("state")).unwrap()
    }

    #[test]
    fn a_second_lab_is_refused_until_the_first_is_done() {
        let folder = tempfile::tempdir().unwrap();
        let first = home_in(folder.path()).lock().unwrap();
        assert!(matches!(home_in(folder.path()).lock(), Err(HostError::Busy { .. })));
        drop(first);
        assert!(home_in(folder.path()).lock().is_ok());
    }

    #[test]
    fn the_name_follows_the_state_folder() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        assert_eq!(home_in(one.path()).name(), home_in(&one.path().join(".")).name());
        assert_ne!(home_in(one.path()).name(), home_in(other.path()).name());
    }

    #[test]
    fn the_folders_are_private() {
        let folder = tempfile::tempdir().unwrap();
        let home = home_in(folder.path());
        for path in [home.cache(), home.state()] {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        }
    }
}
