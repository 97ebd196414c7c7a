//! Notices that the server's thread was kept from running.

use lab_model::{Instant, Watchdog};

/// What the watchdog's ticks have shown.
pub(super) struct Ticks {
    settings: Watchdog,
    due: Instant,
    one_was_late: bool,
}

impl Ticks {
    pub(super) fn new(settings: Watchdog, now: Instant) -> Self {
        Self { due: now + settings.tick.span(), settings, one_was_late: false }
    }

    pub(super) fn due(&self) -> Instant {
        self.due
    }

    /// Ticks, if a tick is due.
    pub(super) fn advance(&mut self, now: Instant) {
        if now >= self.due {
            self.one_was_late |= now - self.due > self.settings.threshold.span();
            self.due = now + self.settings.tick.span();
        }
    }

    /// Whether all ticks since the last check were on time.
    pub(super) fn check(&mut self, now: Instant) -> bool {
        // After a stall the check may run before the tick that it held up.
        self.advance(now);
        !std::mem::take(&mut self.one_was_late)
    }
}

#[cfg(test)]
mod tests {
    use lab_model::Span;

    use super::*;

    fn at(millis: i64) -> Instant {
        Instant(0) + Span::millis(millis)
    }

    #[test]
    fn a_late_tick_fails_one_check() {
        let mut ticks = Ticks::new(Watchdog::default(), at(0));
        ticks.advance(at(3000));
        assert!(ticks.check(at(3500)), "late by just the threshold");
        ticks.advance(at(6001));
        ticks.advance(at(7001));
        assert_eq!([7100, 7200].map(|it| ticks.check(at(it))), [false, true]);
    }

    #[test]
    fn a_check_that_overtakes_the_late_tick_fails_in_its_place() {
        let mut ticks = Ticks::new(Watchdog::default(), at(0));
        assert!(!ticks.check(at(5000)));
        ticks.advance(at(5000));
        assert!(ticks.check(at(5100)));
    }
}
