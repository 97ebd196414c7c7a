//! JUnit XML. A case passes exactly if `lab judge` would exit with 0 for its record.

use std::{
    io::{self, Write},
    path::Path,
};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Exporter;
use crate::{
    FileError,
    judge::{Decision, Observer, Verdict},
};

pub(super) struct Junit<'w> {
    output: &'w mut dyn Write,
    suite: TestSuite,
}

impl<'w> Junit<'w> {
    pub(super) fn new(output: &'w mut dyn Write) -> Self {
        Self { output, suite: TestSuite::new("lab") }
    }
}

impl Observer for Junit<'_> {}

impl Exporter for Junit<'_> {
    fn end_record(&mut self, path: &Path, judged: Result<&Verdict, &FileError>) -> io::Result<()> {
        let mut case = match judged {
            Ok(verdict) => case(verdict),
            Err(error) => {
                let status = unsuccessful(NonSuccessKind::Error, "unreadable", &error.to_string());
                TestCase::new(text(&path.display().to_string()), status)
            }
        };
        case.set_classname("lab");
        self.suite.add_test_case(case);
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        let mut report = Report::new("lab");
        report.add_test_suite(self.suite);
        self.output.write_all(report.to_string().map_err(io::Error::other)?.as_bytes())?;
        self.output.flush()
    }
}

fn case(verdict: &Verdict) -> TestCase {
    let message = format!("{}: {}", verdict.format_headline(), verdict.why);
    let with_reason = |kind| unsuccessful(kind, &verdict.decision.to_string(), &message);
    let status = match verdict.decision {
        Decision::Holds | Decision::Measured | Decision::Calibration => TestCaseStatus::success(),
        Decision::Fails => with_reason(NonSuccessKind::Failure),
        Decision::Extend | Decision::Void | Decision::Skipped => with_reason(NonSuccessKind::Error),
    };
    let mut case = TestCase::new(text(&verdict.name), status);
    case.set_system_out(text(&verdict.to_string()));
    case
}

fn unsuccessful(kind: NonSuccessKind, word: &str, why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(word).set_message(text(why)).set_description(text(why));
    status
}

/// The library drops control characters, but not these two, which XML forbids as well.
fn text(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "")
}
