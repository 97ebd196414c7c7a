//! Seeded damage to real inputs, for the fuzz tests.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another campaign.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

/// What parsers count, split and slice by.
const PIECES: &[&[u8]] = &[
    b"\0",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\n",
    b"\r\n",
    b"\t",
    b" ",
    b":",
    b",",
    b"\"",
    b"[",
    b"]",
    b"{",
    b"}",
    b"-",
    b"0",
    b"18446744073709551615",
    b"99999999999999999999999",
    "é\u{a0}😀".as_bytes(),
];

/// The same cases each time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// One of the samples, with a few stretches overwritten, added, repeated or cut.
pub fn bytes(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![select(PIECES).prop_map(Vec::from), vec(any::<u8>(), 1..4)];
    let edits = vec((0..8, any::<Index>(), 1..64_usize, piece), 1..5);
    (select(samples), edits).prop_map(|(mut bytes, edits)| {
        for (how, at, length, piece) in edits {
            let at = at.index(bytes.len() + 1);
            let end = (at + length).min(bytes.len());
            match how {
                0 => bytes.truncate(at),
                1 => drop(bytes.drain(at..end)),
                2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
                3 => drop(bytes.splice(at..at, piece)),
                // Most often, since it leaves the lengths of a binary format right.
                _ => bytes[at..].iter_mut().zip(piece).for_each(|(byte, new)| *byte = new),
            }
        }
        bytes
    })
}

/// The same for text.
pub fn text<S: AsRef<str>>(samples: &[S]) -> impl Strategy<Value = String> + use<S> {
    let samples = samples.iter().map(|it| it.as_ref().into()).collect();
    bytes(samples).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A change to one value in a tree. Most keep its type, and so get past the parser.
#[derive(Clone, Debug)]
pub struct Change {
    place: Index,
    other: Index,
    how: u8,
}

/// Any such change.
pub fn change() -> impl Strategy<Value = Change> {
    any::<(Index, Index, u8)>().prop_map(|(place, other, how)| Change { place, other, how })
}

impl Change {
    /// Makes the change.
    pub fn apply(&self, tree: &mut Value) {
        let all = pointers(tree, String::new());
        let place = self.place.get(&all);
        let kind = |pointer: &str| tree.pointer(pointer).map(std::mem::discriminant);
        let alike: Vec<_> = all.iter().filter(|it| kind(it) == kind(place)).collect();
        let other = tree.pointer(self.other.get::<&String>(&alike)).cloned().unwrap_or_default();
        let value = tree.pointer_mut(place).expect("it was just listed");
        let choices = match &*value {
            Value::Number(number) => {
                let near = number.as_i64().unwrap_or(0);
                let near = [near.saturating_add(1), near.saturating_sub(1_000_000_000), near / 2];
                let ends = json!([0, 1, -1, u8::MAX, u16::MAX, u32::MAX, i64::MAX, i64::MIN]);
                items(ends).chain(near.map(Value::from)).chain([u64::MAX.into()]).collect()
            }
            Value::String(_) => items(json!(["", "é-😀", "0s", "24h", "0.0.0.0:0"])).collect(),
            Value::Array(list) => vec![json!([]), [&list[..], list].concat().into()],
            Value::Bool(truth) => vec![(!truth).into()],
            Value::Null | Value::Object(_) => vec![json!({}), json!([])],
        };
        let choices = [choices, vec![Value::Null, other]].concat();
        *value = choices[usize::from(self.how) % choices.len()].clone();
    }
}

fn items(mut list: Value) -> impl Iterator<Item = Value> {
    list.as_array_mut().map(std::mem::take).into_iter().flatten()
}

fn pointers(value: &Value, own: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => (0..).map(|it: u32| it.to_string()).zip(items).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, it)| pointers(it, format!("{own}/{key}")));
    below.chain([own.clone()]).collect()
}
