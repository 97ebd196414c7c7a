//! One kernel's clock as a line over the runner's, with a bound on its error.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Instant, Source, Span, Stamp};

/// The most by which the rates of two clocks are taken to differ. The kernel lets NTP correct a
/// clock's frequency by half of this.
pub const MAX_DRIFT: Drift = Drift(1_000_000);

/// How much faster the runner's clock runs than another, in parts per billion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift(pub i32);

impl Drift {
    /// What the runner's clock gains in that time.
    pub fn over(self, time: Span) -> Span {
        Span((i128::from(time.0) * i128::from(self.0) / 1_000_000_000) as i64)
    }

    /// How far the true drift can be from this one.
    pub(crate) fn worst_miss(self) -> Self {
        Self(MAX_DRIFT.0 + self.0.abs())
    }
}

/// What the runner's clock read when another kernel's read anything between `from` and `to`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockEstimate {
    /// That clock at the first round trip.
    pub from: Instant,
    /// That clock at the last.
    pub to: Instant,
    /// How far the runner's clock was ahead at `from`.
    pub offset: Span,
    /// How that changed.
    pub drift: Drift,
    /// The most by which those two are wrong, at any time in between.
    pub error: Span,
    /// How many it rests on.
    pub round_trips: u32,
    /// If round trips contradicted each other, by how much. Then it bounds nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jump: Option<Span>,
}

impl ClockEstimate {
    /// What that clock most likely reads at an instant of the runner's.
    pub fn reading_at(&self, instant: Instant) -> Instant {
        let undrifted = instant - self.offset;
        undrifted - self.drift.over(undrifted - self.from)
    }

    /// The time from its first round trip to its last.
    pub(crate) fn covers(&self, source: Source) -> Stamp {
        self.stamp(Stamp::between(self.from, self.to, source))
    }

    pub(crate) fn stamp(&self, read: Stamp) -> Stamp {
        let likely = |at: Instant| at + self.offset + self.drift.over(at - self.from);
        // Outside the round trips, only the limit on the drift holds.
        let unseen = |at: Instant| {
            self.drift.worst_miss().over((self.from - at).max(at - self.to).max(Span(0)))
        };
        let earliest = likely(read.earliest) - unseen(read.earliest);
        Stamp { earliest, latest: likely(read.latest) + unseen(read.latest), ..read }
            .widened(self.error)
    }
}

/// Prints a clock's error as the end of a time, rounded up, and nothing if there is none.
pub struct GiveOrTake(pub Span);

impl fmt::Display for GiveOrTake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Span(0) => Ok(()),
            error => write!(f, " ±{:.1} ms", (error.as_millis() * 10.0).ceil() / 10.0),
        }
    }
}
