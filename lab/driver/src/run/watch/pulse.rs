//! Noticing that the runner stood still. A change that waited for it would be timed as late.

use lab_model::{Instant, Span};

pub(super) const BEAT: Span = Span::millis(25);
/// What the judge allows for a late watch event, and how long a backlog may take to come.
const LATE: Span = Span::millis(100);

pub(super) struct Pulse {
    last: Instant,
    /// The end of the latest stall, and its length.
    stall: Option<(Instant, Span)>,
}

impl Pulse {
    pub(super) fn new(now: Instant) -> Self {
        Self { last: now, stall: None }
    }

    /// To be called at least once a [`BEAT`]. Gives a stall for which what comes now may have waited.
    pub(super) fn beat(&mut self, now: Instant) -> Option<Span> {
        let gap = now - std::mem::replace(&mut self.last, now);
        if gap > BEAT + LATE {
            self.stall = Some((now, gap));
        }
        self.stall.filter(|&(ended, _)| now - ended < LATE).map(|(_, length)| length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_comes_just_after_a_stall_is_in_doubt() {
        let mut pulse = Pulse::new(Instant(0));
        let doubts =
            [25, 140, 2140, 2200, 2250].map(|it| pulse.beat(Instant(0) + Span::millis(it)));
        let stall = Some(Span::seconds(2));
        assert_eq!(doubts, [None, None, stall, stall, None]);
    }
}
