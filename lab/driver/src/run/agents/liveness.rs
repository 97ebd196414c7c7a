//! Decides when an agent is lost.
//!
//! An idle agent answers clock queries, but a busy or starved agent can be silent for many seconds.
//! So a short silence only prompts a check of the process state.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use lab_model::{Instant, Pid};
use tokio::{
    io::AsyncReadExt,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::launcher::Launcher;

pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const EXITED: &str = "it has exited";
/// The silence before the first check of the process state, and between two checks.
const STATE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const STATE_CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(in crate::run) struct Liveness {
    pub(in crate::run) pid: Pid,
    has_reported: AtomicBool,
    last_alive: AtomicU64,
    pub(super) pipe_closed: CancellationToken,
    loss_reason: OnceLock<String>,
    lost: CancellationToken,
}

impl Liveness {
    pub(super) fn new(pid: Pid) -> Self {
        Self {
            pid,
            has_reported: AtomicBool::new(true),
            last_alive: AtomicU64::default(),
            pipe_closed: CancellationToken::new(),
            loss_reason: OnceLock::new(),
            lost: CancellationToken::new(),
        }
    }

    pub(super) fn note_report(&self) {
        self.has_reported.store(true, Relaxed);
    }

    pub(super) fn note_answered_query(&self, asked: Instant) {
        self.last_alive.store(asked.0, Relaxed);
    }

    /// The agent is known to have run at or after this instant.
    pub(in crate::run) fn get_last_alive(&self) -> Instant {
        Instant(self.last_alive.load(Relaxed))
    }

    pub(super) fn get_loss_reason(&self) -> Option<&str> {
        self.loss_reason.get().map(String::as_str)
    }

    pub(super) async fn wait_for_loss(&self) -> &str {
        self.lost.cancelled().await;
        self.get_loss_reason().expect("the reason is set first")
    }

    /// Returns once the agent is lost. Without a `launcher`, a stopped agent passes for a slow one.
    pub(super) async fn monitor(&self, launcher: Option<Launcher>) {
        // Polls are counted instead of time, so that a stall of the runner is no silence.
        let (mut silence, mut next_check) = (Duration::ZERO, STATE_CHECK_INTERVAL);
        let reason = loop {
            if self.pipe_closed.run_until_cancelled(sleep(POLL_INTERVAL)).await.is_none() {
                break EXITED.into();
            }
            silence += POLL_INTERVAL;
            if self.has_reported.swap(false, Relaxed) {
                (silence, next_check) = (Duration::ZERO, STATE_CHECK_INTERVAL);
            } else if silence >= SILENCE_TIMEOUT {
                break format!("it did not answer in {SILENCE_TIMEOUT:?}");
            } else if let Some(launcher) = launcher.as_ref().filter(|_| silence >= next_check) {
                match timeout(STATE_CHECK_TIMEOUT, kill_if_stopped(launcher, self.pid)).await {
                    Ok(true) => break "a signal had stopped it, so it was killed".into(),
                    Ok(false) => {}
                    Err(_) => silence += STATE_CHECK_TIMEOUT,
                }
                next_check = silence + STATE_CHECK_INTERVAL;
            }
        };
        self.loss_reason.get_or_init(|| reason);
        self.lost.cancel();
    }
}

async fn kill_if_stopped(launcher: &Launcher, pid: Pid) -> bool {
    let args = ["kill-stopped-agent", &pid.0.to_string()];
    let Ok(mut process) = launcher.run_subcommand(&args).await else { return false };
    let mut output = String::new();
    process.stdout.read_to_string(&mut output).await.is_ok() && output.trim_end() == "true"
}
