//! A comparison, for a terminal.

use std::fmt;

use serde::Serialize;

use super::{
    Comparison, Finding, GateResult, Row, Side,
    statistics::{Estimate, Interval, Statistic},
};
use crate::number::format_count;

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { a, b, changed, rows, gate } = self;
        let names =
            if a.name == b.name { a.name.clone() } else { format!("{} to {}", a.name, b.name) };
        let differs = |row: &Row| matches!(row.finding, Finding::Higher | Finding::Lower);
        let summary = match rows.iter().filter(|row| differs(row)).count() {
            _ if gate.result == GateResult::Regression => "B is clearly worse".into(),
            _ if gate.result == GateResult::Undecided => "cannot tell whether B is worse".into(),
            0 => Finding::NoClearDifference.to_string(),
            count => format!("B differs in {count} of {} measures", rows.len()),
        };
        let (failed_in_a, failed_in_b) = (&a.failure_ratio, &b.failure_ratio);
        writeln!(f, "{names}: {failed_in_a} requests failed in A, {failed_in_b} in B: {summary}")?;
        gate.reasons.iter().try_for_each(|reason| writeln!(f, "  - {reason}"))?;
        writeln!(f, "  A  {a}\n  B  {b}")?;
        for (key, values) in changed {
            let [a, b] = values.each_ref().map(|it| it.as_deref().unwrap_or("unset"));
            writeln!(f, "  {key}: {a} in A, {b} in B")?;
        }
        let heading = ["", "", "A", "B", "B - A", "95% interval", ""].map(String::from);
        let table: Vec<_> = [heading].into_iter().chain(rows.iter().map(cells)).collect();
        let widths: [usize; 7] = std::array::from_fn(|column| {
            table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        writeln!(f)?;
        for [measure, statistic, numbers @ .., finding] in table.iter().filter(|_| !rows.is_empty())
        {
            let mut line = format!("  {measure:0$}  {statistic:1$}", widths[0], widths[1]);
            line.extend(
                numbers.iter().zip(&widths[2..]).map(|(it, width)| format!("  {it:>width$}")),
            );
            writeln!(f, "{}", format!("{line}  {finding}").trim_end())?;
        }
        if a.environments.min(b.environments) == 1 {
            let advice = "measure both with `--environments 3` or more";
            writeln!(
                f,
                "\n  One environment cannot show how clusters differ by chance: {advice}."
            )?;
        }
        Ok(())
    }
}

fn cells(row: &Row) -> [String; 7] {
    let digits = if row.unit == "s" { 3 } else { 1 };
    let value = |side: Option<Estimate>| match side {
        None => "-".into(),
        Some(it) if it.at_most.is_infinite() => format!("over {:.digits$}", it.at_least),
        Some(it) => format!("{:.digits$}", it.at_most),
    };
    let difference =
        row.a.zip(row.b).map(|(a, b)| b.at_most - a.at_most).filter(|it| it.is_finite());
    let interval = |Interval { lower, upper }| format!("{lower:+.digits$} to {upper:+.digits$}");
    [
        format!("{}, {}", row.measure, row.unit),
        row.statistic.to_string(),
        value(row.a),
        value(row.b),
        difference.map_or("-".into(), |it| format!("{it:+.digits$}")),
        row.interval.map_or("-".into(), interval),
        match (row.a, row.b) {
            (None, _) => "only in B".into(),
            (_, None) => "only in A".into(),
            _ if row.has_new_failures() => "new failures: a regression".into(),
            _ if row.regression => format!("{}: a regression", row.finding),
            _ => row.finding.to_string(),
        },
    ]
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { record, headline, environments, .. } = self;
        write!(f, "{record}: {headline} in {}", format_count(*environments, "environment"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::NoClearDifference => "no clear difference",
            Self::TooFewRuns => "too few runs",
        })
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
