//! Requests that are in flight when a run's observed interval begins or ends.

use std::{fs::File, path::Path};

use lab_analysis::{
    advise::Experiment,
    explain::Kind,
    export::{Format, export},
    html::Report,
    judge::{Decision, Search, judge_record},
    judge_file, judge_file_with,
    record::Writer,
    remedy::Action,
};
use lab_model::{
    Span,
    event::{Body, Event, Flow, Outcome, PodEvent},
};
use serde_json::Value;

use crate::{Record, assert_decided, bytes, get_observed_mut};

const SLOW_REQUESTS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../records/sidecar-exits-first.jsonl.zst");

/// Each run's requests and failures, counted from the JSON with none of the lab's types.
fn count_overlapping_requests(record_name: &str) -> Vec<(usize, usize)> {
    let text = String::from_utf8(zstd::decode_all(&bytes(record_name)[..]).unwrap()).unwrap();
    let (mut counts, mut requests) = (Vec::new(), Vec::new());
    for line in text.lines().filter(|it| it.starts_with(r#"{"end""#) || it.contains("outcome")) {
        let line: Value = serde_json::from_str(line).unwrap();
        let (stamp, observed) = (&line["event"]["stamp"], &line["end"]["observed"]);
        if let Some(request) = line["event"]["body"].get("request") {
            let has_failed = request["outcome"] != "ok";
            requests.push((stamp["earliest"].as_u64(), stamp["latest"].as_u64(), has_failed));
        } else if observed.is_object() {
            let (start, end) = (observed["start"].as_u64(), observed["end"].as_u64());
            requests.retain(|&(began, ended, _)| ended >= start && began <= end);
            counts.push((requests.len(), requests.drain(..).filter(|it| it.2).count()));
        }
    }
    counts
}

#[test]
fn verdict_counts_every_request_that_overlaps_the_run() {
    for name in ["sidecar-exits-first", "sidecar-deletion-http", "abrupt-deletion", "idle-race"] {
        let runs = Record::open(name).verdict().runs;
        let counts: Vec<_> = runs.iter().map(|run| (run.requests, run.failures)).collect();
        assert_eq!(counts, count_overlapping_requests(name), "{name}");
        assert!(runs.iter().all(|run| run.unexplained == 0), "{name}");
    }
}

#[test]
fn every_reader_counts_requests_in_flight_at_the_start() {
    let path = Path::new(SLOW_REQUESTS);
    let verdict = judge_file(path).unwrap();
    assert_eq!((verdict.count_failures(), verdict.count_requests()), (20, 432));
    assert_eq!(Experiment::read(&verdict).unwrap().count_failures(), 20);

    let mut report = Report::default();
    report.add(path).unwrap();
    assert!(report.render().contains("20 of 432 requests failed"));

    let mut csv = Vec::new();
    export(Format::Requests, [path], &mut csv, |_, error| panic!("{error}")).unwrap();
    let csv = String::from_utf8(csv).unwrap();
    assert_eq!((csv.matches(",sidecar_stopped,").count(), csv.lines().count() - 1), (20, 432));

    // The trigger came 1,009 ms after the start of the run.
    let first_failure = &verdict.runs[0].causes[0].example;
    assert!(first_failure.begin_ns < Span::millis(-1010), "{first_failure:?}");
    let mut search = Search::new(first_failure.id.clone());
    judge_file_with(path, &mut search).unwrap();
    assert_eq!(search.found.as_ref(), Ok(first_failure));
}

/// The first request of each run becomes one that began before the recording, and that the target
/// reset as it shut down.
#[test]
fn reset_of_request_older_than_the_recording_is_counted_and_explained() {
    const PORT: u16 = 7;
    let record = Record::open("graceful-deletion").with_runs(|run| {
        let (target, scene) = (run.target(), run.begin.scene.clone());
        let is_listener_close = |event: &&Event| {
            matches!(event.body, Body::Pod { netns, what: PodEvent::ListenerClosed(_) }
                if netns == target.netns)
        };
        let close_stamp = run.events.iter().find(is_listener_close).unwrap().stamp;
        let first_request = run.events.iter_mut().find(|it| matches!(it.body, Body::Request(_)));
        let Some(Event { stamp, body: Body::Request(request) }) = first_request else { panic!() };
        (stamp.earliest, stamp.latest) =
            (stamp.earliest - Span::seconds(5), close_stamp.latest + Span::millis(1));
        (request.port, request.outcome) = (Some(PORT), Outcome::Reset);
        let client = scene.clients.iter().find(|it| it.pod == request.client).unwrap();
        let flow =
            Flow { local: (target.ip, scene.target_port).into(), remote: (client.ip, PORT).into() };
        let body = Body::Pod { netns: target.netns, what: PodEvent::Closed(flow) };
        run.events.push(Event { stamp: close_stamp, body });
    });
    let verdict = assert_decided(&record, Decision::Fails, "1 request failed");
    assert_eq!(verdict.failed, 3);
    assert!(verdict.runs.iter().all(|run| run.causes[0].kind == Kind::ClosedByShutdown));

    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.as_file(), &record.head).unwrap();
    record.runs.iter().for_each(|run| writer.append(run).unwrap());
    let verdict = judge_record(File::open(&file).unwrap(), file.path().display().to_string());
    let problems = Experiment::read(&verdict.unwrap()).unwrap().problems;
    let [problem] = &problems[..] else { panic!("{problems:?}") };
    assert_eq!((problem.requests, problem.remedy.action), (3, Action::RaiseSleep));
}

#[test]
fn unreported_request_at_either_end_of_the_run_voids_it() {
    for is_at_start in [true, false] {
        let mut record = Record::open("sidecar-exits-first");
        let observed = get_observed_mut(&mut record.runs[0]);
        // Only a request that began during the recording is known to belong in the record.
        observed.start = observed.start + Span::millis(500);
        let instant = if is_at_start { observed.start } else { observed.end };
        let events = &mut record.runs[0].events;
        let begun_requests = events.iter().enumerate().filter(|(_, event)| {
            matches!(event.body, Body::Request(_)) && event.stamp.earliest < instant
        });
        let (last_index, _) = begun_requests.max_by_key(|(_, it)| it.stamp.earliest).unwrap();
        events.remove(last_index);
        assert_decided(&record, Decision::Void, "gap in its requests");
    }
}
