//! The result of `lab compare --gate` for one pair of records.

use serde::Serialize;

use super::{Row, Side};
use crate::judge::Decision;

/// An interval from few runs can include zero although B is many times A. Above this ratio of
/// B to A, such a row is undecided.
const MAX_UNCONFIRMED_RATIO: f64 = 2.0;

/// In order of precedence: the result for several pairs is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateResult {
    /// Every gated measure was compared, and none is worse in B.
    Pass,
    /// The evidence shows neither a regression nor a pass.
    Undecided,
    /// B is worse than A.
    Regression,
}

/// The gate's result for one pair. It depends on no other pair.
#[derive(Debug, Serialize)]
pub struct Gate {
    /// The result.
    pub result: GateResult,
    /// Each reason for `result`. Empty for a pass.
    pub reasons: Vec<String>,
}

impl Gate {
    pub(super) fn evaluate(a: &Side, b: &Side, rows: &[Row], tolerance: f64) -> Self {
        let of_rows = rows.iter().filter(|row| row.gated).filter_map(|row| {
            let (result, reason) = check_row(row, tolerance)?;
            Some((result, format!("{} ({}): {reason}", row.measure, row.statistic)))
        });
        let of_sides = [check_decisions(a, b), check_void_runs(a, b)].into_iter().flatten();
        let objections = Vec::from_iter(of_sides.chain(of_rows));
        let result = objections.iter().map(|(result, _)| *result).max().unwrap_or(GateResult::Pass);
        let deciding = objections.into_iter().filter(|objection| objection.0 == result);
        Self { result, reasons: deciding.map(|(_, reason)| reason).collect() }
    }
}

fn check_decisions(a: &Side, b: &Side) -> Option<(GateResult, String)> {
    let result = match (a.decision, b.decision) {
        (Decision::Fails, Decision::Fails) => return None,
        (_, Decision::Fails) => GateResult::Regression,
        (Decision::Void, _) | (_, Decision::Void | Decision::Extend) => GateResult::Undecided,
        _ => return None,
    };
    Some((result, format!("the decision is `{}` in A and `{}` in B", a.decision, b.decision)))
}

/// A void run proves no regression, but its failures are no evidence for a pass either.
fn check_void_runs(a: &Side, b: &Side) -> Option<(GateResult, String)> {
    (a.failures == 0 && b.void_failures > a.void_failures).then(|| {
        let count = b.void_failures;
        (
            GateResult::Undecided,
            format!("{count} requests failed in void runs of B, and none in A's counted runs"),
        )
    })
}

fn check_row(row: &Row, tolerance: f64) -> Option<(GateResult, &'static str)> {
    if row.has_new_failures() {
        return Some((GateResult::Regression, "requests fail in B, and none failed in A"));
    }
    if row.regression {
        return Some((GateResult::Regression, "higher in B by more than the tolerance"));
    }
    let reason = match (row.a, row.b) {
        (None, _) => "measured only in B",
        (_, None) => "measured only in A",
        _ if row.interval.is_none() => "too few runs for an interval",
        (_, Some(b)) if b.at_most.is_infinite() => "censored in B, so it has no upper bound",
        (Some(a), Some(b))
            if b.at_most - a.at_most
                > a.at_most.abs() * tolerance.max(MAX_UNCONFIRMED_RATIO - 1.0) =>
        {
            "more than doubled in B, but the runs vary too much to confirm that; measure more runs"
        }
        _ => return None,
    };
    Some((GateResult::Undecided, reason))
}
