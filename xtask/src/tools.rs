//! Installing what the build and the tests need.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::shell::{Run, cargo};

/// A program, and the Debian package that has it.
pub(crate) type Program = (&'static str, &'static str);

pub(crate) const FOR_BUILDING: &[Program] = &[("cc", "build-essential")];
pub(crate) const FOR_TRIALS: &[Program] = &[("curl", "curl"), ("ss", "iproute2")];
pub(crate) const FOR_TESTING: &[Program] = &[
    ("iptables-nft", "iptables"),
    ("nft", "nftables"),
    ("ip", "iproute2"),
    ("ipvsadm", "ipvsadm"),
    ("redis-server", "redis-server"),
    ("chromium-headless-shell", "chromium-headless-shell"),
];

const BPF_LINKER: &str = "0.13.0";

pub(crate) fn ensure_programs(programs: &[Program]) -> Result<()> {
    let missing = programs.iter().filter(|(program, _)| !is_installed(program));
    let packages: Vec<_> = missing.map(|(_, package)| *package).collect();
    if packages.is_empty() {
        return Ok(());
    }
    let apt = |args: &[&str]| {
        as_root("apt-get").args(["-qq", "-o", "DPkg::Lock::Timeout=600"]).args(args).run()
    };
    apt(&["update"])
        .and_then(
            |()| apt(&[&["install", "-y", "--no-install-recommends"], &packages[..]].concat()),
        )
        .with_context(|| format!("install your system's packages for {packages:?}, then try again"))
}

/// Adds rustfmt and clippy to the toolchain if it lacks them.
pub(crate) fn ensure_linters() -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if cargo([subcommand, "--version"]).read().is_err() {
            Command::new("rustup").args(["component", "add", component]).run()?;
        }
    }
    Ok(())
}

pub(crate) fn is_root() -> bool {
    Command::new("id").arg("-u").read().is_ok_and(|id| id == "0")
}

fn as_root(program: &str) -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", program]);
    command
}

pub(crate) fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.any(|folder| folder.join(program).exists())
}

pub(crate) fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?;
    Ok(base.join("lab-xtask"))
}

pub(crate) fn sysroot() -> Result<PathBuf> {
    Ok(Command::new("rustc").args(["--print", "sysroot"]).read()?.into())
}

/// The toolchain's version, such as `1.95.0`.
pub(crate) fn rust_version() -> Result<String> {
    let line = Command::new("rustc").arg("--version").read()?;
    Ok(line.split(' ').nth(1).context("rustc printed no version")?.into())
}

/// The source of `core`, which is compiled anew for the BPF target.
pub(crate) fn rust_source() -> Result<PathBuf> {
    let library = |prefix: &Path| prefix.join("lib/rustlib/src/rust/library");
    let version = rust_version()?;
    let (own, packaged) = (sysroot()?, cache()?.join(format!("rust-src-{version}")));
    if let Some(found) = [&own, &packaged].into_iter().find(|prefix| library(prefix).exists()) {
        return Ok(library(found));
    }
    if Command::new("rustup").args(["component", "add", "rust-src"]).read().is_ok() {
        return Ok(library(&own));
    }
    Command::new("micromamba")
        .args(["create", "-q", "-y", "--no-deps", "-c", "conda-forge", "-p"])
        .arg(&packaged)
        .arg(format!("rust-src={version}"))
        .run()
        .context("neither rustup nor micromamba could install rust-src")?;
    Ok(library(&packaged))
}

/// bpf-linker, built against the toolchain's own LLVM so that the two cannot differ.
pub(crate) fn bpf_linker() -> Result<PathBuf> {
    let prefix = cache()?.join(format!("bpf-linker-{BPF_LINKER}"));
    let linker = prefix.join("bin/bpf-linker");
    if linker.exists() {
        return Ok(linker);
    }
    let llvm = fs::read_dir(sysroot()?.join("lib"))?
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."))
        .context("this toolchain has no shared LLVM; use one from rustup")?;
    let libraries = prefix.join("lib");
    if libraries.exists() {
        fs::remove_dir_all(&libraries)?;
    }
    fs::create_dir_all(&libraries)?;
    symlink(llvm.path(), libraries.join(llvm.file_name()))?;
    symlink(llvm.path(), libraries.join("libLLVM.so"))?;
    cargo(["install", "bpf-linker", "--version", BPF_LINKER, "--locked", "--debug"])
        .args(["--no-default-features", "--features", "llvm-22", "--root"])
        .arg(&prefix)
        .env("LLVM_PREFIX", &prefix)
        .run()?;
    Ok(linker)
}
