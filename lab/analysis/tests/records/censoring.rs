//! The exports' step times against the judge's table, when some runs lack a step.

use std::collections::BTreeMap;

use lab_analysis::{export::Format, html::Report, judge::Step};
use lab_model::event::{Body, PodEvent};

use crate::{
    Record, bytes,
    export::{exported_bytes, rows, written},
};

const MISSING_FIRST_PACKET: &str = "propagation/abrupt-deletion-mode-nftables-services-10";

/// Compares the median of each step and node in the CSV with that row of the judge's table.
#[track_caller]
fn assert_medians_match_judge(record: &Record, step_name: &str, step: Step) {
    let mut times_by_node = BTreeMap::<_, Vec<f64>>::new();
    for row in rows(Format::Propagation, &written(record)) {
        if row["status"] == "counted" && row["step"] == step_name {
            assert_eq!(row["censored"] == "true", row["latest_ns"].is_empty());
            let time = row["latest_ns"].parse().unwrap_or(f64::INFINITY);
            times_by_node.entry(row["node"].clone()).or_default().push(time / 1e6);
        }
    }
    assert!(!times_by_node.is_empty());
    let (verdict, label) = (record.verdict(), step.label());
    let table = verdict.to_string();
    for (node, mut times) in times_by_node {
        assert_eq!(times.len(), verdict.counted, "{label} {node}");
        times.sort_by(f64::total_cmp);
        let median = times[times.len() / 2].midpoint(times[(times.len() - 1) / 2]);
        let prefix = format!("{label} {node} ");
        let columns = table.lines().find_map(|line| line.trim_start().strip_prefix(&prefix));
        let judged = columns.unwrap().split_whitespace().next().unwrap();
        assert_eq!(format!("{median:.3}").replace("inf", "not"), judged, "{prefix}\n{table}");
    }
}

#[test]
fn missing_first_packet_is_censored() {
    assert_medians_match_judge(
        &Record::open(MISSING_FIRST_PACKET),
        "first_packet",
        Step::FirstPacket,
    );
    let markdown = exported_bytes(Format::Markdown, &bytes(MISSING_FIRST_PACKET));
    let line =
        markdown.lines().find(|line| line.contains("first packet") && line.contains("worker |"));
    assert!(
        line.is_some_and(|line| line.contains("| 8 | 2044.4 ms") && line.ends_with("| not seen |")),
        "{markdown}"
    );
}

#[test]
fn missing_exit_is_censored() {
    let mut record = Record::open("graceful-deletion");
    let events = &mut record.runs[0].events;
    events.retain(|event| !matches!(event.body, Body::Pod { what: PodEvent::Exited { .. }, .. }));
    assert_medians_match_judge(&record, "exit", Step::Exit);
}

#[test]
fn missing_last_connection_is_bounded_by_trigger() {
    assert_medians_match_judge(
        &Record::open("unread-rules"),
        "last_connection",
        Step::LastConnection,
    );
}

#[test]
fn report_shows_the_censored_median() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes(MISSING_FIRST_PACKET)).unwrap();
    let mut report = Report::default();
    report.add(file.path()).unwrap();
    let page = report.render();
    let has_median = |time| page.contains(&format!(r#"<b class="number">{time}</b>"#));
    assert!(has_median("2.044 s") && !has_median("1.785 s"));
}
