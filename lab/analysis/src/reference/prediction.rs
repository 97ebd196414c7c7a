//! A record's prediction. Later versions of that lab add keys that change the verdict, so every
//! key must be one that is known here.

use lab_model::event::Outcome;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    ReferenceError,
    quantity::{Amount, Ending},
};
use crate::{
    band::Band,
    expect::Moment,
    predict::{Failures, Prediction, Window},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bounds {
    lo: Amount,
    hi: Amount,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AfterReset {
    life: Amount,
    outcome: Ending,
}

/// An object whose keys are taken one by one, so that those left over can be refused.
struct Keys {
    path: String,
    left: Map<String, Value>,
}

type Read<T> = Result<T, ReferenceError>;

pub(super) fn read(prediction: &Map<String, Value>) -> Read<Prediction> {
    let mut keys = Keys { path: "cell.prediction".into(), left: prediction.clone() };
    keys.left.remove("why");
    let prediction = match keys.take::<String>("kind")?.as_str() {
        "none" => Prediction::None(keys.outcomes()?),
        "measured" => Prediction::Measured,
        "window" => Prediction::Window(keys.window()?),
        "removal" => Prediction::Removal(keys.band()?),
        "leaves" => Prediction::Leaves(keys.band()?),
        "restarts" => Prediction::Restarts(keys.optional_band("band")?),
        "stays" => Prediction::Stays,
        "stalls" => Prediction::Stalls,
        "ends" => match keys.take::<Option<String>>("of")?.as_deref() {
            None | Some("socket") => Prediction::Ends(keys.moment()?, keys.optional_band("band")?),
            Some(other) => return Err(keys.unsupported(&format!("of: {other}"))),
        },
        other => return Err(keys.unsupported(&format!("kind: {other}"))),
    };
    keys.finish().map(|()| prediction)
}

impl Keys {
    /// A key that is absent reads as null.
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Read<T> {
        serde_json::from_value(self.left.remove(key).unwrap_or_default()).map_err(|error| {
            ReferenceError::Syntax(serde::de::Error::custom(format!(
                "`{}.{key}`: {error}",
                self.path
            )))
        })
    }

    fn finish(self) -> Read<()> {
        let unknown = self.left.iter().find(|(_, value)| !value.is_null());
        unknown.map_or(Ok(()), |(key, _)| Err(self.unsupported(key)))
    }

    fn unsupported(&self, key: &str) -> ReferenceError {
        ReferenceError::Unsupported(format!("{}.{key}", self.path))
    }

    fn window(&mut self) -> Read<Window> {
        let (start, end) = (self.take("start")?, self.take::<Option<_>>("end")?);
        let after_reset = self.take::<Option<AfterReset>>("afterReset")?;
        Ok(Window {
            failures: Failures {
                nodes: self.take("nodes")?,
                certain: self.take("certain")?,
                outcomes: self.outcomes()?,
            },
            start: self.edge("start", start)?,
            end: end.map(|end| self.edge("end", end)).transpose()?,
            each: self.take::<Option<_>>("each")?.unwrap_or(false),
            propagation: self.optional_band("propagation")?,
            after_reset: after_reset.map(|it| (it.life.0, it.outcome.0)),
        })
    }

    fn edge(&self, key: &str, left: Map<String, Value>) -> Read<(Moment, Band)> {
        let mut keys = Self { path: format!("{}.{key}", self.path), left };
        let edge = (keys.moment()?, keys.band()?);
        keys.finish().map(|()| edge)
    }

    fn moment(&mut self) -> Read<Moment> {
        let word: String = self.take("from")?;
        let moment = serde_json::from_value(word.as_str().into());
        moment.map_err(|_| self.unsupported(&format!("from: {word}")))
    }

    fn band(&mut self) -> Read<Band> {
        self.take("band").map(Bounds::band)
    }

    fn optional_band(&mut self, key: &str) -> Read<Option<Band>> {
        Ok(self.take::<Option<_>>(key)?.map(Bounds::band))
    }

    fn outcomes(&mut self) -> Read<Vec<Outcome>> {
        match self.take::<Option<Vec<Ending>>>("outcomes")? {
            // To this judge an empty list means every outcome.
            Some(named) if named.is_empty() => Err(self.unsupported("outcomes: []")),
            named => Ok(named.into_iter().flatten().map(|it| it.0).collect()),
        }
    }
}

impl Bounds {
    fn band(self) -> Band {
        Band::new(self.lo.0, self.hi.0)
    }
}
