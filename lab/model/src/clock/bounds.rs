//! What round trips prove about one clock's offset, and the line that stays closest to that.

use super::{ClockEstimate, Drift, MAX_DRIFT};
use crate::{Instant, Span};

/// How many round trips make the estimate that a run is steered by.
const RECENT: usize = 32;

/// For what integer arithmetic drops.
const ROUNDING: Span = Span(4);

/// One reading of another kernel's clock, between two of the runner's.
#[derive(Clone, Copy, Debug)]
pub struct RoundTrip {
    /// The runner's clock before.
    pub asked: Instant,
    /// The other clock.
    pub read: Instant,
    /// The runner's clock after.
    pub answered: Instant,
}

/// How far the runner's clock was ahead when the other read `at`.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    at: Instant,
    least: Span,
    most: Span,
}

impl Bounds {
    fn of(RoundTrip { asked, read, answered }: RoundTrip) -> Self {
        Self { at: read, least: asked - read, most: answered - read }
    }

    /// With what another time's bounds allow for this one.
    fn narrowed_by(self, other: Self) -> Self {
        let leeway = MAX_DRIFT.over(Span((self.at - other.at).0.abs())) + Span(1);
        let least = self.least.max(other.least - leeway);
        Self { least, most: self.most.min(other.most + leeway), ..self }
    }
}

/// The bounds at each round trip, narrowed by all before it. There is always one.
#[derive(Debug)]
pub(super) struct History {
    bounds: Vec<Bounds>,
    /// When a round trip last contradicted those before it, and by how much.
    jump: Option<(Instant, Span)>,
}

impl History {
    pub(super) fn new(first: RoundTrip) -> Self {
        Self { bounds: vec![Bounds::of(first)], jump: None }
    }

    pub(super) fn add(&mut self, trip: RoundTrip) {
        let new = Bounds::of(trip);
        let narrowed = new.narrowed_by(self.bounds[self.bounds.len() - 1]);
        if narrowed.least > narrowed.most {
            // A machine was suspended or moved, or its clock is being slewed hard.
            self.jump = Some((new.at, narrowed.least - narrowed.most));
            self.bounds = vec![new];
        } else {
            self.bounds.push(narrowed);
        }
    }

    pub(super) fn forget_before(&mut self, reading: Instant) {
        self.bounds.drain(..self.last_until(reading));
    }

    pub(super) fn recent(&self) -> ClockEstimate {
        fit(&self.bounds[self.bounds.len().saturating_sub(RECENT)..])
    }

    pub(super) fn estimate_since(&self, reading: Instant) -> ClockEstimate {
        let jump = self.jump.filter(|(at, _)| *at >= reading).map(|(_, by)| by);
        ClockEstimate { jump, ..fit(&self.bounds[self.last_until(reading)..]) }
    }

    fn last_until(&self, reading: Instant) -> usize {
        self.bounds.partition_point(|it| it.at <= reading).saturating_sub(1)
    }
}

/// The drift is a guess. Whatever it is, the error is the furthest that the truth can be from it.
fn fit(bounds: &[Bounds]) -> ClockEstimate {
    let mut bounds = bounds.to_vec();
    for index in (1..bounds.len()).rev() {
        bounds[index - 1] = bounds[index - 1].narrowed_by(bounds[index]);
    }
    let (from, to, drift) = (bounds[0].at, bounds[bounds.len() - 1].at, slope(&bounds));
    let line = |at: Instant| drift.over(at - from);
    let furthest = |beyond: &dyn Fn(&Bounds) -> Span| {
        // Between two round trips, the offset can stray from the line and come back.
        let peaks = bounds.windows(2).map(|pair| {
            let there_and_back = drift.worst_miss().over(pair[1].at - pair[0].at);
            half(beyond(&pair[0]) + beyond(&pair[1]) + there_and_back)
        });
        bounds.iter().map(beyond).chain(peaks).max().expect("there is a round trip")
    };
    let above = furthest(&|it| it.most - line(it.at));
    let below = furthest(&|it| line(it.at) - it.least);
    ClockEstimate {
        from,
        to,
        offset: half(above - below),
        drift,
        error: half(above + below) + ROUNDING,
        round_trips: bounds.len() as u32,
        jump: None,
    }
}

/// By least squares, through the middles.
fn slope(bounds: &[Bounds]) -> Drift {
    let first = bounds[0];
    let points = bounds.iter().map(|it| {
        let middle = half((it.least - first.least) + (it.most - first.most));
        ((it.at - first.at).0 as f64, middle.0 as f64)
    });
    let mean = points.clone().map(|(x, _)| x).sum::<f64>() / bounds.len() as f64;
    let rise: f64 = points.clone().map(|(x, y)| (x - mean) * y).sum();
    let run: f64 = points.map(|(x, _)| (x - mean).powi(2)).sum();
    // One point gives NaN, which becomes 0.
    Drift(((rise / run * 1e9) as i32).clamp(-MAX_DRIFT.0, MAX_DRIFT.0))
}

fn half(span: Span) -> Span {
    Span(span.0 / 2)
}
