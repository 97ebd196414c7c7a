//! Ending the runner's watches, by force or by the API server's own `410 Gone`.

use std::{thread, time::Duration};

use anyhow::{Context, Result};
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use serde_json::{Value, json};

use super::PATIENCE;
use crate::{
    lab::Lab,
    process::{Process, read},
    runner::Runner,
    wait,
};

const ETCD_PORT: u16 = 2379;
/// The API server lists again within two seconds of losing its own watch.
const RELISTING: Duration = Duration::from_millis(2300);
/// The message of a `410 Gone`.
const EXPIRED: &str = "too old resource version";

/// Resets the runner's connections to the API server's port on the engine's loopback address.
pub(super) fn reset(lab: &Lab) -> Result<()> {
    cut(lab.engine().context("no engine runs")?, "dst 127.0.0.1")
}

/// With etcd's history gone, the API server closes every watch in order and lists again. The runner
/// is held meanwhile, so it resumes from a version that nobody has any longer.
pub(super) fn expire(lab: &Lab, runner: &mut Runner<'_>) -> Result<()> {
    let is_etcd = |it: &Process| it.read("comm") == "etcd\n";
    let etcd = lab.processes().into_iter().find(is_etcd).context("no etcd runs")?;
    runner.process().signal(SIGSTOP);
    let forgotten = forget_history(etcd).map(|()| thread::sleep(RELISTING));
    runner.process().signal(SIGCONT);
    forgotten.and_then(|()| runner.await_line(EXPIRED))
}

fn forget_history(etcd: Process) -> Result<()> {
    // The key is `lab`, outside Kubernetes's. A watch may resume one revision past its last.
    let put = || call(etcd, "put", &json!({ "key": "bGFi" }));
    let latest = put().and_then(|_| put())?;
    call(etcd, "compaction", &json!({ "revision": latest["header"]["revision"] }))?;
    cut(etcd, &format!("dport {ETCD_PORT}"))
}

fn call(etcd: Process, method: &str, request: &Value) -> Result<Value> {
    let mut curl = etcd.command("curl");
    curl.args("--disable --fail --silent --show-error --max-time 10 --noproxy *".split(' '));
    let pki = etcd.path("root/etc/kubernetes/pki/etcd");
    for (flag, file) in [("--cacert", "ca.crt"), ("--cert", "peer.crt"), ("--key", "peer.key")] {
        curl.arg(flag).arg(pki.join(file));
    }
    curl.arg("--data").arg(request.to_string());
    let answer = read(curl.arg(format!("https://127.0.0.1:{ETCD_PORT}/v3/kv/{method}")))?;
    Ok(serde_json::from_str(&answer)?)
}

/// Resets the connections that `ss` finds by this filter in a process's network namespace.
fn cut(inside: Process, filter: &str) -> Result<()> {
    let mut ss = inside.command("ss");
    ss.args(["--kill", "--tcp", "--no-header", "state", "established", filter]);
    let cut = || Ok(read(&mut ss)?.lines().next().map(drop));
    wait::until(PATIENCE, "there was no connection to reset", cut)
}
