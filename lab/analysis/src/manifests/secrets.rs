//! Keeping what is secret out of records, reports and messages.

use std::cmp::Reverse;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{
    App,
    object::{Object, to_text},
};
use crate::Cell;

const HIDDEN: &str = "(hidden)";
/// Hiding shorter values would garble every text, and tell what they are by doing so.
const MIN_LENGTH: usize = 4;

/// Each value as it is, line by line, in base64 and escaped, the longest first.
pub(super) fn of(objects: &[Object], cell: &Cell) -> Vec<String> {
    let mut values: Vec<_> = private_texts(&mut cell.clone()).map(|it| it.clone()).collect();
    // A server may log a token without its scheme, or a single field of the query or body.
    let tokens = cell.clients.headers.values().filter_map(|value| value.rsplit_once(' '));
    let query = split_query(cell).map_or("", |(_, query)| query);
    let parameters = [query, &cell.clients.body].into_iter().flat_map(|form| form.split('&'));
    let parameters = parameters.filter_map(|parameter| parameter.split_once('='));
    collect_json_strings(
        &serde_json::from_str(&cell.clients.body).unwrap_or_default(),
        &mut values,
    );
    values.extend(tokens.chain(parameters).map(|(_, value)| value).chain([query]).map(Into::into));
    for secret in objects.iter().filter(|it| it.kind() == "Secret") {
        for key in ["data", "stringData"] {
            for (_, value) in secret.value[key].as_object().into_iter().flatten() {
                let text = to_text(value);
                let decoded = STANDARD.decode(text.replace(['\n', '\r'], ""));
                let decoded = decoded.ok().filter(|_| key == "data");
                values.extend(decoded.map(|it| String::from_utf8_lossy(&it).into_owned()));
                values.push(text);
            }
        }
    }
    let values = values.iter().filter(|it| it.len() >= MIN_LENGTH);
    let mut forms: Vec<_> = values
        .flat_map(|it| {
            it.lines()
                .map(|line| line.trim().into())
                .chain([STANDARD.encode(it), it.escape_debug().to_string()])
        })
        .filter(|it: &String| it.len() >= MIN_LENGTH)
        .collect();
    forms.sort_by_key(|it| Reverse(it.len()));
    forms
}

fn collect_json_strings(json: &Value, strings: &mut Vec<String>) {
    match json {
        Value::String(text) => strings.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_json_strings(item, strings)),
        Value::Object(fields) => {
            fields.values().for_each(|field| collect_json_strings(field, strings))
        }
        _ => {}
    }
}

fn private_texts(cell: &mut Cell) -> impl Iterator<Item = &mut String> {
    let headers = cell.clients.headers.iter_mut().filter(|it| !it.0.eq_ignore_ascii_case("host"));
    let body = Some(&mut cell.clients.body).filter(|it| !it.is_empty());
    cell.server.env.values_mut().chain(headers.map(|(_, value)| value)).chain(body)
}

fn split_query(cell: &Cell) -> Option<(&str, &str)> {
    cell.clients.path.as_ref()?.split_once('?')
}

fn hide_all(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.into(), |text: String, secret| text.replace(secret, HIDDEN))
}

impl App {
    /// A text from the cluster, without the values of Secrets, variables and headers.
    pub fn redact(&self, text: &str) -> String {
        hide_all(text, &self.secrets)
    }
}

impl Cell {
    /// Like [`App::redact`], and also without the values that `--set` gave later.
    pub fn redact(&self, text: &str) -> String {
        let text = self.app.as_ref().map_or_else(|| text.into(), |app| app.redact(text));
        hide_all(&text, &of(&[], self))
    }

    /// As a record has it: without the values of variables and headers, the query and the body.
    pub fn redacted(&self) -> Self {
        let mut cell = Self { app: None, ..self.clone() };
        private_texts(&mut cell).for_each(|text| *text = HIDDEN.into());
        if let Some((path, _)) = split_query(self) {
            cell.clients.path = Some(format!("{path}?{HIDDEN}"));
        }
        cell
    }
}
