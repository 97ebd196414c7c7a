//! A process that undoes the runner's changes to a cluster if the runner is killed.
//!
//! Cordons, replica counts and policies are API objects, which have no deadline. The guard waits
//! for the end of its stdin, whose write end only the runner holds.

use std::{
    env,
    fs::{File, TryLockError},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use backon::{ConstantBuilder, Retryable};
use lab_image::{bundle::Bundle, node::AtPath};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{RunError, venue::Baseline};
use crate::{
    cluster::client_of_own_cluster,
    existing::Tenancy,
    host::{Engine, Home, HostError, private_folder},
};

/// For the API server to commit a request that the runner sent just before it died.
const IN_FLIGHT_DELAY: Duration = Duration::from_millis(500);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(120);
const LOCK_TIMEOUT: Duration = CLEANUP_TIMEOUT.saturating_add(Duration::from_secs(10));
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What a guard cleans up. As JSON, this is the argument of `lab guard`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum GuardTarget {
    Own { kubeconfig: PathBuf, baseline: Baseline },
    Existing { context: String, namespace: String },
}

/// The runner's handle. Dropping it ends the guard without a cleanup, except during a panic.
pub(super) struct Guard(Child);

impl Guard {
    pub(super) fn spawn(
        home: &Home,
        bundle: &Bundle,
        target: &GuardTarget,
    ) -> Result<Self, RunError> {
        let (_, lock) = open_lock(home)?;
        let spawn = || {
            lock.lock_shared()?;
            let mut command = build_self_command(bundle);
            command.arg("guard").arg(serde_json::to_string(target)?);
            // A signal to the runner's process group must not reach the guard. The guard holds the
            // lock through its stdout.
            command.process_group(0).stdin(Stdio::piped()).stdout(lock).spawn()
        };
        spawn().map(Self).map_err(RunError::Guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !thread::panicking() {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

fn build_self_command(bundle: &Bundle) -> Command {
    let bundled = bundle.command();
    // In the lab's image, the running executable is the bundle's dynamic loader.
    if env::current_exe().is_ok_and(|path| path == bundled[0]) {
        let mut command = Command::new(&bundled[0]);
        command.args(&bundled[1..]);
        return command;
    }
    // This path stays valid if the program is replaced on disk.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lab");
    command
}

fn open_lock(home: &Home) -> Result<(PathBuf, File), HostError> {
    let directory = home.state().join("guard");
    private_folder(&directory)?;
    let path = directory.join("lock");
    let file = File::create(&path).at(&path)?;
    Ok((path, file))
}

/// Blocks while a killed runner's guard is cleaning up, since it would delete a new run's objects.
pub(super) fn wait_for_previous_guard(
    home: &Home,
    interrupt: &CancellationToken,
) -> Result<(), RunError> {
    let (path, lock) = open_lock(home)?;
    let is_locked = || matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    if is_locked() {
        tracing::info!("waiting for the cleanup after a killed run");
    }
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while is_locked() {
        if interrupt.is_cancelled() {
            return Err(RunError::Interrupted);
        } else if Instant::now() > deadline {
            return Err(HostError::Busy { lock: path }.into());
        }
        thread::sleep(LOCK_POLL_INTERVAL);
    }
    Ok(())
}

/// The guard process. It reads its kubeconfig first, since the file may change during a run.
pub async fn run_guard(target_json: &str) -> Result<(), RunError> {
    match serde_json::from_str(target_json).map_err(|error| RunError::Guard(error.into()))? {
        GuardTarget::Own { kubeconfig, baseline } => {
            let engine = Engine::running(&Home::from_env()?).await?.ok_or(HostError::NoEngine)?;
            let kube = client_of_own_cluster(&engine, &kubeconfig).await?;
            clean_up_after_eof(async || Ok(baseline.restore(&kube).await?)).await
        }
        GuardTarget::Existing { context, namespace } => {
            let tenancy = Tenancy::new(&context, &namespace).await?;
            clean_up_after_eof(async || Ok(tenancy.vacate(&Bundle::of_this_process()?).await?))
                .await
        }
    }
}

async fn clean_up_after_eof(
    clean_up: impl AsyncFn() -> Result<(), RunError>,
) -> Result<(), RunError> {
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink())
        .await
        .map_err(RunError::Guard)?;
    tracing::warn!("the runner was killed; undoing its changes to the cluster");
    sleep(IN_FLIGHT_DELAY).await;
    let mut last_error = String::new();
    let attempts = (|| clean_up())
        .retry(ConstantBuilder::new().without_max_times())
        .sleep(sleep)
        .notify(|error, _| {
            last_error = format!(": {}", error.with_causes());
            tracing::warn!("retrying the cleanup{last_error}");
        });
    let outcome = timeout(CLEANUP_TIMEOUT, attempts).await;
    outcome.map_err(|_| RunError::Overdue {
        what: format!("the killed runner's changes were not undone{last_error}; run `lab down`"),
        waited: CLEANUP_TIMEOUT,
    })??;
    tracing::info!("the killed runner's changes are undone");
    Ok(())
}
