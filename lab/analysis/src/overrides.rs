//! Changing a cell's fields from the command line. Several values for one make a matrix.

use std::str::FromStr;

use serde_json::Value;

use crate::{
    Cell, CellError,
    cell::{LIMITS, file_name},
};

const MAX_CELLS: usize = 256;
/// No field lies deeper.
const MAX_KEY_PARTS: usize = 8;
/// The variants of a matrix take turns this often, so that a noisy minute falls on them all.
const ROUNDS: u32 = 3;

/// `KEY=VALUE` or `KEY=VALUE,VALUE…`, where a key is a path such as `cluster.mode`.
#[derive(Clone, Debug)]
pub struct Override {
    key: String,
    values: Vec<Value>,
}

/// Why an override cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OverrideError {
    /// It does not have the form.
    #[error("`{0}` is not KEY=VALUE or KEY=VALUE,VALUE")]
    Form(String),
    /// There are too many combinations.
    #[error("a matrix has at most {MAX_CELLS} cells")]
    TooMany,
    /// The result is no valid cell.
    #[error("with {settings}: {problem}")]
    Invalid {
        /// The keys and values.
        settings: String,
        /// What is wrong.
        problem: String,
    },
}

impl FromStr for Override {
    type Err = OverrideError;

    fn from_str(text: &str) -> Result<Self, OverrideError> {
        let parsed = text.split_once('=').and_then(|(key, values)| {
            let values = values_in(&format!("[{values}]"))?;
            let is_key = key.split('.').count() <= MAX_KEY_PARTS;
            (is_key && !values.is_empty()).then(|| Self { key: key.trim().into(), values })
        });
        parsed.ok_or_else(|| OverrideError::Form(text.into()))
    }
}

/// A word stays as it was typed, where YAML would make `1.1` of `1.10` and `false` of `no`.
fn values_in(list: &str) -> Option<Vec<Value>> {
    let mut values: Vec<Value> = LIMITS.parse(list).ok()?;
    for (value, word) in
        values.iter_mut().zip(LIMITS.parse::<Vec<String>>(list).unwrap_or_default())
    {
        let as_json = value.to_string();
        if as_json != word {
            *value = word.into();
        }
    }
    Some(values)
}

impl Override {
    fn spread(&self) -> Self {
        match &self.values[..] {
            [Value::Array(values)] if !values.is_empty() => {
                Self { key: self.key.clone(), values: values.clone() }
            }
            _ => self.clone(),
        }
    }

    /// One number for one key.
    pub fn single(key: &str, number: u32) -> Self {
        Self { key: key.into(), values: vec![number.into()] }
    }
}

impl Cell {
    /// One cell for each combination of the values, named after those that differ.
    pub fn with_overrides(&self, overrides: &[Override]) -> Result<Vec<Self>, OverrideError> {
        self.matrix(overrides).or_else(|error| {
            // A list in brackets that is no value of its field is a list of values.
            let spread: Vec<_> = overrides.iter().map(Override::spread).collect();
            self.matrix(&spread).map_err(|_| error)
        })
    }

    fn matrix(&self, overrides: &[Override]) -> Result<Vec<Self>, OverrideError> {
        let mut counts = overrides.iter().map(|it| it.values.len());
        let count = counts.try_fold(1_usize, usize::checked_mul).filter(|&it| it <= MAX_CELLS);
        let count = count.ok_or(OverrideError::TooMany)?;
        let mut cells: Vec<_> =
            (0..count).map(|index| self.variant(overrides, index)).collect::<Result<_, _>>()?;
        if count > 1 && overrides.iter().all(|it| it.key != "environments") {
            cells
                .iter_mut()
                .for_each(|it| it.environments = it.environments.max(ROUNDS.min(it.runs)));
        }
        Ok(cells)
    }

    /// `index` has one digit for each override, which chooses its value.
    fn variant(&self, overrides: &[Override], mut index: usize) -> Result<Self, OverrideError> {
        let mut tree = serde_json::to_value(self).expect("a cell is plain data");
        let (mut given, mut settings, mut suffix) = (self.given.clone(), Vec::new(), String::new());
        for Override { key, values } in overrides {
            let value_index = index % values.len();
            let value = &values[value_index];
            index /= values.len();
            let mut text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            if may_hold_credential(key, &text) {
                text = format!("value{}", value_index + 1);
            }
            if values.len() > 1 {
                suffix += &file_name(&format!("-{}-{text}", key.rsplit('.').next().unwrap_or(key)));
            }
            settings.push(format!("{key}={text}"));
            for root in [&mut tree, &mut given] {
                *key.split('.').fold(root, field) = value.clone();
            }
        }
        let named = Self::parse_unplaced(&tree.to_string(), "").and_then(|cell| {
            let mut cell = Self { name: cell.name + &suffix, app: self.app.clone(), given, ..cell };
            cell.apply_default_traffic();
            cell.validate().map(|()| cell)
        });
        let invalid = |error: CellError| OverrideError::Invalid {
            settings: settings.join(" "),
            problem: error.to_string(),
        };
        named.map_err(invalid)
    }
}

/// Such a value must not appear in a cell's name or in an error.
fn may_hold_credential(key: &str, value: &str) -> bool {
    key.starts_with("clients.headers")
        || key == "clients.body"
        || (key == "clients.path" && value.contains('?'))
}

/// Makes what is not there, and leaves it to the cell's parser to refuse what cannot be.
pub(crate) fn field<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = Value::Object(serde_json::Map::new());
    }
    &mut parent[key]
}
