//! The parts of a record that bear on its verdict. Other keys are ignored, as that lab ignores them.

use std::net::IpAddr;

use lab_model::{NodeName, PodName};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::{
    ReferenceError,
    line::{self, Line},
    quantity::{Millis, Quantity},
};
use crate::judge::{Unit, Verdict};

const FORMATS: [&str; 2] = ["systems.kind-cell-record/1", "systems.kind-cell-record/2"];
/// Times are whole milliseconds, so medians that are closer than this are the same.
const SAME_MEDIAN: f64 = 1e-4;

#[derive(Deserialize)]
pub(super) struct Record {
    #[serde(rename = "format")]
    _format: Format,
    pub(super) cell: Cell,
    pub(super) runs: Vec<Run>,
    pub(super) verdict: Option<Recorded>,
}

/// The two differ only in whether numbers have units, which each number shows for itself.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Format;

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(format: String) -> Result<Self, String> {
        match format.as_str() {
            known if FORMATS.contains(&known) => Ok(Self),
            crate::record::FORMAT => {
                Err(format!("`{format}` must have one JSON value on each line, plain or in zstd"))
            }
            _ => Err(format!("its format is `{format}`, not `{}`", FORMATS.join("` or `"))),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Cell {
    pub(super) name: String,
    pub(super) mesh: Option<Mesh>,
    pub(super) calibrates: bool,
    pub(super) trigger: Trigger,
    pub(super) prediction: Map<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct Mesh {
    pub(super) mode: String,
}

#[derive(Deserialize)]
pub(super) struct Trigger {
    pub(super) kind: String,
    pub(super) flaps: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
pub(super) struct Run {
    pub(super) env: u32,
    pub(super) warmup: bool,
    pub(super) start: Millis,
    pub(super) end: Millis,
    pub(super) acts: Option<Acts>,
    pub(super) target: Option<Replica>,
    pub(super) paused: Option<NodeName>,
    pub(super) replicas: Vec<Replica>,
    pub(super) void: Option<String>,
    #[serde(deserialize_with = "line::sorted")]
    pub(super) lines: Vec<Line>,
}

#[derive(Default, Deserialize)]
pub(super) struct Acts {
    pub(super) fault: Option<Millis>,
    pub(super) heal: Option<Millis>,
    pub(super) resume: Option<Millis>,
    pub(super) cycles: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
pub(super) struct Replica {
    pub(super) pod: PodName,
    pub(super) node: NodeName,
    pub(super) ip: IpAddr,
}

/// The verdict that the reference lab gave.
#[derive(Deserialize)]
pub(super) struct Recorded {
    decision: String,
    counted: usize,
    voided: usize,
    failed: usize,
    median: Option<Quantity>,
}

impl Recorded {
    /// What it says, if `ours` says something else.
    pub(super) fn difference(self, ours: &Verdict) -> Result<Option<String>, ReferenceError> {
        let Self { decision, counted, voided, failed, median } = self;
        let expected = match ours.unit {
            Unit::Requests => "{request}",
            Unit::Seconds => "s",
            Unit::Replicas => "{replica}",
            Unit::Connections => "{socket}",
        };
        let median = match median {
            Some(Quantity::WithUnit { unit, .. }) if unit != expected => {
                let problem =
                    format!("its median is in `{unit}`, and its prediction in `{expected}`");
                return Err(ReferenceError::Inconsistent(problem));
            }
            Some(Quantity::Bare(value) | Quantity::WithUnit { value, .. }) => Some(value),
            None => None,
        };
        let same_median = (median.zip(ours.median))
            .map_or(median == ours.median, |(a, b)| (a - b).abs() < SAME_MEDIAN);
        let same = same_median
            && decision == ours.decision.to_string()
            && (counted, voided, failed) == (ours.counted, ours.voided, ours.failed);
        let median = median.map_or("none".into(), |it| it.to_string());
        Ok((!same).then(|| {
            format!(
                "{decision} ({counted} counted, {voided} void, {failed} failed, median {median})"
            )
        }))
    }
}
