//! A range of times after some reference, as a cell writes it: `[28s, 48.105s]`.

use std::{borrow::Cow, fmt, marker::PhantomData, ops};

use lab_model::{Period, Span};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, IntoDeserializer, value::SeqAccessDeserializer},
};

/// The times from `lo` to `hi`, both included. Either may be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Band {
    /// The earliest.
    pub lo: Span,
    /// The latest.
    pub hi: Span,
}

impl Band {
    /// From `lo` to `hi`.
    pub const fn new(lo: Span, hi: Span) -> Self {
        Self { lo, hi }
    }

    /// From zero to `hi`.
    pub const fn up_to(hi: Span) -> Self {
        Self::new(Span(0), hi)
    }

    /// That time alone.
    pub const fn exactly(time: Span) -> Self {
        Self::new(time, time)
    }

    /// That much longer at each end.
    pub fn widened(self, by: Span) -> Self {
        self + Self::new(-by, by)
    }

    /// Whether some time is in both.
    pub fn overlaps(self, other: Self) -> bool {
        self.lo <= other.hi && other.lo <= self.hi
    }

    /// The narrowest band that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.lo.min(other.lo), self.hi.max(other.hi))
    }
}

/// One delay after another.
impl ops::Add for Band {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.lo + other.lo, self.hi + other.hi)
    }
}

/// A multiple of a time, to the microsecond.
pub(crate) fn scaled(span: Span, factor: f64) -> Span {
    Span(((span.0 as f64 * factor / 1e3).round() as i64).saturating_mul(1000))
}

pub(crate) fn in_seconds(span: Span) -> f64 {
    span.0 as f64 / 1e9
}

/// One end of a band, written in seconds with no digit lost.
pub(crate) struct Offset(pub(crate) Span);

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, nanos) = (if self.0.0 < 0 { "-" } else { "" }, self.0.0.unsigned_abs());
        let digits = format!("{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000);
        write!(f, "{sign}{}s", digits.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl<'de> Deserialize<'de> for Offset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A bare number is read too: zero needs no unit, and any other gets the hint to add one.
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        let length = |text: &str| text.parse().map(Period::span).map_err(de::Error::custom);
        match text.strip_prefix('-') {
            Some(rest) => length(rest).map(ops::Neg::neg),
            None => length(text.strip_prefix('+').unwrap_or(&text)),
        }
        .map(Self)
    }
}

impl fmt::Display for Band {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}, {}]", Offset(self.lo), Offset(self.hi))
    }
}

impl Serialize for Band {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.lo, self.hi].map(|end| Offset(end).to_string()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Band {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Vec::<Offset>::deserialize(deserializer)?[..] {
            [Offset(lo), Offset(hi)] => Ok(Self::new(lo, hi)),
            _ => Err(de::Error::custom("a band is two times, such as `[28s, 48.105s]`")),
        }
    }
}

impl JsonSchema for Band {
    fn schema_name() -> Cow<'static, str> {
        "Band".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "The earliest and the latest time, such as [28s, 48.105s]. They may be negative.",
            "type": "array",
            "items": generator.subschema_for::<Period>(),
            "minItems": 2,
            "maxItems": 2,
        })
    }
}

/// A band, or a word in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum BandOr<Word> {
    /// The band.
    Band(Band),
    /// The word.
    Word(Word),
}

impl<Word> BandOr<Word> {
    /// The band, unless it is the word.
    pub fn band(self) -> Option<Band> {
        match self {
            Self::Band(band) => Some(band),
            Self::Word(_) => None,
        }
    }
}

/// Not derived, since `untagged` would hide what is wrong with a mistyped band or word.
impl<'de, Word: Deserialize<'de>> Deserialize<'de> for BandOr<Word> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<Word>(PhantomData<Word>);

        impl<'de, Word: Deserialize<'de>> de::Visitor<'de> for Either<Word> {
            type Value = BandOr<Word>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a band such as `[28s, 48.105s]`")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
                Word::deserialize(word.into_deserializer()).map(BandOr::Word)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, ends: A) -> Result<Self::Value, A::Error> {
                Band::deserialize(SeqAccessDeserializer::new(ends)).map(BandOr::Band)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}
