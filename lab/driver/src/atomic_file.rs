//! Writing a file so that a failure leaves its previous contents.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{self, Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, fallocate},
};

/// The kernel's `MAXSYMLINKS`.
const MAX_SYMLINK_DEPTH: usize = 40;

/// Writes a temporary file beside `path`, then renames it to `path`.
///
/// Symbolic links are followed, and an existing file keeps its mode and owner. A device, a pipe or
/// an open descriptor such as `/dev/stdout` is appended to.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    write_with_mode(path, contents.as_ref(), 0o666)
}

/// Like [`write`]. A new file gets `mode`, less the umask.
pub(crate) fn write_with_mode(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let Some(target) = resolve_regular_file(path)? else {
        return File::options().append(true).open(path)?.write_all(contents);
    };
    // A rename alone would also replace a file that is read-only.
    let mut existing = match File::options().write(true).open(&target) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return replace_file(&target, contents, mode, None);
        }
        other => other?,
    };
    match replace_file(&target, contents, 0o600, Some(existing.metadata()?)) {
        // The file is a bind mount, or is writable in a directory that is not.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::ResourceBusy
                    | ErrorKind::PermissionDenied
                    | ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            overwrite_file(&mut existing, contents)
        }
        other => other,
    }
}

/// The regular file that `path` leads to, which need not exist. `None` for anything else.
fn resolve_regular_file(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path::absolute(path)?;
    for _ in 0..MAX_SYMLINK_DEPTH {
        let directory = path.parent().unwrap_or(&path).canonicalize()?;
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(path)),
            Err(error) => return Err(error),
            // A link in /proc names an open descriptor, which would not follow a rename.
            Ok(link) if link.is_symlink() && !directory.starts_with("/proc") => {
                path = directory.join(fs::read_link(&path)?);
            }
            Ok(other) => return Ok(other.is_file().then_some(path)),
        }
    }
    Err(Errno::ELOOP.into())
}

fn replace_file(
    target: &Path,
    contents: &[u8],
    mode: u32,
    previous: Option<Metadata>,
) -> io::Result<()> {
    let mut temporary = (tempfile::Builder::new().prefix(".lab-"))
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(target.parent().unwrap_or(target))?;
    let file = temporary.as_file_mut();
    file.write_all(contents)?;
    if let Some(previous) = previous {
        // Only root may give a file to another user.
        let _ = fchown(&*file, Some(previous.uid()), Some(previous.gid()));
        file.set_permissions(previous.permissions())?;
    }
    // Some file systems report a full disk only here.
    file.sync_all()?;
    temporary.into_temp_path().persist(target).map_err(|failure| failure.error)
}

/// Reserves the space first, so that a full disk fails before any byte has changed.
fn overwrite_file(file: &mut File, contents: &[u8]) -> io::Result<()> {
    let length = contents.len().max(1) as _;
    match fallocate(&*file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, length) {
        Ok(()) | Err(Errno::EOPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}
