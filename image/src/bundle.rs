//! The running program with its loader and libraries, so that it runs in any node or empty image.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;

use crate::oci::{Digest, Image, Layer, Process};

/// Where a bundle unpacks. A node's `/tmp` and `/run` are mounted noexec.
pub const FOLDER: &str = "/opt/lab";
const PROGRAM: &str = "/opt/lab/lab";
const LIBRARIES: &str = "/opt/lab/lib";

/// A part of the running program could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot copy {path}, which this program runs from; if it was just upgraded, try again")]
pub struct BundleError {
    path: PathBuf,
    source: io::Error,
}

/// A copy of the running program that needs nothing from the system it runs on.
#[derive(Clone, Debug)]
pub struct Bundle {
    tar: Bytes,
    digest: Digest,
    /// Absent if the program is linked statically.
    loader: Option<PathBuf>,
}

impl Bundle {
    /// Copies this process's executable and every library that it has mapped.
    pub fn of_this_process() -> Result<Self, BundleError> {
        let (executable, own_path) = own_program()?;
        let maps = reading(Path::new("/proc/self/maps"), fs::read_to_string)?;

        let mut layer = Layer::default();
        layer.program(PROGRAM, reading(executable, fs::read)?);
        let mut loader = None;
        for library in mapped_code(&maps).into_iter().filter(|path| *path != own_path) {
            let Some(name) = library.file_name() else { continue };
            let copy = Path::new(LIBRARIES).join(name);
            layer.program(&copy, reading(library, fs::read)?);
            for alias in reading(library, aliases)? {
                layer.link(Path::new(LIBRARIES).join(alias), name);
            }
            if is_loader(library) {
                loader = Some(copy);
            }
        }
        let tar = layer.tar();
        Ok(Self { digest: Digest::of(&tar), tar, loader })
    }

    /// The words that run the program where the bundle is unpacked. Its arguments follow them.
    pub fn command(&self) -> Vec<String> {
        let through_loader = self.loader.iter().flat_map(|loader| {
            [loader.display().to_string(), "--library-path".to_owned(), LIBRARIES.to_owned()]
        });
        through_loader.chain([PROGRAM.to_owned()]).collect()
    }

    /// The files, as a tar archive to unpack at `/`.
    pub fn tar(&self) -> Bytes {
        self.tar.clone()
    }

    /// The digest of [`Self::tar`].
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The reference of [`Self::image`], without the cost of making it.
    pub fn image_reference(&self) -> String {
        format!("localhost/lab:{}", self.digest.short())
    }

    /// An image that holds only the bundle, with [`Self::command`] as its entrypoint.
    pub fn image(&self) -> Image {
        let process = Process { entrypoint: self.command(), ..Process::default() };
        Image::new(self.image_reference(), self.tar(), &process)
    }
}

/// Names this build of the program, whichever libraries it runs with.
pub fn build() -> Result<String, BundleError> {
    Ok(Digest::of(reading(own_program()?.0, fs::read)?).short())
}

/// Where to read the running program, and the path under which it is mapped.
fn own_program() -> Result<(&'static Path, PathBuf), BundleError> {
    // Read through /proc, this works even after a rebuild has replaced the file.
    let executable = Path::new("/proc/self/exe");
    let path = reading(executable, fs::read_link)?;
    let is_bundled = path.starts_with(LIBRARIES) && is_loader(&path);
    Ok(if is_bundled { (Path::new(PROGRAM), PROGRAM.into()) } else { (executable, path) })
}

fn is_loader(library: &Path) -> bool {
    library.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"))
}

fn reading<'a, T>(
    path: &'a Path,
    read: impl FnOnce(&'a Path) -> io::Result<T>,
) -> Result<T, BundleError> {
    read(path).map_err(|source| BundleError { path: path.to_owned(), source })
}

/// The files that a process's `maps` shows as executable.
fn mapped_code(maps: &str) -> BTreeSet<&Path> {
    maps.lines()
        .filter(|line| line.split(' ').nth(1).is_some_and(|access| access.contains('x')))
        .filter_map(|line| line.find('/').map(|start| Path::new(&line[start..])))
        .collect()
}

/// The names of the links to `library` beside it. The loader asks for `libz.so.1`, while `maps`
/// shows the file behind it, `libz.so.1.3`.
fn aliases(library: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let Some(folder) = library.parent() else { return Ok(Vec::new()) };
    let leads_to_library = |link: &fs::DirEntry| {
        fs::read_link(link.path()).is_ok_and(|target| target.file_name() == library.file_name())
    };
    Ok(fs::read_dir(folder)?.flatten().filter(leads_to_library).map(|l| l.file_name()).collect())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn only_executable_files_count_as_code() {
        let maps = "\
            55d0-55d1 r--p 00000000 fe:00 11     /my tools/lab\n\
            55d1-55d2 r-xp 00001000 fe:00 11     /my tools/lab\n\
            7f00-7f01 r--p 00000000 fe:00 12     /usr/lib/locale/locale-archive\n\
            7f02-7f03 r-xp 00000000 00:00 0      [vdso]\n";
        assert_eq!(mapped_code(maps), BTreeSet::from([Path::new("/my tools/lab")]));
    }

    #[test]
    fn a_library_keeps_the_name_by_which_it_is_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let library = folder.path().join("libz.so.1.3");
        fs::write(&library, "").unwrap();
        std::os::unix::fs::symlink("libz.so.1.3", folder.path().join("libz.so.1")).unwrap();
        std::os::unix::fs::symlink("libm.so.6", folder.path().join("libm.so")).unwrap();
        assert_eq!(aliases(&library).unwrap(), ["libz.so.1"]);
    }

    #[test]
    fn bundling_twice_gives_the_same_image() {
        let [one, other] = [(); 2].map(|()| Bundle::of_this_process().unwrap().image());
        assert_eq!(one.reference, other.reference);
        assert!(one.archive == other.archive);
    }

    #[test]
    fn a_bundle_runs_in_an_otherwise_empty_root() {
        if !nix::unistd::geteuid().is_root() {
            eprintln!("skipped: chroot needs root");
            return;
        }
        let bundle = Bundle::of_this_process().unwrap();
        let root = tempfile::tempdir().unwrap();
        tar::Archive::new(&bundle.tar()[..]).unpack(&root).unwrap();

        // The bundled program is this test binary, which can list its tests.
        let mut chroot = Command::new("chroot");
        let output = chroot.arg(root.path()).args(bundle.command()).arg("--list").output().unwrap();
        let listed = String::from_utf8_lossy(&output.stdout);
        assert!(listed.contains("a_bundle_runs_in_an_otherwise_empty_root"), "{output:?}");
    }
}
