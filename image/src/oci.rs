//! Container images, made without a daemon. Equal inputs give equal bytes.

mod parts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use bytes::Bytes;
use serde::Serialize;
use sha2::{Digest as _, Sha256};
use tar::{EntryType, Header, HeaderMode};

pub use self::parts::{Parts, tags};

/// The `PATH` of every image that the lab makes, as an environment entry.
pub const PATH_VARIABLE: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A SHA-256, displayed in lower-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of `content`.
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(content).into())
    }

    /// The first 12 digits, for tags and names.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// A folder as a layer's tar archive, with links as links. `mode` says if owners and times stay.
pub fn archive_of(folder: &Path, mode: HeaderMode) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.follow_symlinks(false);
    archive.mode(mode);
    archive.append_dir_all(".", folder)?;
    archive.into_inner()
}

#[derive(Clone, Debug)]
enum Entry {
    Folder,
    File { mode: u32, content: Bytes },
    Link { target: PathBuf },
}

/// A tree of files owned by root. Parent folders are added by themselves.
#[derive(Clone, Debug, Default)]
pub struct Layer(BTreeMap<PathBuf, Entry>);

impl Layer {
    /// Adds a file that anyone may read.
    pub fn file(&mut self, path: impl AsRef<Path>, content: impl Into<Bytes>) -> &mut Self {
        self.insert(path.as_ref(), Entry::File { mode: 0o644, content: content.into() })
    }

    /// Adds a file that anyone may run.
    pub fn program(&mut self, path: impl AsRef<Path>, content: impl Into<Bytes>) -> &mut Self {
        self.insert(path.as_ref(), Entry::File { mode: 0o755, content: content.into() })
    }

    /// Adds a symbolic link.
    pub fn link(&mut self, path: impl AsRef<Path>, target: impl Into<PathBuf>) -> &mut Self {
        self.insert(path.as_ref(), Entry::Link { target: target.into() })
    }

    fn insert(&mut self, path: &Path, entry: Entry) -> &mut Self {
        let path = path.strip_prefix("/").unwrap_or(path);
        for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
            self.0.entry(parent.to_owned()).or_insert(Entry::Folder);
        }
        self.0.insert(path.to_owned(), entry);
        self
    }

    /// The tree as a tar archive, sorted by path and with no times.
    ///
    /// # Panics
    ///
    /// If a path leaves the tree through `..`.
    pub fn tar(&self) -> Bytes {
        self.write_tar().expect("a tree of plain paths can be archived in memory").into()
    }

    fn write_tar(&self) -> std::io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, entry) in &self.0 {
            let (kind, mode, content) = match entry {
                Entry::Folder => (EntryType::Directory, 0o755, &[][..]),
                Entry::File { mode, content } => (EntryType::Regular, *mode, &content[..]),
                Entry::Link { .. } => (EntryType::Symlink, 0o777, &[][..]),
            };
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_size(content.len() as u64);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            match entry {
                Entry::Link { target } => archive.append_link(&mut header, path, target)?,
                _ => archive.append_data(&mut header, path, content)?,
            }
        }
        archive.into_inner()
    }
}

/// What a container of an image runs.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Process {
    /// The words that come before a container's own arguments.
    pub entrypoint: Vec<String>,
    /// `UID:GID`; root if empty.
    pub user: String,
    /// The folder that it starts in; `/` if empty.
    pub working_dir: String,
}

/// An image, ready for `docker load` or `ctr images import`.
#[derive(Clone, Debug)]
pub struct Image {
    /// The name and tag under which it loads.
    pub reference: String,
    /// The archive, in the format of `docker save`.
    pub archive: Bytes,
}

impl Image {
    /// An image whose whole file system is the tar archive `layer`.
    pub fn new(reference: String, layer: Bytes, process: &Process) -> Self {
        Parts::new(layer, process).image(reference)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_order_of_insertion_does_not_change_the_bytes() {
        let one = Layer::default().program("/bin/a", "a").link("/lib/b", "../bin/a").tar();
        let other = Layer::default().link("lib/b", "../bin/a").program("bin/a", "a").tar();
        assert_eq!(one, other);
    }

    #[test]
    fn an_archive_names_its_layer_by_digest() {
        let layer = Layer::default().program("/bin/a", "a").tar();
        let process = Process { entrypoint: vec!["/bin/a".into()], ..Process::default() };
        let image = Image::new("localhost/a:1".into(), layer.clone(), &process);

        let folder = tempfile::tempdir().unwrap();
        tar::Archive::new(&image.archive[..]).unpack(&folder).unwrap();
        let read = |name: &str| std::fs::read(folder.path().join(name)).unwrap();
        let parse = |name: &str| serde_json::from_slice::<serde_json::Value>(&read(name)).unwrap();
        let manifest = &parse("manifest.json")[0];
        let config = parse(manifest["Config"].as_str().unwrap());

        assert_eq!(manifest["RepoTags"], json!(["localhost/a:1"]));
        assert_eq!(read(manifest["Layers"][0].as_str().unwrap()), layer);
        assert_eq!(config["rootfs"]["diff_ids"][0], format!("sha256:{}", Digest::of(&layer)));
        assert_eq!(config["config"]["Entrypoint"], json!(["/bin/a"]));
    }

    #[test]
    fn a_digest_is_sha256_in_hexadecimal() {
        assert_eq!(Digest::of("abc").short(), "ba7816bf8f01");
    }
}
