//! Readings of the kernel's monotonic clock, and the intervals that bound an event.

use std::{fmt, ops, time::Duration};

use serde::{Deserialize, Serialize};

/// A reading of `CLOCK_MONOTONIC`, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instant(pub u64);

/// The signed distance between two instants, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span(pub i64);

impl Instant {
    /// Reads the clock that eBPF programs read too.
    pub fn now() -> Self {
        let now = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
        Self(Duration::from(now).as_nanos() as u64)
    }
}

impl Span {
    /// That many milliseconds.
    pub const fn millis(count: i64) -> Self {
        Self(count * 1_000_000)
    }

    /// That many seconds.
    pub const fn seconds(count: i64) -> Self {
        Self::millis(count * 1000)
    }

    /// The length in milliseconds, for display.
    pub fn as_millis(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// How long to wait for it: no time at all if it is negative.
    pub fn to_wait(self) -> Duration {
        Duration::from_nanos(self.0.try_into().unwrap_or(0))
    }
}

impl ops::Sub for Instant {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.wrapping_sub(earlier.0) as i64)
    }
}

impl ops::Add<Span> for Instant {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add_signed(span.0))
    }
}

impl ops::Sub<Span> for Instant {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub_signed(span.0))
    }
}

impl ops::Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl ops::Neg for Span {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl ops::Mul<u32> for Span {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self(self.0.saturating_mul(times.into()))
    }
}

/// Prints milliseconds. `{:+}` shows the sign, and the precision is 1 unless given.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (millis, digits) = (self.as_millis(), f.precision().unwrap_or(1));
        if f.sign_plus() {
            write!(f, "{millis:+.digits$} ms")
        } else {
            write!(f, "{millis:.digits$} ms")
        }
    }
}

/// One kernel's clock. The default is that of the kernel which the runner is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockId(pub u16);

impl ClockId {
    /// The clock of the runner's kernel.
    pub const RUNNER: Self = Self(0);
}

/// Who read the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// An eBPF program, as the thing happened.
    Kernel,
    /// An agent, around something that it did.
    Agent,
    /// A client, around a request.
    Client,
    /// A mesh's proxy, in its log.
    Proxy,
    /// The runner, around an act.
    Runner,
    /// The runner, as a watch event arrived.
    Watch,
    /// The runner, on listing state that may be much older. It times nothing.
    List,
}

/// When something happened: no sooner than `earliest` and no later than `latest`.
///
/// For something that lasts, such as a request, these are its beginning and its end. In a record,
/// both are on the runner's clock, whichever they were read on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The clock that both ends were read on.
    pub clock: ClockId,
    /// The lower bound.
    pub earliest: Instant,
    /// The upper bound.
    pub latest: Instant,
    /// Who read them.
    pub source: Source,
    /// How far each end was moved outwards, since that clock's offset is known only so well.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub error_ns: u32,
}

fn is_zero(error_ns: &u32) -> bool {
    *error_ns == 0
}

/// What two stamps prove about the order of their events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The first was over before the second began.
    Before,
    /// The first began after the second was over.
    After,
    /// They overlap, or one is still on a clock that the other was not read on.
    Unknown,
}

impl Stamp {
    /// An interval on this kernel's clock.
    pub fn between(earliest: Instant, latest: Instant, source: Source) -> Self {
        Self { clock: ClockId::RUNNER, earliest, latest, source, error_ns: 0 }
    }

    /// One instant on this kernel's clock.
    pub fn at(instant: Instant, source: Source) -> Self {
        Self::between(instant, instant, source)
    }

    /// From `earliest` until now.
    pub fn since(earliest: Instant, source: Source) -> Self {
        Self::between(earliest, Instant::now(), source)
    }

    /// This instant.
    pub fn now(source: Source) -> Self {
        Self::at(Instant::now(), source)
    }

    /// The distance between the bounds.
    pub fn width(&self) -> Span {
        self.latest - self.earliest
    }

    /// What each end owes to its clock's error.
    pub fn error(&self) -> Span {
        Span(self.error_ns.into())
    }

    /// With each end moved outwards by an error.
    pub fn widened(self, by: Span) -> Self {
        let error_ns = (self.error() + by).0.try_into().unwrap_or(u32::MAX);
        Self { earliest: self.earliest - by, latest: self.latest + by, error_ns, ..self }
    }

    /// Without the error. This gives lengths and times to show, but no order between clocks.
    pub fn estimate(self) -> Self {
        let (earliest, latest) = (self.earliest + self.error(), self.latest - self.error());
        Self { earliest, latest, error_ns: 0, ..self }
    }

    /// When something that lasts began.
    pub fn beginning(self) -> Self {
        Self { latest: self.earliest + self.error() * 2, ..self }
    }

    /// When it ended.
    pub fn end(self) -> Self {
        Self { earliest: self.latest - self.error() * 2, ..self }
    }

    /// From this one's beginning to the end of another, which may be of any clock.
    pub fn until(self, other: Self) -> Self {
        let crossing = if self.shares_error(&other) { Span(0) } else { self.error() * 2 };
        Self { latest: other.latest + crossing, ..self }
    }

    /// Where this stamp lies relative to `other`.
    pub fn order(&self, other: &Self) -> Order {
        let (this, other) = match self.shares_error(other) {
            true => (self.estimate(), other.estimate()),
            false if self.is_as_read() || other.is_as_read() => return Order::Unknown,
            false => (*self, *other),
        };
        if this.latest < other.earliest {
            Order::Before
        } else if this.earliest > other.latest {
            Order::After
        } else {
            Order::Unknown
        }
    }

    /// Whether it is still on another kernel's clock.
    pub fn is_as_read(&self) -> bool {
        self.clock != ClockId::RUNNER && self.error_ns == 0
    }

    /// In one run, all stamps of a clock are moved alike, so they keep their order exactly.
    fn shares_error(&self, other: &Self) -> bool {
        self.clock != ClockId::RUNNER
            && (self.clock, self.error_ns) == (other.clock, other.error_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(earliest: u64, latest: u64) -> Stamp {
        Stamp::between(Instant(earliest), Instant(latest), Source::Kernel)
    }

    #[test]
    fn only_disjoint_stamps_have_an_order() {
        assert_eq!(stamp(1, 2).order(&stamp(3, 4)), Order::Before);
        assert_eq!(stamp(3, 4).order(&stamp(1, 2)), Order::After);
        assert_eq!(stamp(1, 3).order(&stamp(3, 4)), Order::Unknown);
    }

    #[test]
    fn stamps_of_different_clocks_have_no_order() {
        let elsewhere = Stamp { clock: ClockId(1), ..stamp(30, 40) };
        assert_eq!(stamp(1, 2).order(&elsewhere), Order::Unknown);
    }

    #[test]
    fn an_error_hides_orders_only_between_clocks() {
        let on = |clock, at| Stamp { clock: ClockId(clock), ..stamp(at, at) }.widened(Span(5));
        assert_eq!(on(1, 10).order(&on(1, 11)), Order::Before);
        assert_eq!(on(1, 10).order(&on(2, 20)), Order::Unknown);
        assert_eq!(on(1, 10).order(&on(2, 21)), Order::Before);
        assert_eq!(on(1, 10).order(&stamp(15, 15)), Order::Unknown);
        assert_eq!(on(1, 10).until(on(1, 40)).estimate().width(), Span(30));
        assert_eq!(on(1, 10).until(on(1, 40)).beginning(), on(1, 10));
        assert_eq!(on(1, 10).until(on(1, 40)).end(), on(1, 40));
        // Clock 1 may have read up to 50 when clock 2 read 40.
        assert_eq!(on(1, 10).until(on(2, 40)).order(&on(1, 50)), Order::Unknown);
    }
}
