//! Matching label selectors against a workload's pods.

use serde_json::Value;

use super::object::{Object, items};

impl Object {
    /// Whether the selector of this Service or PodDisruptionBudget matches the pods of `workload`.
    pub(super) fn selects_pods_of(&self, workload: &Object) -> bool {
        let (selector, labels) =
            (&self.spec()["selector"], &workload.template()["metadata"]["labels"]);
        let is_match = if self.kind() == "Service" {
            has_labels(labels, selector)
        } else {
            let mut expressions = items(&selector["matchExpressions"]).iter();
            has_labels(labels, &selector["matchLabels"])
                && expressions.all(|expression| matches_expression(labels, expression))
        };
        selector.is_object() && is_match && self.namespace() == workload.namespace()
    }
}

fn has_labels(labels: &Value, required: &Value) -> bool {
    required.as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
}

fn matches_expression(labels: &Value, expression: &Value) -> bool {
    let value = &labels[expression["key"].as_str().unwrap_or_default()];
    match expression["operator"].as_str() {
        Some("In") => items(&expression["values"]).contains(value),
        Some("NotIn") => !items(&expression["values"]).contains(value),
        Some("Exists") => !value.is_null(),
        Some("DoesNotExist") => value.is_null(),
        _ => false,
    }
}
