//! A length of time as people write it.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Span;

/// A setting such as `500ms`, `1.5s` or `2 min`: from zero to one day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(Duration);

/// Why a text is not a [`Period`].
#[derive(Debug, thiserror::Error)]
pub enum PeriodError {
    /// A bare number.
    #[error("`{0}` needs a unit, such as `{0}s` or `{0}ms`")]
    NoUnit(String),
    /// Not a time at all.
    #[error("`{0}` is not a length of time such as `500ms`, `1.5s` or `2min`")]
    Malformed(String),
    /// Past the limit.
    #[error("`{0}` is longer than the limit of one day")]
    TooLong(String),
}

impl Period {
    /// The longest that can be read.
    pub const MAX: Self = Self(Duration::from_hours(24));

    /// That many milliseconds.
    pub const fn millis(count: u64) -> Self {
        Self(Duration::from_millis(count))
    }

    /// That many seconds.
    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    /// For timers.
    pub fn duration(self) -> Duration {
        self.0
    }

    /// For arithmetic on instants.
    pub fn span(self) -> Span {
        Span(self.0.as_nanos() as i64)
    }
}

impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(text: &str) -> Result<Self, PeriodError> {
        // To humantime `M` is a month, which nobody means here.
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(length) if length <= Self::MAX.0 => Ok(Self(length)),
            Ok(_) => Err(PeriodError::TooLong(text.into())),
            Err(_) => match text.trim().parse::<f64>() {
                Ok(0.0) => Ok(Self::default()),
                Ok(number) if number > 0.0 && number.is_finite() => {
                    Err(PeriodError::NoUnit(text.trim().into()))
                }
                _ => Err(PeriodError::Malformed(text.into())),
            },
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A length of time with its unit, such as 500ms, 1.5s or 2min.",
            "anyOf": [{ "type": "string" }, { "const": 0 }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_ways_people_write_a_time() {
        for text in ["1500ms", "1.5s", "1.5 s", "1s 500ms", "1500MS"] {
            assert_eq!(text.parse::<Period>().unwrap(), Period::millis(1500), "{text}");
        }
        assert_eq!("0.0".parse::<Period>().unwrap(), Period::default());
        assert_eq!("0".parse::<Period>().unwrap(), Period::default());
        assert_eq!("2M".parse::<Period>().unwrap(), Period::seconds(120));
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        assert!(matches!("2".parse::<Period>(), Err(PeriodError::NoUnit(_))));
        assert!(matches!("-2s".parse::<Period>(), Err(PeriodError::Malformed(_))));
        assert!(matches!("25h".parse::<Period>(), Err(PeriodError::TooLong(_))));
    }
}
