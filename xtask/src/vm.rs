//! Testing on the oldest kernels that `lab` supports, in emulated machines.

mod initramfs;
mod kernel;
mod machine;

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use self::kernel::Kernel;
use crate::{
    shell::{Run, cargo},
    tools::{self, Program},
};

/// Debian's suites with Linux 6.1 and 6.12.
const SUITES: [&str; 2] = ["bookworm", "trixie"];
const PROGRAMS: &[Program] = &[
    (machine::QEMU, "qemu-system-x86"),
    ("busybox", "busybox-static"),
    ("depmod", "kmod"),
    ("openssl", "openssl"),
];
const EACH_IN_TURN: [&str; 2] = ["--include-ignored", "--test-threads=1"];

/// A first argument that names a suite picks its kernel. The others go to the test binaries.
pub(crate) fn test(args: &[&str]) -> Result<()> {
    let (suites, filter) = match args {
        [first, rest @ ..] if SUITES.contains(first) => (&args[..1], rest),
        _ => (&SUITES[..], args),
    };
    ensure!(env::consts::ARCH == "x86_64", "the machines run the host's programs: use x86-64");
    ensure!(tools::is_root(), "some tests put an agent on this host too: run this as root");
    tools::ensure_programs(&[tools::FOR_BUILDING, tools::FOR_TESTING, PROGRAMS].concat())?;
    let (inside, beside) = (build("namespaces")?, build("kernels")?);
    let mut failed = Vec::new();
    for suite in suites {
        let kernel = Kernel::of(suite)?;
        let passed = machine::passes(&kernel, &[&[&*inside], &EACH_IN_TURN[..], filter].concat())?;
        // These run on the host, and start machines through `vm-run`.
        let mut tests = Command::new(&beside);
        tests.env("LAB_XTASK", env::current_exe()?).env("LAB_VM_SUITE", suite);
        if !tests.args(EACH_IN_TURN).args(filter).status()?.success() || !passed {
            failed.push(kernel.release);
        }
    }
    ensure!(failed.is_empty(), "the tests did not pass on Linux {}", failed.join(" and "));
    Ok(())
}

/// Becomes a machine whose command has this process's stdin and stdout, and a link to `tap0`.
pub(crate) fn run(suite: &str, args: &[&str]) -> Result<()> {
    let command = args.strip_prefix(&["--real-time"]);
    Err(machine::linked(&Kernel::of(suite)?, command.unwrap_or(args), command.is_some())?
        .exec()
        .into())
}

/// Gives the path of a test binary.
fn build(test: &str) -> Result<String> {
    let messages = cargo(["test", "--release", "--locked", "--workspace", "--no-run"])
        .args(["--test", test, "--message-format=json-render-diagnostics"])
        .stderr(Stdio::inherit())
        .read()?;
    let mut paths = messages.split(r#""executable":""#).filter_map(|it| it.split('"').next());
    let path = paths.find(|it| it.contains(&format!("/deps/{test}-")));
    Ok(path.context("cargo named no test binary")?.into())
}

fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}
