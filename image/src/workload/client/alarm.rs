//! Waking at an instant. tokio's timers round up to their next millisecond, and can be two late.

use std::{io, os::fd::AsFd, time::Duration};

use lab_model::Instant;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::net::unix::pipe::Receiver;

pub(super) struct Alarm {
    timer: TimerFd,
    /// The same file. This is tokio's one safe way to wait for a file of any kind.
    ringing: Receiver,
    set_for: Option<Instant>,
}

impl Alarm {
    pub(super) fn new() -> io::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let ringing = Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?;
        Ok(Self { timer, ringing, set_for: None })
    }

    /// It may be cancelled, and then costs no system call the next time.
    pub(super) async fn until(&mut self, instant: Instant) -> io::Result<()> {
        while Instant::now() < instant {
            if self.set_for.replace(instant) != Some(instant) {
                let once = Expiration::OneShot(Duration::from_nanos(instant.0).into());
                self.timer.set(once, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
            }
            self.ringing.readable().await?;
            // Each expiry is an edge of its own, so the timer is marked as read without a read.
            let _ = self.ringing.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        Ok(())
    }
}
