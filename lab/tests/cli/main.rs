//! The `lab` binary, as users call it.

mod cluster;
mod context;
mod directories;
mod files;
mod limits;
mod live;
mod manifests;
mod manual;
mod offline;
mod own;
mod plumbing;
mod report;

use std::process::{Command, Output};

use serde_json::Value;

fn lab(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lab"));
    // The private engine has no uplink, so no test packet can leave the machine.
    command.args(args).env("LAB_ENGINE", "private");
    command
}

fn json_lines(output: &Output) -> Vec<Value> {
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}
