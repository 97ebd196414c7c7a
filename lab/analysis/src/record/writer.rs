//! Writing a record.

use std::io::{self, BufWriter, Seek, Write};

use serde::Serialize;
use zstd::Encoder;

use super::{Head, Line, Run};

/// Past this level, zstd costs much and gains little on these lines.
const LEVEL: i32 = 6;

/// What every zstd frame begins with.
const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Appends whole frames, so that a record cut short at any byte keeps every run before the cut.
pub struct Writer<W> {
    output: W,
}

impl<W: Write> Writer<W> {
    /// Begins a record.
    pub fn new(output: W, head: &Head) -> io::Result<Self> {
        Self::with_head(output, head)
    }

    pub(super) fn with_head(output: W, head: &impl Serialize) -> io::Result<Self> {
        let mut writer = Self { output };
        writer.frame(LEVEL, |text| write_line(text, head))?;
        Ok(writer)
    }

    /// Appends a run.
    pub fn append(&mut self, run: &Run) -> io::Result<()> {
        self.frame(LEVEL, |text| {
            let begin = run.begin.clone().map(Box::new).map(Line::Begin);
            begin.iter().try_for_each(|line| write_line(text, line))?;
            run.events.iter().try_for_each(|event| event.write_line(text))?;
            write_line(text, &Line::End(run.end.clone()))
        })
    }

    pub(super) fn frame(
        &mut self,
        level: i32,
        fill: impl FnOnce(&mut BufWriter<Encoder<'_, &mut W>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut encoder = Encoder::new(&mut self.output, level)?;
        encoder.include_checksum(true)?;
        let mut text = BufWriter::new(encoder);
        fill(&mut text)?;
        text.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.flush()
    }
}

impl<W: Write + Seek> Writer<W> {
    /// Writes the first bytes of the next run's frame ahead. If that run is never appended, as
    /// when the lab is killed, the record reads as cut short in it.
    pub fn announce(&mut self) -> io::Result<()> {
        self.output.write_all(&MAGIC)?;
        self.output.seek_relative(-(MAGIC.len() as i64))
    }
}

pub(super) fn write_line(text: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *text, line)?;
    text.write_all(b"\n")
}
