//! One Kubernetes object, as it was written. Nothing here trusts its shape.

use std::fmt;

use serde_json::Value;

use super::ManifestError;
use crate::overrides::field;

/// One object of the manifests.
#[derive(Clone, PartialEq, Eq)]
pub struct Object {
    pub(super) value: Value,
    /// Its file and line.
    pub(super) place: String,
    /// Whether the lab filled in `metadata.namespace`.
    pub(super) is_namespace_inferred: bool,
}

impl Object {
    /// Its kind.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// Its `apiVersion`.
    pub fn version(&self) -> &str {
        self.text("/apiVersion")
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// Its `spec`.
    pub fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    pub(super) fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether it is `NAME`, `KIND/NAME` or `NAMESPACE/NAME`.
    pub(super) fn answers_to(&self, wanted: &str) -> bool {
        let (scope, name) = wanted.split_once('/').unwrap_or((self.kind(), wanted));
        name == self.name()
            && (scope.eq_ignore_ascii_case(self.kind()) || scope == self.namespace())
    }

    pub(super) fn fault(&self, problem: impl fmt::Display) -> ManifestError {
        ManifestError::At { place: self.place.clone(), problem: format!("{self} {problem}") }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind(), self.name())
    }
}

/// A list's items. What is no list has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string as it is, and any other value as JSON: YAML reads an unquoted `5` or `true` as no string.
pub(super) fn to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The items of the list under a key, to change.
pub fn items_mut<'a>(parent: &'a mut Value, key: &str) -> &'a mut [Value] {
    parent.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// The value at the end of a path of keys, made if it is not there.
pub fn slot<'a>(root: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().copied().fold(root, field)
}

pub(super) fn remove(parent: &mut Value, keys: &[&str]) {
    if let Some(map) = parent.as_object_mut() {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
