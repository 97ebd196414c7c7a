//! The folders of the trials: a small disk of their own, and a place for the logs.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use nix::mount::{MntFlags, MsFlags, mount, umount2};

use crate::{lab::Lab, process::read, trial::Fault};

/// Short, since it holds the engine's socket.
const DISK: &str = "/tmp/lab-torture";
const DISK_BYTES: u64 = 32 << 20;

/// Dropping it removes both labs and the disk.
pub(crate) struct Arena {
    pub(crate) lab: Lab,
    /// Has its own folders, and shares the engine.
    pub(crate) neighbour: Lab,
    out: PathBuf,
}

/// The disk is full until this is dropped.
pub(crate) struct Ballast(PathBuf);

impl Arena {
    pub(crate) fn new(binary: &Path, out: &Path) -> Result<Self> {
        ensure!(nix::unistd::geteuid().is_root(), "the trials need root");
        let binary = binary.canonicalize().with_context(|| binary.display().to_string())?;
        let (disk, cache_home) =
            (Path::new(DISK), etcetera::base_strategy::Xdg::new()?.cache_dir());
        fs::create_dir_all(out)?;
        let out = out.canonicalize()?;
        fs::create_dir(disk).with_context(|| {
            format!("cannot make {DISK}; after trials that were killed, see docs/safety.md")
        })?;
        let size = format!("size={DISK_BYTES},mode=755");
        mount(Some("tmpfs"), disk, Some("tmpfs"), MsFlags::empty(), Some(size.as_str()))?;

        let lab = Lab { binary, state_home: disk.into(), cache_home };
        let own = disk.join("neighbour");
        let neighbour = Lab { state_home: own.join("state"), cache_home: own, ..lab.clone() };
        let arena = Self { lab, neighbour, out };
        fs::create_dir_all(arena.neighbour.cache())?;
        symlink(arena.lab.cache().join("tools"), arena.neighbour.cache().join("tools"))?;
        // A user may have made it, and then it hides nothing.
        fs::create_dir(arena.lab.state())?;
        fs::set_permissions(arena.lab.state(), fs::Permissions::from_mode(0o755))?;
        Ok(arena)
    }

    /// Writes a cell's file, and gives its path.
    pub(crate) fn cell(&self, fault: Fault, workers: u8) -> Result<String> {
        self.write_cell(&format!("{fault:?}-{workers}").to_lowercase(), &fault.cell(workers))
    }

    /// Returns the file's path.
    pub(crate) fn write_cell(&self, name: &str, yaml: &str) -> Result<String> {
        let path = self.out.join(format!("{name}.yaml"));
        fs::write(&path, yaml)?;
        Ok(path.display().to_string())
    }

    /// Where a command's record and report go.
    pub(crate) fn records(&self) -> PathBuf {
        Path::new(DISK).join("records")
    }

    /// An empty folder for what is kept of one command.
    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.out.join(name);
        // Usually there is none.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    pub(crate) fn fill_disk(&self) -> Result<Ballast> {
        let ballast = Ballast(Path::new(DISK).join("ballast"));
        let filled = io::copy(&mut io::repeat(1).take(DISK_BYTES), &mut File::create(&ballast.0)?);
        ensure!(filled.is_err_and(|it| it.kind() == io::ErrorKind::StorageFull), "it never filled");
        Ok(ballast)
    }

    /// Removes both labs.
    pub(crate) fn clear(&self) -> Result<()> {
        let theirs = self.lab.command_of(&self.neighbour, &["down"]).ok();
        let theirs = theirs.map(|mut it| read(&mut it)).transpose();
        read(&mut self.lab.command(&["down"])).and(theirs).map(drop)
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // If that fails the disk stays, since only its files lead to the engine.
        let removed = self.clear().and_then(|()| Ok(umount2(DISK, MntFlags::MNT_DETACH)?));
        if let Err(error) = removed.and_then(|()| Ok(fs::remove_dir(DISK)?)) {
            eprintln!("cannot clean up {DISK}: {error:#}");
        }
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        // It goes with the disk in any case.
        let _ = fs::remove_file(&self.0);
    }
}
