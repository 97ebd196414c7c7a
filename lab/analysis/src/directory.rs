//! Finding the records in a directory.

use std::{
    fmt,
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use crate::{file::read_first_line, record::EXTENSION};

const DECOMPRESSED_EXTENSION: &str = "jsonl";

/// The records that are directly in one directory, sorted by file name.
#[derive(Debug, Default)]
pub struct RecordListing {
    /// The records to read.
    pub records: Vec<PathBuf>,
    /// Files that have a record's extension and must not be read.
    pub skipped: Vec<SkippedFile>,
}

/// A file that a [`RecordListing`] excludes. It displays as its path and the reason.
#[derive(Debug)]
pub struct SkippedFile {
    path: PathBuf,
    reason: String,
}

impl fmt::Display for SkippedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: skipped, because {}", self.path.display(), self.reason)
    }
}

impl RecordListing {
    /// Lists `NAME.jsonl.zst` and `NAME.jsonl` in `directory`.
    pub fn read(directory: &Path) -> io::Result<Self> {
        let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| get_record_name(path).is_some() && !path.is_dir());
        paths.sort();
        let mut listing = Self::default();
        for path in &paths {
            match find_skip_reason(path, &paths) {
                Some(reason) => listing.skipped.push(SkippedFile { path: path.clone(), reason }),
                None => listing.records.push(path.clone()),
            }
        }
        Ok(listing)
    }
}

/// The file name without its extension, or `None` if the extension is not a record's.
pub(crate) fn get_record_name(path: &Path) -> Option<String> {
    let file_name = path.file_name()?.to_string_lossy();
    let strip = |extension| Some(file_name.strip_suffix(extension)?.strip_suffix('.')?.to_owned());
    strip(EXTENSION).or_else(|| strip(DECOMPRESSED_EXTENSION))
}

fn find_skip_reason(path: &Path, siblings: &[PathBuf]) -> Option<String> {
    let name = get_record_name(path)?;
    // `lab run` renames an earlier record to `NAME~N` when it writes `NAME` again.
    if let Some((current_name, number)) = name.rsplit_once('~')
        && number.parse::<u32>().is_ok()
        && siblings.iter().any(|other| get_record_name(other).as_deref() == Some(current_name))
    {
        return Some(format!("it is an earlier record of `{current_name}`"));
    }
    if path.extension()? != DECOMPRESSED_EXTENSION {
        return None;
    }
    // A file that cannot be read stays in the listing, so that its reader reports the error.
    let compressed = path.with_extension(EXTENSION);
    if is_other_json(path).unwrap_or(false) {
        Some("it is JSON Lines, but not a record".into())
    } else if is_decompressed_copy(path, &compressed).unwrap_or(false) {
        Some(format!("it is a decompressed copy of {}", compressed.display()))
    } else {
        None
    }
}

/// Such as saved `--json` output. A damaged record has no whole first line, or a record's key in it.
fn is_other_json(path: &Path) -> io::Result<bool> {
    const RECORD_KEYS: [&str; 4] = ["format", "begin", "event", "end"];
    let first_line = read_first_line(&mut BufReader::new(File::open(path)?))?;
    let value = serde_json::from_slice::<serde_json::Value>(&first_line);
    Ok(value.is_ok_and(|value| RECORD_KEYS.iter().all(|key| value.get(key).is_none())))
}

fn is_decompressed_copy(path: &Path, compressed: &Path) -> io::Result<bool> {
    let original = BufReader::new(zstd::Decoder::new(File::open(compressed)?)?);
    let copy = BufReader::new(File::open(path)?);
    // A record that was cut short ends in a decoding error, where `zstdcat` also stops.
    Ok(copy.bytes().map_while(Result::ok).eq(original.bytes().map_while(Result::ok)))
}
