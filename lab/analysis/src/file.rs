//! Judging a file, whichever lab wrote it.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;

use crate::{
    inflation::Bounded,
    judge::{Observer, Verdict, observe_record},
    record::{ReadError, is_head_line},
    reference::{MAX_BYTES, ReferenceError, observe_reference},
};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Far above the size of a head, whose cell has at most 64 KiB.
const MAX_HEAD_BYTES: u64 = 1 << 20;

/// Why a file cannot be judged.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It cannot be opened or read.
    #[error(transparent)]
    Open(#[from] io::Error),
    /// The path is a directory. Callers pass one only if its listing has no record.
    #[error("the directory has no record NAME.jsonl.zst or NAME.jsonl")]
    EmptyDirectory,
    /// It is not a good record of ours, and does not begin as one of the reference lab does.
    #[error(transparent)]
    Own(#[from] ReadError),
    /// It is other JSON, or gzip, and is not a good record of the reference lab.
    #[error(transparent)]
    Reference(#[from] ReferenceError),
}

/// Judges a record of ours or of the reference lab. Its first bytes tell which, never its name.
pub fn judge_file(path: &Path) -> Result<Verdict, FileError> {
    judge_file_with(path, &mut ())
}

/// The same, showing each run to `observer`.
pub fn judge_file_with(path: &Path, observer: &mut dyn Observer) -> Result<Verdict, FileError> {
    let (mut file, name) = (BufReader::new(File::open(path)?), path.display().to_string());
    if path.is_dir() {
        return Err(FileError::EmptyDirectory);
    }
    let file_bytes = file.get_ref().metadata()?.len();
    let first_line = read_first_line(&mut file)?;
    let beginning = if first_line.trim_ascii().is_empty() { file.fill_buf()? } else { &first_line };
    let is_gzip = beginning.starts_with(GZIP_MAGIC);
    let is_reference_json =
        beginning.trim_ascii_start().starts_with(b"{") && !is_head_line(&first_line);
    let file = first_line.chain(file);
    Ok(if is_gzip {
        let json = Bounded::new(file, |packed| Ok(MultiGzDecoder::new(packed)))?;
        observe_reference(json, name, observer)?
    } else if is_reference_json {
        if file_bytes > MAX_BYTES {
            return Err(ReferenceError::TooLarge.into());
        }
        observe_reference(file, name, observer)?
    } else {
        observe_record(file, name, observer)?
    })
}

/// Without a byte order mark, and cut at `MAX_HEAD_BYTES`.
pub(crate) fn read_first_line(file: &mut impl BufRead) -> io::Result<Vec<u8>> {
    if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    let mut line = Vec::new();
    file.take(MAX_HEAD_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}
