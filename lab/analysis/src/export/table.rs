//! CSV in which each row stands alone: it has its cell, settings, seed, environment and run.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
    mem,
    path::Path,
};

use csv::{ByteRecord, Writer};
use lab_model::event::Outcome;

use super::Exporter;
use crate::{
    FileError, Timeline,
    censoring::{ExpectedSteps, RunSteps},
    explain::{self, Fate, RequestId},
    judge::{JudgedRun, Observer, StepTime, Verdict},
    record::Head,
};

const OF_THE_RUN: &str = "cell settings kubernetes kernel seed environment run status void_reason";

#[derive(Clone, Copy)]
pub(super) enum Table {
    Requests,
    Propagation,
}

impl Table {
    fn columns(self) -> impl Iterator<Item = &'static str> {
        OF_THE_RUN.split(' ').chain(
            match self {
                Self::Requests => {
                    "request node backend step earliest_ns latest_ns censored outcome masked cause \
                     connect_cause"
                }
                Self::Propagation => "way replica pod node step earliest_ns latest_ns censored",
            }
            .split(' '),
        )
    }
}

pub(super) struct Csv<'w> {
    table: Table,
    rows: Rows<'w>,
    /// With its cell's settings. A record of the reference lab has none.
    head: Option<(Head, String)>,
    /// Which steps a run lacks is known only at the end of its record.
    pending_runs: Vec<PendingRun>,
    written: io::Result<()>,
}

struct PendingRun {
    shared_fields: ByteRecord,
    is_counted: bool,
    steps: RunSteps,
}

/// Writes rows that all begin with the same fields.
struct Rows<'w> {
    writer: Writer<&'w mut dyn Write>,
    columns: usize,
    fields: ByteRecord,
    /// How many fields they share.
    shared: usize,
    written: usize,
    scratch: String,
}

impl Rows<'_> {
    /// An empty field for `None`. A spreadsheet would run text that begins like a formula, and
    /// shows it if an apostrophe comes first.
    fn text(&mut self, text: Option<impl Display>) -> &mut Self {
        self.format(text);
        if self.scratch.trim_start().starts_with(['=', '+', '-', '@']) {
            self.scratch.insert(0, '\'');
        }
        self.push()
    }

    fn number(&mut self, number: Option<impl Into<i128>>) -> &mut Self {
        self.format(number.map(Into::into));
        self.push()
    }

    fn format(&mut self, value: Option<impl Display>) {
        self.scratch.clear();
        value.inspect(|it| write!(self.scratch, "{it}").expect("a string takes any text"));
    }

    fn push(&mut self) -> &mut Self {
        self.fields.push_field(self.scratch.as_bytes());
        self
    }

    /// Leaves the other fields empty, and begins the next row.
    fn end(&mut self) -> io::Result<()> {
        self.fields.extend((self.fields.len()..self.columns).map(|_| ""));
        self.writer.write_byte_record(&self.fields).map_err(into_io)?;
        self.fields.truncate(self.shared);
        self.written += 1;
        Ok(())
    }

    /// Writes one run's rows, which all begin with the current fields. No run goes unmentioned.
    fn write_group(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        (self.shared, self.written) = (self.fields.len(), 0);
        write(self)?;
        if self.written == 0 { self.end() } else { Ok(()) }
    }
}

impl<'w> Csv<'w> {
    pub(super) fn new(table: Table, output: &'w mut dyn Write) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(128 << 10).from_writer(output);
        writer.write_record(table.columns()).map_err(into_io)?;
        let (fields, scratch, columns) =
            (ByteRecord::new(), String::new(), table.columns().count());
        let rows = Rows { writer, columns, fields, shared: 0, written: 0, scratch };
        Ok(Self { table, rows, head: None, pending_runs: Vec::new(), written: Ok(()) })
    }

    fn write_run(&mut self, run: &JudgedRun<'_>) -> io::Result<()> {
        let void = run.result.err().map(|void| &void.reason);
        let status = match void {
            _ if run.warm_up => "warm_up",
            Some(_) => "void",
            None => "counted",
        };
        let (row, (head, settings)) =
            (&mut self.rows, self.head.as_ref().map(|(a, b)| (a, b)).unzip());
        row.fields.clear();
        row.text(Some(run.cell)).text(settings);
        row.text(head.and_then(|it| it.pins.get("kubernetes")));
        row.text(head.and_then(|it| it.environment.get("kernel"))).number(head.map(|it| it.seed));
        row.number(Some(run.environment)).number(Some(run.number as u64));
        row.text(Some(status)).text(void);
        match self.table {
            Table::Requests => row.write_group(|row| {
                run.timeline.map_or(Ok(()), |timeline| requests(run.number, timeline, row))
            }),
            Table::Propagation => {
                self.pending_runs.push(PendingRun {
                    shared_fields: row.fields.clone(),
                    is_counted: !run.warm_up && void.is_none(),
                    steps: run.timeline.map(RunSteps::from_timeline).unwrap_or_default(),
                });
                Ok(())
            }
        }
    }

    fn write_pending_runs(&mut self) -> io::Result<()> {
        let runs = mem::take(&mut self.pending_runs);
        let counted = runs.iter().filter(|run| run.is_counted);
        let expected = ExpectedSteps::new(counted.map(|run| &run.steps));
        runs.into_iter().try_for_each(|run| {
            self.rows.fields = run.shared_fields;
            self.rows.write_group(|row| propagation(&run.steps.into_completed(&expected), row))
        })
    }
}

fn requests(run: usize, timeline: &Timeline<'_>, row: &mut Rows<'_>) -> io::Result<()> {
    let trigger = timeline.trigger();
    timeline.calls.iter().try_for_each(|call| {
        let (fate, outcome) = (explain::fate(timeline, call), call.request.outcome);
        let backend = timeline.find_backend(call).map(|it| it.0);
        let connect = fate.cause().map(|it| it.root().kind()).filter(|it| Some(*it) != fate.kind());
        row.text(Some(RequestId::of(run, call))).text(Some(&call.client.node));
        row.text(backend.or(call.request.answered_by.as_ref())).text(Some("request"));
        row.number(Some((call.stamp.estimate().earliest - trigger).0));
        row.number(Some((call.stamp.estimate().latest - trigger).0));
        row.text(Some(outcome == Outcome::Timeout)).text(Some(outcome));
        row.text(Some(matches!(fate, Fate::Masked(..)))).text(fate.kind()).text(connect).end()
    })
}

fn propagation(times: &[StepTime], row: &mut Rows<'_>) -> io::Result<()> {
    times.iter().try_for_each(|it| {
        row.text(Some(it.way)).number(Some(it.nth as u64)).text(Some(&it.pod));
        row.text(it.node.as_ref()).text(Some(it.step));
        row.number(Some(it.earliest_ns.0)).number(it.latest_ns.map(|it| it.0));
        row.text(Some(it.latest_ns.is_none())).end()
    })
}

impl Observer for Csv<'_> {
    fn begin(&mut self, head: Option<&Head>, _: &str) {
        self.head = head.map(|it| (it.clone(), it.cell.notable_settings().join(", ")));
    }

    fn run(&mut self, run: &JudgedRun<'_>) {
        if self.written.is_ok() {
            self.written = self.write_run(run);
        }
    }
}

impl Exporter for Csv<'_> {
    fn end_record(&mut self, _: &Path, _: Result<&Verdict, &FileError>) -> io::Result<()> {
        mem::replace(&mut self.written, Ok(()))?;
        self.write_pending_runs()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.rows.writer.flush()
    }
}

/// The library's own conversion hides a broken pipe.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
