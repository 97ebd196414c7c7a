//! The reference lab's stamps, amounts and outcomes.

use lab_model::{Instant, Source, Span, Stamp, event::Outcome};
use serde::Deserialize;

/// About 30 years. It keeps every sum of two times within the range of a [`Span`].
const MAX_NANOS: f64 = 1e18;

/// A reading of the monotonic clock, or a request's duration, written in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Millis(pub(super) Instant);

impl TryFrom<f64> for Millis {
    type Error = String;

    fn try_from(millis: f64) -> Result<Self, String> {
        let nanos = (millis * 1e6).round();
        let in_range = (0.0..=MAX_NANOS).contains(&nanos);
        in_range
            .then_some(Self(Instant(nanos as u64)))
            .ok_or(format!("{millis} ms is out of range"))
    }
}

impl Millis {
    /// Every stamp of that lab is taken as seen live.
    pub(super) fn stamp(self) -> Stamp {
        Stamp::at(self.0, Source::Watch)
    }

    pub(super) fn span(self) -> Span {
        self.0 - Instant(0)
    }
}

/// A number, which has a unit from the second format on.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a number, or an object with `value` and `unit`")]
pub(super) enum Quantity {
    Bare(f64),
    WithUnit { value: f64, unit: String },
}

/// A length of time. Without a unit it is in seconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Quantity")]
pub(super) struct Amount(pub(super) Span);

impl TryFrom<Quantity> for Amount {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        let (value, unit) = match &quantity {
            Quantity::Bare(value) => (value, "s"),
            Quantity::WithUnit { value, unit } => (value, unit.as_str()),
        };
        let nanos_each = match unit {
            "ns" => 1.0,
            "us" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "min" => 60e9,
            "h" => 3600e9,
            "d" => 86400e9,
            _ => return Err(format!("`{unit}` is not a unit of time that this lab knows")),
        };
        let nanos = (value * nanos_each).round();
        let in_range = nanos.abs() <= MAX_NANOS;
        in_range
            .then_some(Self(Span(nanos as i64)))
            .ok_or(format!("{value} {unit} is out of range"))
    }
}

/// How a request ended, in that lab's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Ending(pub(super) Outcome);

impl TryFrom<String> for Ending {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        Ok(Self(match word.as_str() {
            "ok" => Outcome::Ok,
            "refused" => Outcome::Refused,
            "reset" => Outcome::Reset,
            "unreachable" => Outcome::Unreachable,
            "timeout" => Outcome::Timeout,
            "error" => Outcome::Error,
            "denied" => Outcome::Denied,
            _ => match word.strip_prefix("status-").unwrap_or(&word).parse() {
                Ok(status) => Outcome::Status(status),
                Err(_) => return Err(format!("`{word}` is not an outcome that this lab knows")),
            },
        }))
    }
}
