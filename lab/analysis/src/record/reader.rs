//! Reading a record, one run at a time.

use std::{
    io::{self, BufRead, BufReader, Read},
    thread,
};

use lab_model::event::Event;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{End, FORMAT, Head, Line, Run, decoder::Decoder, prefetch::Prefetched, quick::Quick};
use crate::{
    CellError,
    inflation::{Bounded, Packed},
};

const MAX_LINE_BYTES: u64 = 16 << 20;
const BUFFER_BYTES: usize = 128 << 10;
const CUT_SHORT: &str =
    "the record is cut short in this run: the lab was killed, its disk was full, or it still runs";
/// More than a cell can make, with its warm-ups and its void runs.
const MAX_RUNS: usize = 20_000;

/// Why a record cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file cannot be opened.
    #[error(transparent)]
    Open(io::Error),
    /// The file is unreadable, is neither zstd nor JSON Lines, or fails its checksum.
    #[error("not a record, or a damaged one: {0}")]
    Bytes(#[from] io::Error),
    /// The file ends before its head does.
    #[error("not a record: it has no head")]
    Empty,
    /// It is in a format that this version does not know.
    #[error("its format is `{0}`, and this command reads `{1}`")]
    Format(String, &'static str),
    /// Its cell has no valid name, number of runs or prediction.
    #[error("its cell is invalid: {0}")]
    Cell(#[from] CellError),
    /// A line is not what it must be.
    #[error("line {line}: {problem}")]
    Line {
        /// Its number, from 1, as `zstdcat` prints them.
        line: u64,
        /// What is wrong.
        problem: String,
    },
}

/// A record's head, and an iterator over its runs.
pub struct Reader<R: Read> {
    /// The first line.
    pub head: Head,
    runs: Runs<Unpacked<R>>,
}

impl<R: Read> Reader<R> {
    /// Reads the head.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let lines = Lines::at_head(input, FORMAT)?;
        let head: Head = lines.parse()?;
        head.cell.validate_recorded()?;
        Ok(Self { head, runs: Runs { lines, count: 0 } })
    }

    /// Gives `each` the runs in order, and holds one at a time. Another thread decompresses.
    pub fn for_each_run(self, mut each: impl FnMut(&Run)) -> Result<(), ReadError>
    where
        R: Send,
    {
        let Runs { lines: Lines { text, line, number, cut_short }, count } = self.runs;
        thread::scope(|scope| {
            let text = BufReader::with_capacity(BUFFER_BYTES, Prefetched::new(scope, text));
            let mut runs = Runs { lines: Lines { text, line, number, cut_short }, count };
            // A large run's memory costs more to get from the kernel than to fill, so it is reused.
            let mut room = Vec::new();
            while let Some(run) = runs.next(room)? {
                each(&run);
                room = run.events;
                room.clear();
            }
            Ok(())
        })
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Run, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.runs.next(Vec::new()).transpose()
    }
}

/// The lines after the head.
struct Runs<R> {
    lines: Lines<R>,
    count: usize,
}

impl<R: Read> Runs<R> {
    /// `events` is empty.
    fn next(&mut self, mut events: Vec<Event>) -> Result<Option<Run>, ReadError> {
        if self.lines.number == ENDED {
            return Ok(None);
        }
        if self.count > MAX_RUNS {
            return Err(self.lines.error(format!("past the limit of {MAX_RUNS} runs")));
        }
        self.count += 1;
        let (mut begin, mut quick) = (None, Quick::default());
        loop {
            if begin.is_some() {
                self.lines.take_common(&mut quick, &mut events);
            }
            let Some(line) = self.lines.next()? else { break };
            match (line, &begin) {
                (Line::Begin(first), None) => begin = Some(*first),
                (Line::Event(event), Some(_)) => events.push(event),
                (Line::End(end), _) => return Ok(Some(Run { begin, events, end })),
                (Line::Begin(_), Some(_)) => {
                    return Err(self.lines.error("a run begins inside another"));
                }
                (Line::Event(_), None) => return Err(self.lines.error("an event outside any run")),
            }
        }
        let unfinished = std::mem::take(&mut self.lines.cut_short) || begin.is_some();
        let end = End::Aborted(CUT_SHORT.into());
        Ok(unfinished.then_some(Run { begin, events, end }))
    }
}

/// What the heads of all formats and versions have in common.
#[derive(Deserialize)]
struct Versioned {
    format: String,
}

/// Whether `line` is the head of one of this lab's records, in any format or version.
pub(crate) fn is_head_line(line: &[u8]) -> bool {
    serde_json::from_slice(line).is_ok_and(|Versioned { format }| format.starts_with("lab."))
}

/// The line number once there are no more.
const ENDED: u64 = u64::MAX;

/// The text of a record.
pub(super) type Unpacked<R> = Bounded<Decoder<Packed<R>>>;

pub(super) struct Lines<R> {
    text: BufReader<R>,
    line: Vec<u8>,
    number: u64,
    pub(super) cut_short: bool,
}

impl<R: Read> Lines<Unpacked<R>> {
    /// Reads the first line, which must name this format.
    pub(super) fn at_head(input: R, wanted: &'static str) -> Result<Self, ReadError> {
        let text = BufReader::with_capacity(BUFFER_BYTES, Bounded::new(input, Decoder::new)?);
        let mut lines = Self { text, line: Vec::new(), number: 0, cut_short: false };
        let Versioned { format } = lines.next()?.ok_or(ReadError::Empty)?;
        if format == wanted { Ok(lines) } else { Err(ReadError::Format(format, wanted)) }
    }
}

impl<R: Read> Lines<R> {
    /// Takes the lines that are already decompressed, up to the first that `quick` does not know.
    fn take_common(&mut self, quick: &mut Quick, events: &mut Vec<Event>) {
        while let Some((event, length)) = quick.event(self.text.buffer()) {
            events.push(event);
            self.text.consume(length);
            self.number += 1;
        }
    }

    pub(super) fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ReadError> {
        loop {
            self.line.clear();
            self.number += 1;
            match (&mut self.text).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line) {
                Ok(0) => {}
                Ok(length) if length as u64 == MAX_LINE_BYTES => {
                    return Err(self.error(format!("longer than {} MiB", MAX_LINE_BYTES >> 20)));
                }
                Ok(_) if self.line.trim_ascii().is_empty() => continue,
                Ok(_) if self.is_line_truncated() => self.cut_short = true,
                Ok(_) => return self.parse().map(Some),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.cut_short = true,
                Err(error) => return Err(error.into()),
            }
            self.number = ENDED;
            return Ok(None);
        }
    }

    /// A decompressed record has no frames, so its truncation shows only in its last line.
    fn is_line_truncated(&self) -> bool {
        !self.line.ends_with(b"\n")
            && serde_json::from_slice::<IgnoredAny>(&self.line).is_err_and(|error| error.is_eof())
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        serde_json::from_slice(&self.line).map_err(|error| self.error(error))
    }

    fn error(&self, problem: impl ToString) -> ReadError {
        ReadError::Line { line: self.number, problem: problem.to_string() }
    }
}
