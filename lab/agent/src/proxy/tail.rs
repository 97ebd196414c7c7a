//! Reading a container's log from the node's disk. That loads neither kubelet nor the API
//! server, and an open file outlives its pod.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::error::{Doing, Error, Result};

/// kubelet keeps a link to each log here, named after the container's id.
const LOGS: &str = "/var/log/containers";
/// The runtime cuts a line into pieces of 16 KiB. Those past this length are left out.
const LONGEST_LINE: usize = 64 << 10;

pub(super) struct Tail {
    path: PathBuf,
    file: BufReader<File>,
    /// The part of a line that has come so far.
    line: Vec<u8>,
    /// The pieces so far of a long line, for each stream.
    pieces: HashMap<String, String>,
}

impl Tail {
    pub(super) fn of_container(id: &str) -> Result<Self> {
        let mut logs = fs::read_dir(LOGS).doing(format!("list {LOGS}"))?.flatten();
        let log = logs.find(|it| it.file_name().to_string_lossy().contains(id));
        Self::from_end(&log.ok_or_else(|| Error::NoContainer(id.into()))?.path())
    }

    fn from_end(path: &Path) -> Result<Self> {
        let open = || File::open(path).and_then(|mut it| it.seek(SeekFrom::End(0)).map(|_| it));
        let file = BufReader::new(open().doing(format!("open {}", path.display()))?);
        Ok(Self { path: path.into(), file, line: Vec::new(), pieces: HashMap::new() })
    }

    /// What the container has printed since the last call.
    pub(super) fn lines(&mut self) -> Vec<String> {
        // kubelet rotates a log by renaming it. The old file is complete once the new one is there.
        let inode = |file: &File| file.metadata().map(|it| it.ino()).ok();
        let successor =
            File::open(&self.path).ok().filter(|it| inode(it) != inode(self.file.get_ref()));
        let mut lines = Vec::new();
        self.read_into(&mut lines);
        if let Some(file) = successor {
            self.file = BufReader::new(file);
            self.read_into(&mut lines);
        }
        lines
    }

    fn read_into(&mut self, lines: &mut Vec<String>) {
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            // The runtime puts a time, the stream's name and a flag in front.
            let line = String::from_utf8_lossy(&self.line);
            if let [_, stream, flag, piece] = Vec::from_iter(line.splitn(4, ' '))[..] {
                let mut whole = self.pieces.remove(stream).unwrap_or_default();
                if whole.len() < LONGEST_LINE {
                    whole += piece.trim_end_matches('\n');
                }
                match flag {
                    "P" => _ = self.pieces.insert(stream.into(), whole),
                    _ => lines.push(whole.trim_end().into()),
                }
            }
            self.line.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_line_is_lost_to_a_partial_write_or_a_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("0.log");
        let mut log = File::create(&path).unwrap();
        writeln!(log, "T stdout F from before").unwrap();
        let mut tail = Tail::from_end(&path).unwrap();

        write!(log, "T stdout F one\nT stderr F t").unwrap();
        assert_eq!(tail.lines(), ["one"]);
        writeln!(log, "wo words").unwrap();
        fs::rename(&path, folder.path().join("0.log.1")).unwrap();
        fs::write(&path, "T stdout P in \nT stderr F three\nT stdout F pieces\n").unwrap();
        assert_eq!(tail.lines(), ["two words", "three", "in pieces"]);
    }
}
