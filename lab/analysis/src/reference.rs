//! The reference lab's records. Each run becomes events like ours, which go to the same judge
//! under that lab's rules.

mod convert;
mod events;
mod line;
mod prediction;
mod quantity;
mod record;

use std::io::{BufReader, Read};

use lab_model::Span;

use self::record::Record;
use crate::judge::{Judge, Observer, Rules, Terms, Verdict};

/// The most JSON that a record may hold, after decompression.
pub const MAX_BYTES: u64 = 512 << 20;

/// Why a record of the reference lab cannot be judged.
#[derive(Debug, thiserror::Error)]
pub enum ReferenceError {
    /// It is past the limit.
    #[error("a record of the reference lab may hold at most {} MiB of JSON", MAX_BYTES >> 20)]
    TooLarge,
    /// It is not in one of that lab's formats.
    #[error("not a record of the reference lab, or a damaged one: {0}")]
    Syntax(#[from] serde_json::Error),
    /// A field would change the verdict in a way that this judge does not know.
    #[error("`{0}` would change the verdict, and this lab does not support it")]
    Unsupported(String),
    /// Its parts do not go together.
    #[error("it contradicts itself: {0}")]
    Inconsistent(String),
}

/// Judges a record's JSON. `path` is only repeated in the verdict.
pub fn judge_reference(json: impl Read, path: String) -> Result<Verdict, ReferenceError> {
    observe_reference(json, path, &mut ())
}

pub(crate) fn observe_reference(
    json: impl Read,
    path: String,
    observer: &mut dyn Observer,
) -> Result<Verdict, ReferenceError> {
    let mut limited = json.take(MAX_BYTES + 1);
    let parsed = serde_json::from_reader(BufReader::with_capacity(128 << 10, &mut limited));
    if limited.limit() == 0 {
        return Err(ReferenceError::TooLarge);
    }
    let Record { cell, runs, verdict: recorded, .. } = parsed?;
    if cell.trigger.flaps.as_ref().is_some_and(|flaps| !flaps.is_empty()) {
        return Err(ReferenceError::Unsupported("cell.trigger.flaps".into()));
    }
    let prediction = prediction::read(&cell.prediction)?;
    let reading = convert::Reading::new(&cell, &prediction);
    observer.begin(None, &prediction.to_string());
    let mut judge = Judge::on(Terms {
        name: cell.name,
        prediction,
        rules: Rules::REFERENCE,
        calibrates: cell.calibrates,
        planned_runs: None,
        // Only the checks of evidence read this, and these rules have none.
        every: Span(0),
        connections: 1,
        has_mixed_traffic: false,
    });
    for run in runs {
        let (run, beyond_events) = reading.convert(run)?;
        let _ = judge.add_amended(&run, |timeline| beyond_events.amend(timeline), observer);
    }
    let mut verdict = judge.verdict(path);
    verdict.recorded_differs = recorded.map(|it| it.difference(&verdict)).transpose()?.flatten();
    Ok(verdict)
}
