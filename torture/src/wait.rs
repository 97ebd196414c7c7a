//! Waiting that is bounded, and that a signal ends so that all is cleaned up.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::time::{ClockId, clock_gettime};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

const POLL_PERIOD: Duration = Duration::from_millis(10);

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub(crate) fn give_up_on_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, SIGNALLED.clone())?;
    }
    Ok(())
}

pub(crate) fn require_no_signal() -> Result<()> {
    ensure!(!SIGNALLED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Asks until `look` gives something. `otherwise` says what never came.
pub(crate) fn until<T>(
    patience: Duration,
    otherwise: &str,
    mut look: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        require_no_signal()?;
        if let Some(found) = look()? {
            return Ok(found);
        }
        ensure!(began.elapsed() < patience, "after {patience:?}, {otherwise}");
        thread::sleep(POLL_PERIOD);
    }
}

/// The time as records have it.
pub(crate) fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has this clock");
    Duration::from(now).as_nanos() as u64
}
