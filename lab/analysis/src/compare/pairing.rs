//! Which records of two files or folders are compared with which.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{RecordListing, SkippedFile, directory::get_record_name, record::EXTENSION};

/// Records to compare.
#[derive(Debug, Default)]
pub struct Pairing {
    /// Each of A's with B's of the same name, compressed or not. Two files are a pair whatever their names.
    pub pairs: Vec<[PathBuf; 2]>,
    /// Those of A that B lacks.
    pub only_in_a: Vec<PathBuf>,
    /// Those of B that A lacks.
    pub only_in_b: Vec<PathBuf>,
    /// The files that either directory's listing excludes.
    pub skipped: Vec<SkippedFile>,
}

/// Why nothing can be compared.
#[derive(Debug, thiserror::Error)]
pub enum PairingError {
    /// A file or folder cannot be read.
    #[error("{}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// No record has a partner.
    #[error("no record NAME.{EXTENSION} is in both {} and {}", .0.display(), .1.display())]
    NoPair(PathBuf, PathBuf),
}

impl Pairing {
    /// Each path is a record or a folder of them.
    pub fn new(a: &Path, b: &Path) -> Result<Self, PairingError> {
        let list =
            |path: &Path| list_records(path).map_err(|it| PairingError::Read(path.into(), it));
        let (in_a, in_b) = (list(a)?, list(b)?);
        if !a.is_dir() && !b.is_dir() {
            return Ok(Self { pairs: vec![[a.into(), b.into()]], ..Self::default() });
        }
        let mut pairing = Self {
            pairs: Vec::new(),
            only_in_a: in_a.records,
            only_in_b: in_b.records,
            skipped: in_a.skipped.into_iter().chain(in_b.skipped).collect(),
        };
        pairing.pair_by(|path| path.file_name().map(ToOwned::to_owned));
        pairing.pair_by(get_record_name);
        pairing.pairs.sort();
        // A single file selects one record of the other side's directory.
        pairing.only_in_a.retain(|_| b.is_dir());
        pairing.only_in_b.retain(|_| a.is_dir());
        if pairing.pairs.is_empty() {
            return Err(PairingError::NoPair(a.into(), b.into()));
        }
        Ok(pairing)
    }

    /// Moves the unpaired records with equal keys to `pairs`.
    fn pair_by<K: PartialEq>(&mut self, get_key: impl Fn(&Path) -> Option<K>) {
        self.only_in_a.retain(|a| {
            let key = get_key(a);
            let index = self.only_in_b.iter().position(|b| key.is_some() && get_key(b) == key);
            self.pairs.extend(index.map(|index| [a.clone(), self.only_in_b.remove(index)]));
            index.is_none()
        });
    }
}

fn list_records(path: &Path) -> io::Result<RecordListing> {
    if fs::metadata(path)?.is_dir() {
        RecordListing::read(path)
    } else {
        Ok(RecordListing { records: vec![path.into()], skipped: Vec::new() })
    }
}
