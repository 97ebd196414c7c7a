//! A trace in Chrome's JSON format. Each run is a process, and each of its lanes a thread.

use std::{
    io::{self, Write},
    mem,
    path::Path,
};

use lab_model::{Instant, Span};
use serde::Serialize;
use serde_json::json;

use super::Exporter;
use crate::{
    FileError, Timeline,
    explain::{self, Fate, RequestId},
    judge::{JudgedRun, Observer, Verdict},
    lanes::{Lane, lanes},
};

pub(super) struct Trace<'w> {
    output: io::BufWriter<&'w mut dyn Write>,
    /// The last id given out. Processes, threads and requests share the numbers.
    last_id: u64,
    written: io::Result<()>,
    separator: &'static str,
}

#[derive(Default, Serialize)]
struct Event<'a, Args> {
    name: &'a str,
    /// Its type: `M` for a name, `X` or `i` for something in a lane, `b` and `e` for a request.
    ph: &'static str,
    pid: u64,
    tid: u64,
    /// In microseconds.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    cat: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id2: Option<LocalId>,
    args: Args,
}

/// An id that keeps its slice within its process.
#[derive(Clone, Copy, Serialize)]
struct LocalId {
    local: u64,
}

#[derive(Default, Serialize)]
struct RequestArgs {
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof: Option<String>,
}

fn micros(instant: Instant) -> f64 {
    instant.0 as f64 / 1e3
}

impl<'w> Trace<'w> {
    pub(super) fn new(output: &'w mut dyn Write) -> io::Result<Self> {
        let mut output = io::BufWriter::with_capacity(128 << 10, output);
        output.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { output, last_id: 0, written: Ok(()), separator: "\n" })
    }

    fn write(&mut self, event: Event<'_, impl Serialize>) -> io::Result<()> {
        self.output.write_all(mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.output, &event)?)
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn write_run(&mut self, run: &JudgedRun<'_>) -> io::Result<()> {
        let note = match run.result {
            _ if run.warm_up => " (warm-up)".into(),
            Err(void) => format!(" (void: {})", void.reason),
            Ok(_) => String::new(),
        };
        let (pid, args) =
            (self.new_id(), json!({ "name": format!("{} run {}{note}", run.cell, run.number) }));
        self.write(Event { name: "process_name", ph: "M", pid, args, ..Event::default() })?;
        let Some(timeline) = run.timeline else { return Ok(()) };
        lanes(timeline)
            .iter()
            .try_for_each(|lane| self.write_lane(pid, lane, timeline.trigger()))?;
        self.write_requests(pid, run.number, timeline)
    }

    /// Slices of one thread must not overlap, so a lane gets as many as it needs.
    fn write_lane(&mut self, pid: u64, lane: &Lane, trigger: Instant) -> io::Result<()> {
        let mut entries: Vec<_> = lane.bands.iter().chain(&lane.marks).collect();
        entries.sort_by_key(|it| it.from);
        let mut threads: Vec<(u64, Span)> = Vec::new();
        for entry in entries {
            let is_instant = entry.from == entry.to;
            let free =
                threads.iter().position(|&(_, busy_until)| is_instant || busy_until < entry.from);
            if free.is_none() {
                let (tid, args) = (self.new_id(), json!({ "name": lane.title }));
                self.write(Event {
                    name: "thread_name",
                    ph: "M",
                    pid,
                    tid,
                    args,
                    ..Event::default()
                })?;
                threads.push((tid, entry.to));
            }
            let thread = free.unwrap_or(threads.len() - 1);
            threads[thread].1 = threads[thread].1.max(entry.to);
            let [from, to] = [entry.from, entry.to].map(|it| trigger + it);
            self.write(Event {
                name: &entry.label,
                ph: if is_instant { "i" } else { "X" },
                pid,
                tid: threads[thread].0,
                ts: micros(from),
                dur: (!is_instant).then(|| (to - from).0 as f64 / 1e3),
                cat: "event",
                id2: None,
                args: json!({ "what": entry.text, "from_trigger_ns": entry.from }),
            })?;
        }
        Ok(())
    }

    /// Perfetto puts those of one name on one track: here, of one node and cause.
    fn write_requests(&mut self, pid: u64, run: usize, timeline: &Timeline<'_>) -> io::Result<()> {
        timeline.calls.iter().try_for_each(|call| {
            let (fate, node) = (explain::fate(timeline, call), &call.client.node);
            let name = &match (&fate, fate.kind()) {
                (_, None) => format!("{node}: ok"),
                (Fate::Masked(..), Some(kind)) => format!("{node}: masked, first {}", kind.title()),
                (_, Some(kind)) => format!("{node}: {}, {}", call.request.outcome, kind.title()),
            };
            let request = Some(RequestId::of(run, call));
            let args =
                RequestArgs { request, proof: fate.kind().map(|_| fate.summary(timeline, call)) };
            let id2 = Some(LocalId { local: self.new_id() });
            let edge = |ph, at, args| Event {
                name,
                ph,
                pid,
                tid: pid,
                ts: micros(at),
                dur: None,
                cat: "request",
                id2,
                args,
            };
            self.write(edge("b", call.stamp.estimate().earliest, args))?;
            self.write(edge("e", call.stamp.estimate().latest, RequestArgs::default()))
        })
    }
}

impl Observer for Trace<'_> {
    fn run(&mut self, run: &JudgedRun<'_>) {
        if self.written.is_ok() {
            self.written = self.write_run(run);
        }
    }
}

impl Exporter for Trace<'_> {
    fn end_record(&mut self, _: &Path, _: Result<&Verdict, &FileError>) -> io::Result<()> {
        mem::replace(&mut self.written, Ok(()))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.output.write_all(b"\n]}\n")?;
        self.output.flush()
    }
}
