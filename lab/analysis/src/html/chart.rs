//! The data from which the script draws a record's timelines.

use std::io::{BufWriter, Error};

use base64::{engine::general_purpose::STANDARD, write::EncoderStringWriter};
use flate2::{Compression, write::GzEncoder};
use lab_model::Span;
use serde::Serialize;

use super::{
    Record,
    bundles::{Columns, Fit},
    requests::Row,
    run::{Run, Standing},
};
use crate::{
    judge::Predicted,
    lanes::{Entry, Kind, Lane},
};

/// About this many of a record's requests are drawn singly. Its runs share that equally.
const SINGLE_REQUESTS: usize = 200_000;

#[derive(Serialize)]
struct Chart<'a> {
    number: usize,
    start: Span,
    end: Span,
    /// What is in view at first.
    focus: [Span; 2],
    notes: Vec<String>,
    lanes: Vec<Filled<'a>>,
    predicted: Vec<Entry>,
}

#[derive(Serialize)]
struct Filled<'a> {
    events: &'a Lane,
    series: Vec<Columns>,
}

/// As gzipped JSON in base64, which is small and in which no name can end the element.
pub(super) fn packed(record: &Record) -> String {
    let share = SINGLE_REQUESTS / record.runs.len().max(1);
    let charts = record.runs.iter().map(|run| chart(run, &record.standing(run.number), share));
    let gzip = GzEncoder::new(EncoderStringWriter::new(&STANDARD), Compression::new(4));
    let mut json = BufWriter::new(gzip);
    let written = serde_json::to_writer(&mut json, &charts.collect::<Vec<_>>());
    let packed = written.map_err(Error::from).and_then(|()| json.into_inner()?.finish());
    packed.expect("plain data can be written to memory").into_inner()
}

fn chart<'a>(run: &'a Run, standing: &Standing<'_>, share: usize) -> Chart<'a> {
    let [start, end] = run.observed;
    let fit = Fit::new(&run.series, end - start, share);
    let lanes = run.lanes.iter().map(|lane| {
        let own = run.series.iter().filter(|it| lane.node.as_ref() == Some(&it.node));
        Filled { events: lane, series: own.map(|it| fit.columns(it)).collect() }
    });
    let predicted = standing.findings.map_or(&[][..], |it| &it.predicted);
    let alike = predicted.chunk_by(|a, b| (a.from, a.to) == (b.from, b.to));
    let predicted = alike.map(|it| band(it, end)).collect();
    let note = match standing.findings {
        Some(_) => standing.note.map(|it| format!("{it}.")),
        None => Some(format!(
            "This run does not count: {}.",
            standing.note.unwrap_or("it is a warm-up")
        )),
    };
    let notes = note.into_iter().chain(fit.note(&run.series)).collect();
    Chart {
        number: run.number,
        start,
        end,
        focus: focus(run),
        notes,
        lanes: lanes.collect(),
        predicted,
    }
}

/// One band for all that is expected at the same time.
fn band(alike: &[Predicted], run_end: Span) -> Entry {
    let Predicted { ref what, from, to } = alike[0];
    let more =
        if alike.len() > 1 { format!(" · {} more", alike.len() - 1) } else { String::new() };
    let all: Vec<_> = alike.iter().map(|it| it.what.as_str()).collect();
    let text = format!("By the prediction, this is the time for {}.", all.join("; "));
    let label = format!("expected: {what}{more}");
    Entry { kind: Kind::Predicted, label, text, from, to: to.unwrap_or(run_end).max(from) }
}

/// From the trigger until the last failure began and the last gap or fault ended. With none of
/// those, until the last event.
fn focus(run: &Run) -> [Span; 2] {
    let bands = run.lanes.iter().flat_map(|it| &it.bands);
    let bands = bands.filter(|it| matches!(it.kind, Kind::Gap | Kind::Margin | Kind::Fault));
    let failures = run.series.iter().filter(|it| it.row != Row::Served);
    let last_failures = failures.filter_map(|it| Some(it.sent.last()?.from));
    let marks = run.lanes.iter().flat_map(|it| &it.marks).filter(|it| it.kind == Kind::Event);
    let end = bands.map(|it| it.to).chain(last_failures).max().or(marks.map(|it| it.to).max());
    end.filter(|it| it.0 > 0).map_or(run.observed, |end| [Span(0), end])
}
