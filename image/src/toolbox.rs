//! The image for clusters and engines that the lab did not make: the bundle over a few packages.

use std::{fs, io, path::Path};

use bytes::Bytes;

use crate::{
    bundle::Bundle,
    node::{
        AssemblyError, AtPath,
        packages::{self, MMDEBSTRAP, Variant},
    },
    oci::{Digest, Image, Parts, Process, archive_of},
    pins::packaged::DEBIAN_SUITE,
};

/// The repository of an image that is loaded, and not pulled.
pub const LOCAL_REPOSITORY: &str = "localhost/lab-toolbox";

/// An agent needs a shell and iptables, some cells Redis, and kind the `docker` client.
const PACKAGES: &[&str] =
    &["base-files", "coreutils", "dash", "docker-cli", "iptables", "redis-server"];
const UNWANTED: &[&str] =
    &["dev", "usr/share/doc", "usr/share/locale", "usr/share/man", "var/cache"];

/// The name of a file that holds what [`assemble`] makes. It changes with the recipe.
pub fn file_name() -> String {
    format!(
        "toolbox-{}.tar",
        Digest::of(format!("{:?}", (DEBIAN_SUITE, PACKAGES, UNWANTED))).short()
    )
}

/// Unpacks the packages in the empty folder `scratch`, and gives their files as a tar archive.
pub async fn assemble(scratch: &Path) -> Result<Vec<u8>, AssemblyError> {
    if !nix::unistd::geteuid().is_root() {
        return Err(AssemblyError::NotRoot);
    }
    tracing::info!("fetching the image's packages from Debian {DEBIAN_SUITE} (once)");
    packages::install_missing(&[MMDEBSTRAP]).await?;
    let root = scratch.join("toolbox");
    packages::unpack_debian(Variant::Files, PACKAGES, &root).await?;
    Ok(archive(&root).at(&root)?)
}

fn archive(root: &Path) -> io::Result<Vec<u8>> {
    // The mirror's address may hold credentials, and the others are the host's.
    let private = ["etc/apt", "var/lib/apt", "etc/hostname", "etc/resolv.conf"];
    for path in UNWANTED.iter().chain(&private).map(|it| root.join(it)).filter(|it| it.exists()) {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    archive_of(root, tar::HeaderMode::Complete)
}

/// The bundle over the archive of the packages, with the bundle's command as its entrypoint.
pub fn image(packages: Bytes, bundle: &Bundle, reference: String) -> Image {
    let process = Process { entrypoint: bundle.command(), ..Process::default() };
    let parts = Parts::new(packages, &process).under(bundle.tar());
    parts.expect("a configuration of the lab's lists its layers").image(reference)
}
