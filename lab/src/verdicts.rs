//! Printing verdicts as they come, then a table of them and their leading causes; and the exit code.

use std::io;

use lab_analysis::{
    judge::{Decision, Verdict},
    report::LeadingCauses,
};

use crate::{
    exit::{Exit, Outcome},
    output::{print, print_as},
};

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Style {
    /// Print one line of JSON for each cell
    #[arg(long)]
    json: bool,
}

pub(crate) struct Verdicts {
    style: Style,
    allow_skips: bool,
    /// Each cell's name, and the rest of its row.
    rows: Vec<(String, String)>,
    causes: LeadingCauses,
    exit: Exit,
    /// A failure to print does not end the measuring, whose records are still worth having.
    printed: io::Result<()>,
}

impl Verdicts {
    pub(crate) fn new(style: Style, allow_skips: bool) -> Self {
        let (rows, causes) = Default::default();
        Self { style, allow_skips, rows, causes, exit: Exit::Success, printed: Ok(()) }
    }

    pub(crate) fn add(&mut self, verdict: &Verdict) {
        // A refuted prediction outweighs an open one.
        self.exit = match (self.exit, verdict.decision) {
            (_, Decision::Fails) => Exit::Fails,
            (Exit::Success, Decision::Void | Decision::Extend) => Exit::Inconclusive,
            (Exit::Success, Decision::Skipped) if !self.allow_skips => Exit::Inconclusive,
            (exit, _) => exit,
        };
        let median = verdict
            .median
            .map_or("-".into(), |it| format!("{} {}", (it * 1e3).round() / 1e3, verdict.unit));
        self.rows.push((
            verdict.name.clone(),
            columns(
                &verdict.format_failure_ratio(),
                verdict.decision,
                [verdict.counted, verdict.voided, verdict.failed],
                &median,
            ),
        ));
        self.causes.add(verdict);
        if self.printed.is_ok() {
            self.printed = print_as(self.style.json, verdict);
        }
    }

    pub(crate) fn close(self) -> Outcome {
        self.printed?;
        if !self.style.json && self.rows.len() > 1 {
            let heading = (
                "cell".to_owned(),
                columns(
                    "failed requests",
                    "decision",
                    ["counted", "void", "contradicting"],
                    "median",
                ),
            );
            let width = self
                .rows
                .iter()
                .map(|(name, _)| name.chars().count())
                .max()
                .unwrap_or(0)
                .max(heading.0.len());
            for (name, rest) in [heading].iter().chain(&self.rows) {
                print(format!("{name:width$}  {rest}"))?;
            }
        }
        if !self.style.json && !self.causes.is_empty() {
            let gap = if self.rows.len() > 1 { "\n" } else { "" };
            print(format_args!("{gap}{}", self.causes))?;
        }
        Ok(self.exit)
    }
}

fn columns(
    failed_requests: &str,
    decision: impl std::fmt::Display,
    [counted, void, failed]: [impl std::fmt::Display; 3],
    median: &str,
) -> String {
    format!("{failed_requests:>20}  {decision:12}{counted:>7}{void:>6}{failed:>15}  {median}")
}
