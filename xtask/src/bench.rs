//! Building the benchmark, and installing the peers that its rows need.

use std::{env, os::unix::process::CommandExt, path::PathBuf, process::Command};

use anyhow::Result;

use crate::{
    istio,
    shell::{Run, cargo},
    tools::{self, Program},
};

const PACKAGED: &[Program] = &[
    ("bpftrace", "bpftrace"),
    ("ip", "iproute2"),
    ("iptables-nft", "iptables"),
    ("jq", "jq"),
    ("tcpdump", "tcpdump"),
    ("zstdcat", "zstd"),
];
const FORTIO: &str = "v1.68.0";

pub(crate) fn run(args: &[&str]) -> Result<()> {
    tools::ensure_programs(tools::FOR_BUILDING)?;
    let build = |bin| cargo(["build", "--release", "--locked", "--workspace", "--bin", bin]).run();
    build("lab-bench")?;
    let binary = env::current_exe()?.with_file_name("../release/lab-bench");
    let mut bench = Command::new(&binary);
    // If this fails, so does the benchmark, and says why.
    let needs = Command::new(binary).args(args).arg("--needs").read().unwrap_or_default();
    let is_needed = |name: &str| needs.lines().any(|need| need == name);
    tools::ensure_programs(&Vec::from_iter(PACKAGED.iter().copied().filter(|it| is_needed(it.0))))?;
    if is_needed("lab") {
        build("lab")?;
    }
    if is_needed("fortio") {
        let path = env::var_os("PATH").unwrap_or_default();
        bench.env("PATH", env::join_paths([fortio()?].into_iter().chain(env::split_paths(&path)))?);
    }
    if is_needed("istio") && env::var_os(istio::VARIABLE).is_none() {
        bench.env(istio::VARIABLE, istio::stand_ins()?);
    }
    Err(bench.args(args).exec().into())
}

/// The folder with fortio, which neither Debian nor conda-forge has.
fn fortio() -> Result<PathBuf> {
    let folder = tools::cache()?.join(format!("fortio-{FORTIO}"));
    if !folder.join("fortio").exists() {
        let mut go = Command::new(istio::go()?);
        go.args(["install", &format!("fortio.org/fortio@{FORTIO}")]);
        go.env("CGO_ENABLED", "0").env("GOBIN", &folder).run()?;
    }
    Ok(folder)
}
