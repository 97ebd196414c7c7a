//! The opening of a verdict in every human-readable format: first what happened to the requests,
//! then the decision and the runs behind it.

use crate::{
    judge::{Decision, Verdict, VoidRun},
    number::{format_count, format_number},
};

pub(super) const NO_COUNTED_REQUESTS: &str = "no request was counted";

/// Such as `14 of 2,797 requests failed`.
pub(super) fn format_failures(failures: usize, requests: usize) -> String {
    if requests == 0 {
        return NO_COUNTED_REQUESTS.into();
    }
    format!("{} of {} failed", format_number(failures), format_count(requests, "request"))
}

impl Verdict {
    /// Such as `14 of 2,797 requests failed, as predicted (holds; 3 runs)`.
    pub(crate) fn format_headline(&self) -> String {
        let relation = match self.decision {
            Decision::Holds if self.predicts_every_failure => ", as predicted",
            Decision::Fails if self.predicts_every_failure => ", against the prediction",
            _ => "",
        };
        let details = [
            Some(self.decision.to_string()),
            self.describe_counted_runs(),
            self.describe_void_runs(),
            self.describe_ledger_agreement(),
        ];
        let details: Vec<_> = details.into_iter().flatten().collect();
        format!("{}{relation} ({})", self.describe_requests(), details.join("; "))
    }

    /// Such as `14 of 2,797`, for a table's column of failed requests.
    pub fn format_failure_ratio(&self) -> String {
        if self.counted == 0 {
            return "-".into();
        }
        let [failures, requests] =
            [self.count_failures(), self.count_requests()].map(format_number);
        format!("{failures} of {requests}")
    }

    pub(crate) fn describe_requests(&self) -> String {
        match self.decision {
            Decision::Skipped => "no request was sent".into(),
            Decision::Void => NO_COUNTED_REQUESTS.into(),
            _ => format_failures(self.count_failures(), self.count_requests()),
        }
    }

    fn describe_counted_runs(&self) -> Option<String> {
        (self.counted > 0).then(|| match self.planned.filter(|&planned| self.counted < planned) {
            Some(planned) => {
                format!("{} of {}", self.counted, format_count(planned, "planned run"))
            }
            None => format_count(self.counted, "run"),
        })
    }

    pub(crate) fn count_void_failures(&self) -> usize {
        self.void_runs.iter().filter_map(|run| run.failures).sum()
    }

    pub(crate) fn describe_void_runs(&self) -> Option<String> {
        let void_runs = format_count(self.voided, "void run");
        (self.voided > 0).then(|| match self.count_void_failures() {
            0 => void_runs,
            failures => {
                format!("{void_runs} with {}", format_count(failures, "failed request"))
            }
        })
    }

    /// Over counted and void runs alike, because a disagreement voids its run.
    pub(crate) fn describe_ledger_agreement(&self) -> Option<String> {
        let of_counted_runs = self.runs.iter().map(|run| &run.ledger);
        let ledgers = of_counted_runs.chain(self.void_runs.iter().map(|run| &run.ledger)).flatten();
        // A ledger with no packets agrees trivially.
        let ledgers: Vec<_> = ledgers.filter(|ledger| !ledger.agree || ledger.probes > 0).collect();
        let agreed_count = ledgers.iter().filter(|ledger| ledger.agree).count();
        (!ledgers.is_empty()).then(|| {
            format!("the ledger agreed in {agreed_count} of {}", format_count(ledgers.len(), "run"))
        })
    }
}

impl VoidRun {
    /// The reason, followed by the run's failed requests if the run finished.
    pub(crate) fn format_reason(&self) -> String {
        match self.failures.zip(self.requests) {
            Some((failures, requests)) => {
                format!("{} ({})", self.reason, format_failures(failures, requests))
            }
            None => self.reason.clone(),
        }
    }
}
