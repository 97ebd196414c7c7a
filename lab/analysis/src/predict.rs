//! From what a cell expects to a prediction in which every band is numbers.

mod allowance;
mod calibration;
mod derive;
pub mod formula;
mod words;

use lab_model::{Span, event::Outcome};

pub(crate) use self::calibration::ASSUMED_PROPAGATION;
use crate::{
    Cell, CellError, Expect,
    band::{Band, BandOr},
    cell::require,
    expect::{Edge, Moment, Nodes},
};

/// A prediction with nothing left to derive. Its kinds are those of [`Expect`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Prediction {
    Events(Failures),
    None(Vec<Outcome>),
    Measured,
    Window(Window),
    Removal(Band),
    Leaves(Band),
    /// With no band, never.
    Restarts(Option<Band>),
    Stays,
    Stalls,
    /// With no band, never.
    Ends(Moment, Option<Band>),
}

/// What a prediction says of the failures that it allows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failures {
    pub(crate) nodes: Nodes,
    pub(crate) certain: bool,
    /// Empty for any.
    pub(crate) outcomes: Vec<Outcome>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Window {
    pub(crate) failures: Failures,
    pub(crate) start: (Moment, Band),
    pub(crate) end: Option<(Moment, Band)>,
    pub(crate) each: bool,
    pub(crate) propagation: Option<Band>,
    /// How long after a reset its port may fail again, and in which way. Only records that do not
    /// know each connection's backend need this.
    pub(crate) after_reset: Option<(Span, Outcome)>,
}

impl Cell {
    /// Checks that each band of `expect` is in order, or can be derived.
    pub fn validate_expect(&self) -> Result<(), CellError> {
        self.predict().map(drop)
    }

    /// The prediction in words, with its derived numbers.
    pub fn prediction(&self) -> String {
        match self.predict() {
            Ok(prediction) if self.awaits_calibration() => {
                format!("{prediction}; a calibration will replace the propagation assumed here")
            }
            Ok(prediction) => prediction.to_string(),
            Err(error) => error.to_string(),
        }
    }

    /// How long a run must at least go on after the heal, or after the last act if it has no heal.
    pub fn observation(&self) -> Span {
        let (from, band) = match self.predict() {
            Ok(Prediction::Window(Window { end: Some(end), .. })) => end,
            Ok(Prediction::Ends(from, Some(band))) => (from, band),
            Ok(
                Prediction::Removal(band)
                | Prediction::Leaves(band)
                | Prediction::Restarts(Some(band)),
            ) => (Moment::Fault, band),
            _ => return Span(0),
        };
        let until_moment = match from {
            Moment::Heal | Moment::Resume => Span(0),
            Moment::Fault => -self.trigger.hold.unwrap_or_default().span(),
            Moment::Deletion => allowance::until_last_deletion(self),
            Moment::Intake => allowance::until_last_deletion(self) + formula::intake(&self.server),
        };
        // Failures that outlast the band can only be seen after it.
        let beyond = self.clients.timeout.span().max(self.clients.every.span());
        (until_moment + band.hi + beyond).max(Span(0))
    }

    pub(crate) fn predict(&self) -> Result<Prediction, CellError> {
        let propagation = in_order("expect.propagation", self.propagation())?;
        let band = |given, derive: fn(&Self) -> derive::Derived| {
            settle("expect.band", given, || derive(self))
        };
        Ok(match self.expect.clone() {
            Expect::Events { certain, nodes, outcomes } => {
                Prediction::Events(Failures { nodes, certain, outcomes })
            }
            Expect::None { outcomes } => Prediction::None(outcomes),
            Expect::Measured {} => Prediction::Measured,
            Expect::Window { nodes, start, end, certain, each, outcomes, .. } => {
                let edge = |key, Edge { from, band }, derive: fn(&Self, Moment) -> _| {
                    settle(key, band, || derive(self, from)).map(|band| (from, band))
                };
                Prediction::Window(Window {
                    failures: Failures { nodes, certain, outcomes },
                    start: edge("expect.start.band", start, derive::window_start)?,
                    end: end
                        .map(|it| edge("expect.end.band", it, derive::window_end))
                        .transpose()?,
                    each,
                    propagation: Some(propagation),
                    after_reset: None,
                })
            }
            Expect::Removal { band: given, .. } => {
                Prediction::Removal(band(given, derive::removal)?)
            }
            Expect::Leaves { band: given, .. } => Prediction::Leaves(band(given, derive::leaves)?),
            Expect::Restarts { band: Some(BandOr::Word(_)) } => Prediction::Restarts(None),
            Expect::Restarts { band: given } => {
                Prediction::Restarts(Some(band(given.and_then(BandOr::band), derive::restarts)?))
            }
            Expect::Stays {} => Prediction::Stays,
            Expect::Stalls {} => Prediction::Stalls,
            Expect::Ends { from, band } => Prediction::Ends(
                from,
                band.band().map(|band| in_order("expect.band", band)).transpose()?,
            ),
        })
    }
}

/// The band that was given, or else the derived one.
fn settle(
    key: &'static str,
    given: Option<Band>,
    derive: impl FnOnce() -> derive::Derived,
) -> Result<Band, CellError> {
    let band = given.map_or_else(derive, Ok).map_err(|why| CellError::Invalid {
        key,
        problem: format!("must be given, such as `[28s, 48s]`: it cannot be derived, since {why}"),
    })?;
    in_order(key, band)
}

fn in_order(key: &'static str, band: Band) -> Result<Band, CellError> {
    require(key, band.lo <= band.hi, || format!("is {band}, but the earlier time comes first"))?;
    Ok(band)
}
