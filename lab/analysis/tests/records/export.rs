//! Each format, read back by a parser of its own.

use std::collections::{BTreeMap, HashMap};

use lab_analysis::{
    export::{Format, export},
    record::{End, Run, Writer},
};
use lab_model::event::NodeEvent;
use quick_xml::events::Event as Xml;
use serde_json::Value;

use crate::{Record, bytes};

/// A formula, markup, a link, a table's bar, a line's end and a byte that XML forbids.
const HOSTILE: &str = "=1+1,\"<img src=x>]]>&|[a](http://b)\n\u{1}";

pub(crate) fn exported_bytes(format: Format, record: &[u8]) -> String {
    let (file, mut output) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    std::fs::write(&file, record).unwrap();
    export(format, [file.path()], &mut output, |_, error| panic!("{error}")).unwrap();
    String::from_utf8(output).unwrap()
}

pub(crate) fn written(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, &record.head).unwrap();
    record.runs.iter().for_each(|run| writer.append(run).unwrap());
    bytes
}

pub(crate) fn rows(format: Format, record: &[u8]) -> Vec<HashMap<String, String>> {
    let text = exported_bytes(format, record);
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// With a run that was given up, and `HOSTILE` in its reason and in the name of every pod and node.
fn hostile() -> Vec<u8> {
    let mut record = Record::open("abrupt-deletion");
    record.runs.truncate(1);
    record.runs.push(Run { begin: None, events: Vec::new(), end: End::Aborted(HOSTILE.into()) });
    let mut text = String::from_utf8(zstd::decode_all(&written(&record)[..]).unwrap()).unwrap();
    let quoted = serde_json::to_string(HOSTILE).unwrap();
    for name in ["server-", "client-", "lab-aa1f6e-"] {
        text =
            text.replace(&format!("\"{name}"), &format!("{}{name}", &quoted[..quoted.len() - 1]));
    }
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

#[test]
fn the_requests_are_those_that_the_judge_counted() {
    let (verdict, rows) =
        (Record::open("blackhole").verdict(), rows(Format::Requests, &bytes("blackhole")));
    for run in &verdict.runs {
        let own: Vec<_> = rows.iter().filter(|row| row["run"] == run.run.to_string()).collect();
        let count = |key: &str, value: &str| own.iter().filter(|row| row[key] == value).count();
        assert_eq!((own.len(), count("status", "counted")), (run.requests, run.requests));
        assert_eq!(
            (count("censored", "true"), count("masked", "true")),
            (run.failures, run.masked[0].requests)
        );
        assert_eq!(count("cause", "fault_dropped"), run.failures + run.masked[0].requests);
        let first = &run.causes[0].example;
        let row = own.iter().find(|row| row["request"] == first.id.to_string()).unwrap();
        assert_eq!(
            [&row["earliest_ns"], &row["latest_ns"]],
            [&first.begin_ns.0.to_string(), &first.end_ns.0.to_string()]
        );
    }
}

#[test]
fn each_propagation_time_stands_alone_with_both_bounds() {
    let record = Record::open("graceful-deletion");
    let rows = rows(Format::Propagation, &bytes("graceful-deletion"));
    let drops: Vec<_> = rows.iter().filter(|row| row["step"] == "dropped").collect();
    let judged: Vec<_> =
        record.verdict().runs.into_iter().flat_map(|run| run.propagation).collect();
    assert_eq!((drops.len(), judged.len()), (9, 9));
    for (row, drop) in drops.iter().zip(judged) {
        let wanted = [
            drop.node.to_string(),
            drop.earliest_ns.0.to_string(),
            drop.latest_ns.unwrap().0.to_string(),
        ];
        assert_eq!(["node", "earliest_ns", "latest_ns"].map(|key| row[key].clone()), wanted);
        assert_eq!(
            row["settings"],
            "cluster.mode=iptables, server.shutdownHold=2s, trigger.kind=pod-deletion"
        );
        assert_eq!(
            ["cell", "seed", "environment"].map(|key| &row[key]),
            ["graceful-deletion", &record.head.seed.to_string(), "0"]
        );
    }
}

#[test]
fn void_runs_and_censored_times_are_kept_and_marked() {
    let drops = |record: Record| {
        let mut rows = rows(Format::Propagation, &written(&record));
        rows.retain(|row| row["step"] == "dropped");
        assert_eq!(rows.len(), 9);
        rows
    };
    let record = || Record::open("graceful-deletion");
    for row in drops(record().without_commits()) {
        assert_eq!(
            ["status", "censored", "latest_ns"].map(|key| &row[key]),
            ["counted", "true", ""]
        );
        assert!(row["earliest_ns"].parse::<i64>().unwrap() > 0);
    }
    for row in drops(record().without_of_nodes(|it| matches!(it, NodeEvent::Health(_)))) {
        assert!(row["status"] == "void" && row["void_reason"].contains("went silent"), "{row:?}");
    }
}

#[test]
fn no_field_of_a_table_is_a_formula() {
    for format in [Format::Requests, Format::Propagation] {
        let rows = rows(format, &hostile());
        let fields = || rows.iter().flat_map(|row| row.values());
        assert!(
            fields().all(|it| !it.starts_with(['=', '+', '-', '@']) || it.parse::<i64>().is_ok())
        );
        assert!(rows.iter().any(|row| row["node"].starts_with(&format!("'{HOSTILE}"))));
        assert_eq!(rows.last().unwrap()["void_reason"], format!("'{HOSTILE}"));
    }
}

#[test]
fn no_name_in_the_summary_is_markup() {
    let text = exported_bytes(Format::Markdown, &hostile());
    assert!(text.contains(r"&lt;img src=x&gt;\]\]&gt;&amp;\|\[a\]"), "{text}");
    assert!(!text.contains('<') && !text.contains("://"), "{text}");
    for table in text.split("\n\n").filter(|it| it.starts_with('|')) {
        let bars = |line: &str| line.replace(r"\|", "").matches('|').count();
        assert!(
            table.lines().all(|line| bars(line) == bars(table.lines().next().unwrap())),
            "{table}"
        );
    }
}

#[test]
fn a_test_case_passes_only_if_its_cell_does() {
    let elements = |record: &[u8]| {
        let text = exported_bytes(Format::Junit, record);
        assert!(!text.contains('\u{1}'));
        let (mut reader, mut names) = (quick_xml::Reader::from_str(&text), Vec::new());
        loop {
            match reader.read_event().unwrap() {
                Xml::Start(it) | Xml::Empty(it) => {
                    names.push(it.name().0.escape_ascii().to_string())
                }
                Xml::Eof => return names[3..].join(" "),
                _ => {}
            }
        }
    };
    assert_eq!(elements(&bytes("reset")), "system-out");
    assert_eq!(
        elements(&written(&Record::open("reset").expecting("kind: none"))),
        "failure system-out"
    );
    assert_eq!(elements(&hostile()), "error system-out");
}

#[test]
fn the_trace_has_every_request_and_no_overlap_within_a_thread() {
    let trace: Value = serde_json::from_str(&exported_bytes(Format::Perfetto, &hostile())).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let of_type = |ph| events.iter().filter(move |it| it["ph"] == ph);
    let run = &Record::open("abrupt-deletion").verdict().runs[0];
    assert_eq!((of_type("b").count(), of_type("e").count()), (run.requests, run.requests));
    assert_eq!(of_type("b").filter(|it| it["args"]["proof"].is_string()).count(), run.failures);

    let sigterm = of_type("i").find(|it| it["name"] == "SIGTERM").unwrap();
    assert_eq!(sigterm["args"]["from_trigger_ns"], run.steps[0].sigterm_ns.unwrap().0);
    let mut busy_until = BTreeMap::new();
    for slice in of_type("X") {
        let [from, length] = ["ts", "dur"].map(|key| slice[key].as_f64().unwrap());
        assert!(busy_until.insert(slice["tid"].as_u64(), from + length) < Some(from), "{slice}");
    }
    assert!(busy_until.len() > 3);
}
