//! Every human-readable verdict opens with the requests, and hides no void run.

use lab_analysis::{
    export::{Format, export},
    html::Report,
    judge::Verdict,
    record::Writer,
};
use lab_model::event::{Body, PodEvent};
use serde_json::json;

use crate::Record;

/// The terminal's text, Markdown, JUnit and HTML.
fn render_all_formats(record: &Record) -> [String; 4] {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.as_file(), &record.head).unwrap();
    record.runs.iter().for_each(|run| writer.append(run).unwrap());
    let [markdown, junit] = [Format::Markdown, Format::Junit].map(|format| {
        let mut output = Vec::new();
        export(format, [file.path()], &mut output, |_, error| panic!("{error}")).unwrap();
        String::from_utf8(output).unwrap()
    });
    let mut report = Report::default();
    report.add(file.path()).unwrap();
    let html = report.render().split_once("<main>").unwrap().1.replace("verdict holds", "");
    [record.verdict().to_string(), markdown, junit, html]
}

#[test]
fn headline_states_requests_then_decision() {
    let open = Record::open;
    let cases = [
        (open("abrupt-deletion"), "14 of 2,797 requests failed, as predicted (holds; 3 runs)"),
        (
            open("abrupt-deletion").expecting("kind: none"),
            "14 of 2,797 requests failed, against the prediction (fails; 3 runs)",
        ),
        // These two predictions allow failed requests without predicting them.
        (
            open("redis-blackhole-restarts-short"),
            "5,472 of 7,149 requests failed (holds; 3 runs; the ledger agreed in 3 of 3 runs)",
        ),
        (
            open("abrupt-deletion").expecting("kind: none, outcomes: [timeout]"),
            "14 of 2,797 requests failed (holds; 3 runs)",
        ),
        (open("ambient-application-port"), "no request was counted (void; 3 void runs)"),
        (
            open("unread-rules"),
            "24 of 2,459 requests failed, as predicted \
             (holds; 3 runs; 2 void runs with 13 failed requests)",
        ),
    ];
    for (record, expected) in cases {
        let text = record.verdict().to_string();
        assert_eq!(text.lines().next().unwrap(), format!("{}: {expected}", record.head.cell.name));
    }
    let skipped = Verdict::skipped("ipvs".into(), "no IPVS".into());
    assert_eq!(skipped.to_string(), "ipvs: no request was sent (skipped)\n  no IPVS\n");
}

#[test]
fn every_format_gives_failed_requests_before_the_decision() {
    for text in render_all_formats(&Record::open("abrupt-deletion")) {
        assert!(text.find("14 of 2,797").unwrap() < text.find("holds").unwrap(), "{text:.2000}");
    }
}

#[test]
fn ledger_disagreement_in_void_run_stays_in_every_format_and_in_json() {
    let mut record = Record::open("reset");
    record.head.cell.runs = 2;
    let tally = record.runs[1].events.iter_mut().find_map(|event| match &mut event.body {
        Body::Pod { what: PodEvent::Tallied(tally), .. } => Some(tally),
        _ => None,
    });
    tally.unwrap().tables.inbound.packets += 1;
    for text in render_all_formats(&record) {
        assert!(text.contains("the ledger agreed in 2 of 3 runs"), "{text:.2000}");
        assert!(!text.contains("the ledger agrees") && !text.contains("Yes. "), "{text:.2000}");
    }
    let verdict = record.verdict();
    assert!(verdict.to_string().lines().next().unwrap().ends_with("agreed in 2 of 3 runs)"));
    let void_run = &json!(verdict)["void_runs"][0];
    let ledger = &void_run["ledger"];
    assert_eq!(
        json!([void_run["run"], void_run["requests"], void_run["failures"]]),
        json!([2, 1070, 300])
    );
    assert_eq!(
        json!([ledger["agree"], ledger["tables"], ledger["probes"]]),
        json!([false, 301, 300])
    );
}

#[test]
fn no_format_reports_zero_of_zero_requests() {
    let record =
        Record::open("graceful-deletion").without(|event| matches!(event.body, Body::Request(_)));
    for text in render_all_formats(&record) {
        assert!(!text.contains("of 0 requests"), "{text}");
    }
}
