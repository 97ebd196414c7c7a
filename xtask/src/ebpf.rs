//! Building the eBPF object, which is committed so that `lab` itself builds on plain stable Rust.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Result, ensure};

use crate::{
    shell::{Run, cargo, root},
    tools,
};

pub(crate) const TARGET: &str = "bpfel-unknown-none";
const COMMITTED: &str = "lab/agent/probes.bpf.o";
/// The object's bytes depend on the compiler, so one version builds it.
const COMPILER: &str = "1.95.0";

pub(crate) fn rebuild() -> Result<()> {
    ensure!(
        tools::rust_version()? == COMPILER,
        "the eBPF object is built with Rust {COMPILER}: run `cargo +{COMPILER} xtask ebpf`"
    );
    fs::write(root().join(COMMITTED), build()?)?;
    Ok(())
}

/// Lints the programs, and fails if the committed object is not what they compile to.
pub(crate) fn check() -> Result<()> {
    cargo(["fmt", "--check", "--manifest-path", "lab-ebpf/Cargo.toml"]).run()?;
    if tools::rust_version()? != COMPILER {
        ensure!(std::env::var_os("CI").is_none(), "CI must check the eBPF object: use {COMPILER}");
        eprintln!("SKIPPED: linting and comparing the eBPF object, which needs Rust {COMPILER}");
        return Ok(());
    }
    for_bpf("clippy")?.args(["--", "--deny", "warnings"]).run()?;
    let fresh = build()? == fs::read(root().join(COMMITTED))?;
    ensure!(fresh, "{COMMITTED} is stale: run `cargo xtask ebpf` and commit it");
    Ok(())
}

fn build() -> Result<Vec<u8>> {
    for_bpf("build")?.run()?;
    Ok(fs::read(target_dir().join(TARGET).join("release/lab-ebpf"))?)
}

fn target_dir() -> PathBuf {
    root().join("target/ebpf")
}

fn for_bpf(subcommand: &str) -> Result<Command> {
    let mut command = cargo([subcommand, "--release", "--locked", "--target", TARGET]);
    command
        .args(["-Zbuild-std=core", "--manifest-path", "lab-ebpf/Cargo.toml", "--target-dir"])
        .arg(target_dir())
        .env("RUSTC_BOOTSTRAP", "1")
        // An incremental build gives other bytes.
        .env("CARGO_INCREMENTAL", "0")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", tools::rust_source()?)
        .env("CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER", tools::bpf_linker()?)
        // The programs read no registers, so this choice does not tie the object to x86.
        .env("RUSTFLAGS", r#"--cfg=bpf_target_arch="x86_64""#)
        .env("LD_LIBRARY_PATH", tools::sysroot()?.join("lib"));
    Ok(command)
}
