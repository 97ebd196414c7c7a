//! A cell's settings as a flat list, with the keys that `--set` takes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Cell;

/// These say what a cell is called, expects or repeats, and not what happens in a run.
const NOT_SETTINGS: [&str; 7] =
    ["name", "about", "expect", "runs", "warmUps", "environments", "calibrates"];

impl Cell {
    /// Each setting that bears on what a run measures.
    pub(crate) fn settings(&self) -> BTreeMap<String, String> {
        let mut all = BTreeMap::new();
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return all };
        let measured = fields.into_iter().filter(|(key, _)| !NOT_SETTINGS.contains(&key.as_str()));
        measured.for_each(|(key, value)| flatten(key, value, &mut all));
        all
    }

    /// As `KEY=VALUE`: the proxy's mode, the trigger, and each other that is not at its default.
    pub(crate) fn notable_settings(&self) -> Vec<String> {
        let plain = Self::parse("trigger: { kind: pod-deletion }", "plain").expect("it is valid");
        let mut defaults = plain.settings();
        defaults.retain(|key, _| key != "cluster.mode" && key != "trigger.kind");
        let notable = self.settings().into_iter().filter(|(key, it)| defaults.get(key) != Some(it));
        notable.map(|(key, value)| format!("{key}={value}")).collect()
    }
}

fn flatten(path: String, value: Value, all: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields
                .into_iter()
                .for_each(|(key, value)| flatten(format!("{path}.{key}"), value, all));
        }
        Value::String(text) => _ = all.insert(path, text),
        other => _ = all.insert(path, other.to_string()),
    }
}
