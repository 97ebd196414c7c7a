//! From a cell's file to a cell, or to a complaint with the line and the likely remedy.

use std::{fs::File, path::Path};

use serde_saphyr::Error::{SerdeUnknownField, SerdeUnknownVariant};

use super::{Cell, CellError, file_name};
use crate::yaml::{Limits, Mistake};

pub(crate) const LIMITS: Limits = Limits { bytes: 64 << 10, values: 10_000 };

impl Cell {
    /// Reads and validates a file, and the manifests that it names.
    pub fn read(path: &Path) -> Result<Self, CellError> {
        let text = LIMITS.text(File::open(path)?)?;
        let stem = file_name(&path.file_stem().unwrap_or_default().to_string_lossy());
        let cell = Self::parse(&text, stem.trim_start_matches(|it: char| !it.is_alphanumeric()))?;
        // Only a second reading tells a key that is left out from one that repeats its default.
        let given = LIMITS.parse(&text).map_err(|error| mistake(&error, &text))?;
        let folder = path.parent().unwrap_or(path);
        Self { given, ..cell }.with_manifests(folder).map_err(|error| placed(error, &text))
    }

    /// Parses and validates YAML.
    pub fn parse(yaml: &str, default_name: &str) -> Result<Self, CellError> {
        Self::validated(yaml, default_name).map_err(|error| placed(error, yaml))
    }

    /// The same for a text that the lab put together, whose lines mean nothing to the user.
    pub(crate) fn parse_unplaced(yaml: &str, default_name: &str) -> Result<Self, CellError> {
        Self::validated(yaml, default_name).map_err(|error| match error {
            CellError::Mistake(mistake) => Mistake { line: None, ..mistake }.into(),
            other => other,
        })
    }

    fn validated(yaml: &str, default_name: &str) -> Result<Self, CellError> {
        let mut cell: Self = LIMITS.parse(yaml).map_err(|error| mistake(&error, yaml))?;
        if cell.name.is_empty() {
            cell.name = default_name.into();
        }
        cell.validate()?;
        Ok(cell)
    }
}

fn mistake(error: &serde_saphyr::Error, yaml: &str) -> Mistake {
    let mut mistake = LIMITS.mistake(error, yaml);
    let (SerdeUnknownField { field: word, expected, .. }
    | SerdeUnknownVariant { variant: word, expected, .. }) = error.original_error()
    else {
        return mistake;
    };
    // Inside a map with a `kind`, the parser knows only where that map begins.
    mistake.line = mistake.line.map(|from| line_of(word, yaml, from).unwrap_or(from));
    if word == "apiVersion" {
        mistake.problem = "this is a Kubernetes manifest, not a cell; use `--manifests`".into();
    } else if let Some(meant) = nearest(word, expected) {
        mistake.problem += &format!("\ndid you mean `{meant}`?");
    }
    mistake
}

/// The checks of values know their key, but not its line.
fn placed(error: CellError, yaml: &str) -> CellError {
    let CellError::Invalid { key, .. } = &error else { return error };
    match key.split('.').try_fold(1, |from, key| line_of(key, yaml, from)) {
        line @ Some(_) => Mistake { line, problem: error.to_string() }.into(),
        None => error,
    }
}

/// The first line, from that one on, that has the key.
fn line_of(key: &str, yaml: &str, from: usize) -> Option<usize> {
    let has_key = |line: &str| {
        let code = line.split('#').next().unwrap_or_default();
        let mut words = code.split([' ', '\t', '\u{feff}', '{', ',']);
        words.any(|word| word.strip_suffix(':').is_some_and(|it| it.trim_matches('"') == key))
    };
    let mut lines = (1..).zip(yaml.lines());
    lines.find(|&(number, line)| number >= from && has_key(line)).map(|it| it.0)
}

/// The known word that a mistyped one was most likely meant to be.
pub(crate) fn nearest<T: AsRef<str>>(word: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let likeness = |it: &T| strsim::jaro(&word.to_lowercase(), &it.as_ref().to_lowercase());
    known
        .into_iter()
        .filter(|it| likeness(it) > 0.7)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
