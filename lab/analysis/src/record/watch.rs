//! The record of a watch. It has no cell and no runs, and at least a frame for each tick.

use std::{
    io::{self, Read, Write},
    net::IpAddr,
};

use lab_model::{PodName, Span, event::Event, protocol::Kernel};
use serde::{Deserialize, Serialize};

use super::{
    ReadError,
    reader::{Lines, Unpacked},
    writer::write_line,
};

/// The format's name and version.
pub const FORMAT: &str = "lab.watch/1";

/// Unlike a cell's record, this is compressed while the events come, and must keep up.
const LEVEL: i32 = 1;

/// A line after the head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Something was observed.
    Event(Event),
    /// From here on, an address is that of this pod, Service or container.
    Name(IpAddr, String),
    /// The agents have told of all up to this time from the start.
    Tick(Span),
    /// The set of targets changed.
    Change(TargetChange),
    /// The trailer: the watch ran until its time was over or it was interrupted.
    End,
}

/// A change to the set of watched namespaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetChange {
    /// The target's name.
    pub target: PodName,
    /// What happened to the target.
    pub change: ChangeKind,
    /// How many namespaces are watched afterwards.
    pub target_count: usize,
}

/// What happened to a target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It appeared after the start of the watch, and was attached.
    Added,
    /// Its network namespace was deleted.
    Gone,
    /// The pod's labels no longer match.
    Unselected,
    /// The pod matched and ran, but ended before it was attached or used its node's namespace.
    Missed,
    /// The API server or the engine did not answer for so long that a target may have been missed.
    LookupFailed,
}

/// Appends whole frames, so that a record cut short keeps every tick before the cut.
pub struct Writer<W>(super::Writer<W>);

impl<W: Write> Writer<W> {
    /// Begins a record.
    pub fn new(output: W, kernel: &Kernel) -> io::Result<Self> {
        let head = serde_json::json!({ "format": FORMAT, "kernel": kernel, "trailer": true });
        super::Writer::with_head(output, &head).map(Self)
    }

    /// Appends some entries.
    pub fn append(&mut self, entries: &[Entry]) -> io::Result<()> {
        self.0.frame(LEVEL, |text| {
            entries.iter().try_for_each(|entry| match entry {
                Entry::Event(event) => event.write_line(text),
                other => write_line(text, other),
            })
        })
    }
}

/// Reads a record, an entry at a time.
pub struct Reader<R: Read> {
    lines: Lines<Unpacked<R>>,
    /// Whether the record would be complete if it ended here.
    is_complete: bool,
    has_trailer: bool,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    /// Reads the head.
    pub fn new(input: R) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            trailer: bool,
        }

        let lines = Lines::at_head(input, FORMAT)?;
        let Head { trailer } = lines.parse()?;
        Ok(Self { lines, is_complete: !trailer, has_trailer: trailer, has_ended: false })
    }

    /// The next entry, until the record ends. The last is [`Entry::End`] exactly if the record is
    /// complete. A record whose head announces no trailer is complete if its last frame is.
    pub fn entry(&mut self) -> Result<Option<Entry>, ReadError> {
        while !self.has_ended {
            match self.lines.next()? {
                Some(Entry::End) => self.is_complete = true,
                Some(entry) => {
                    self.is_complete = !self.has_trailer;
                    return Ok(Some(entry));
                }
                None => {
                    self.has_ended = true;
                    return Ok((self.is_complete && !self.lines.cut_short).then_some(Entry::End));
                }
            }
        }
        Ok(None)
    }
}
