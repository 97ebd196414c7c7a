//! What cargo cannot do by itself: install build tools, build the eBPF object, run everything.

mod bench;
mod dist;
mod ebpf;
mod istio;
mod shell;
mod test;
mod tools;
mod vm;

use std::{env, os::unix::process::CommandExt};

use anyhow::{Result, bail};

use crate::shell::{Run, cargo, root};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  run-lab [ARGS]   Build, then `lab run ARGS`; without arguments, the suite `quick`
  test             Install what is missing, then make every check that CI makes
  bench [ROW...]   Measure lab beside its peers; `bench --help` lists the rows
  dist             Pack `lab` with its manual into an archive, and print its path
  vm-test [bookworm|trixie] [FILTER]
                   Test the agent, its clock and the node image on Linux 6.1 and 6.12, in QEMU
  torture [--seed N] [--trials N]
                   Disrupt the lab itself in each phase of a run, and check the aftermath
  istio            Build stand-ins for Istio's release, and print the variable that selects them
  ebpf             Rebuild the committed eBPF object";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run-lab"] => run_lab(&["quick"]),
        ["run-lab", ref args @ ..] => run_lab(args),
        ["test"] => test::everything(),
        ["bench", ref args @ ..] => bench::run(args),
        ["dist"] => dist::archive().map(|file| println!("{}", file.display())),
        ["vm-test", ref args @ ..] => vm::test(args),
        ["vm-run", suite, ref command @ ..] => vm::run(suite, command),
        ["torture", ref args @ ..] => torture(args),
        ["istio"] => {
            istio::stand_ins().map(|file| println!("{}={}", istio::VARIABLE, file.display()))
        }
        ["ebpf"] => ebpf::rebuild(),
        _ => bail!(USAGE),
    }
}

fn torture(args: &[&str]) -> Result<()> {
    tools::ensure_programs(&[tools::FOR_BUILDING, tools::FOR_TRIALS].concat())?;
    if !args.contains(&"--lab") {
        cargo(["build", "--release", "--locked", "--package", "lab"]).run()?;
    }
    let mut trials = cargo(["run", "--release", "--locked", "--package", "torture", "--"]);
    Err(trials.args(args).exec().into())
}

fn run_lab(args: &[&str]) -> Result<()> {
    tools::ensure_programs(tools::FOR_BUILDING)?;
    cargo(["build", "--release", "--locked", "--package", "lab"]).run()?;
    let here = env::current_dir()?;
    let lab = |subcommand| {
        let mut lab = cargo(["run", "--quiet", "--release", "--package", "lab", "--manifest-path"]);
        lab.arg(root().join("Cargo.toml")).args(["--", subcommand]).args(args).current_dir(&here);
        lab
    };
    let mut run = lab("run");
    // If this fails, so does the run, and says why.
    let missing = lab("missing-mesh").read().unwrap_or_default();
    if env::var_os(istio::VARIABLE).is_none() && missing.lines().any(istio::can_supply) {
        run.env(istio::VARIABLE, istio::stand_ins()?);
    }
    if !missing.lines().all(istio::can_supply) {
        eprintln!("Ambient cells need `--set mesh.images.ztunnel=PATH`. This builds the rest.");
    }
    // Become `lab`, so that Ctrl-C and the exit code are its own.
    Err(run.exec().into())
}
