//! Gets programs from Debian and conda-forge, through their own clients and the host's mirrors.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::process::{find, run, run_to_end};
use super::{AssemblyError, AtPath, FileError};
use crate::pins::packaged::DEBIAN_SUITE;

/// A program that the host must have, and the Debian package that has it.
#[derive(Clone, Copy, Debug)]
pub struct HostTool {
    /// The name on `PATH`.
    pub program: &'static str,
    /// The package to install.
    pub package: &'static str,
}

/// What [`unpack_debian`] needs.
pub const MMDEBSTRAP: HostTool = HostTool { program: "mmdebstrap", package: "mmdebstrap" };

/// Installs with apt those of `tools` that the host lacks.
pub async fn install_missing(tools: &[HostTool]) -> Result<(), AssemblyError> {
    let missing: Vec<_> = tools.iter().filter(|tool| find(tool.program).is_none()).collect();
    let Some(first) = missing.first() else { return Ok(()) };
    let packages: Vec<_> = missing.iter().map(|tool| tool.package).collect();
    if find("apt-get").is_none() {
        let fix = format!("this host has no apt, so install by hand: {}", packages.join(", "));
        return Err(AssemblyError::Missing { program: first.program, fix });
    }
    tracing::info!("installing {} with apt", packages.join(", "));
    run(apt_get().arg("update")).await?;
    run_to_end(apt_get().args(["install", "-y", "--no-install-recommends"]).args(packages)).await?;
    Ok(())
}

fn apt_get() -> Command {
    let mut apt = Command::new("apt-get");
    apt.args(["-qq", "-o", "DPkg::Lock::Timeout=600"]).env("DEBIAN_FRONTEND", "noninteractive");
    apt
}

/// How much of Debian to unpack.
#[derive(Clone, Copy, Debug)]
pub enum Variant {
    /// Only the files of the packages and of their dependencies.
    Files,
    /// A minimal working system with the packages installed.
    System,
}

/// Unpacks `packages` of the pinned suite into the new folder `root`.
pub async fn unpack_debian(
    variant: Variant,
    packages: &[&str],
    root: &Path,
) -> Result<(), AssemblyError> {
    let mirror = debian_mirror().await?;
    // In a mount namespace of its own, a killed mmdebstrap leaves no mounts behind.
    let mut unpack = Command::new("unshare");
    unpack.args(["--mount", "--propagation=private", MMDEBSTRAP.program, "--quiet"]);
    unpack.arg(match variant {
        Variant::Files => "--variant=extract",
        Variant::System => "--variant=essential",
    });
    unpack
        .args(["man", "locale"].map(|kind| format!("--dpkgopt=path-exclude=/usr/share/{kind}/*")));
    unpack.arg(format!("--include={}", packages.join(","))).arg(DEBIAN_SUITE).arg(root);
    unpack.args(mirror.map(|uri| format!("deb {uri} {DEBIAN_SUITE} main")));
    run(&mut unpack).await?;
    Ok(())
}

/// The Debian mirror that the host uses. Without one, mmdebstrap takes its default.
async fn debian_mirror() -> Result<Option<String>, AssemblyError> {
    let query = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
    let mut mirrors = run(Command::new("apt-get").args(query)).await?;
    if mirrors.is_empty() {
        // apt knows a source's origin only once it has fetched its lists.
        run(apt_get().arg("update")).await?;
        mirrors = run(Command::new("apt-get").args(query)).await?;
    }
    Ok(mirrors.lines().next().map(str::to_owned))
}

/// Where micromamba is, which [`unpack_conda`] needs.
pub fn micromamba() -> Result<PathBuf, AssemblyError> {
    find("micromamba").ok_or_else(|| AssemblyError::Missing {
        program: "micromamba",
        fix: "install it, or use a Docker engine that can pull the official node image".to_owned(),
    })
}

/// Installs conda-forge packages, each `NAME=VERSION`, into the new folder `prefix`.
pub async fn unpack_conda(packages: &[String], prefix: &Path) -> Result<(), AssemblyError> {
    let mut create = Command::new(micromamba()?);
    create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(prefix);
    run(create.args(packages)).await?;
    Ok(())
}

/// Copies a program, making the folder that it goes in.
pub fn copy_program(from: &Path, to: &Path) -> Result<(), FileError> {
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder).at(folder)?;
    }
    fs::copy(from, to).at(from)?;
    fs::set_permissions(to, fs::Permissions::from_mode(0o755)).at(to)
}
