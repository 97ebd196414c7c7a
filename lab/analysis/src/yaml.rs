//! Reading YAML that people wrote: within limits, and with complaints in their words.
//!
//! No complaint shows the line itself, since that may hold a secret.

use std::{
    fmt,
    io::{self, Read},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, Options, UserMessageFormatter, budget::BudgetBreach};

const MAX_DEPTH: usize = 64;

/// How much YAML may hold, as it is written and again with its aliases expanded.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) bytes: usize,
    /// Keys, scalars, lists and maps.
    pub(crate) values: usize,
}

/// What is wrong with a text, and where.
#[derive(Debug, thiserror::Error)]
pub struct Mistake {
    pub(crate) line: Option<usize>,
    pub(crate) problem: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        f.write_str(&self.problem)
    }
}

impl Limits {
    /// UTF-8, or the UTF-16 with a byte order mark that Windows PowerShell's `>` writes.
    pub(crate) fn text(self, input: impl Read) -> io::Result<String> {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
        let mut bytes = Vec::new();
        decoded.take(self.bytes as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > self.bytes {
            return Err(io::Error::other(self.too_large()));
        }
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            io::Error::other(format!("line {line}: it is not UTF-8 text; save it as that"))
        })
    }

    pub(crate) fn options(self) -> Options {
        let mut options = serde_saphyr::options! {
            with_snippet: false,
            emit_comments: false,
            coerce_quoted_scalars: true,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                flow_nesting_limit: MAX_DEPTH + 1,
                max_nodes: self.values,
                max_total_scalar_bytes: self.bytes,
                max_documents: self.values,
                max_events: 4 * self.values,
                max_recorded_anchor_events: 2 * self.values,
                // Many aliases of one anchor are harmless while their expansion is bounded.
                enforce_alias_anchor_ratio: false,
            },
        };
        options.alias_limits.max_total_replayed_events = 2 * self.values;
        options
    }

    pub(crate) fn parse<T: DeserializeOwned>(self, text: &str) -> Result<T, Box<Error>> {
        serde_saphyr::from_str_with_options(text, self.options()).map_err(Box::new)
    }

    pub(crate) fn mistake(self, error: &Error, text: &str) -> Mistake {
        let line = error.location().map(|it| it.line() as usize);
        let hint = line.and_then(|line| hint(text, line)).map(|it| format!("; {it}"));
        Mistake { line, problem: self.problem(error.original_error()) + &hint.unwrap_or_default() }
    }

    pub(crate) fn too_large(self) -> String {
        let size = match self.bytes {
            ..0x10_0000 => format!("{} KiB", self.bytes >> 10),
            _ => format!("{} MiB", self.bytes >> 20),
        };
        format!("past the limit of {size} or {} values, aliases included", self.values)
    }

    /// The parser's own words are those of Rust and of its grammar.
    fn problem(self, error: &Error) -> String {
        let too_deep = || format!("nested deeper than the limit of {MAX_DEPTH}");
        let expected = match error {
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. }
            | Error::AliasReplayStackDepthExceeded { .. } => return too_deep(),
            Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => {
                return too_deep();
            }
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
                return self.too_large();
            }
            Error::Eof { .. } => return "it is empty".into(),
            Error::MultipleDocuments { .. } => "one document, with no `---` inside it",
            Error::Unexpected { expected: "mapping start", .. } => {
                "keys with their values, as in `{ key: value }`"
            }
            Error::Unexpected { expected: "sequence start", .. } => "a list, as in `[a, b]`",
            Error::Unexpected { expected: "string scalar", .. } => "one value, not a list or keys",
            Error::InvalidScalar { ty: "u8", .. } => "a whole number from 0 to 255",
            Error::InvalidScalar { ty: "u16", .. } => "a whole number from 0 to 65535",
            Error::InvalidScalar { ty: "u32" | "u64" | "usize", .. } => {
                "a whole number, such as `3`"
            }
            Error::InvalidScalar { ty: "floating point", .. } => "a number, such as `0.5`",
            Error::NullIntoString { .. } => "a value",
            _ => return UserMessageFormatter.format_message(error).into(),
        };
        format!("expected {expected}")
    }
}

/// What copying from a chat, a page or a chart leaves on the line, or on one beside it.
fn hint(text: &str, line: usize) -> Option<String> {
    if text.trim_start().starts_with("```") {
        return Some("remove the ``` fences around it".into());
    }
    let mut near = (1..).zip(text.lines()).skip(line.saturating_sub(2)).take(line.min(2) + 1);
    near.find_map(|(number, text)| {
        let code = text.split('#').next().unwrap_or_default();
        if code.contains("{{") {
            return Some("if it is a template, render it first".into());
        }
        let odd = code.chars().find(|it| is_look_alike(*it))?;
        Some(format!("line {number} has U+{:04X}, which only looks like ASCII", odd as u32))
    })
}

/// Other spaces, invisible marks, typographic quotes and dashes, and full-width forms.
fn is_look_alike(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2000}'..='\u{202f}' | '\u{3000}' | '\u{feff}'..='\u{ff5e}')
}
