//! Slips that would leave a setting without effect. The API server drops a key that it does not
//! know, so the lab would measure and lint another service than the one that was meant.

use serde_json::Value;

use super::{ManifestError, object::Object};

/// The keys whose values the lab reads as numbers.
const NUMBERS: &[&str] = &[
    "replicas",
    "terminationGracePeriodSeconds",
    "seconds",
    "initialDelaySeconds",
    "periodSeconds",
    "timeoutSeconds",
    "failureThreshold",
    "containerPort",
];
/// The others that bear on how a pod gets and loses its traffic.
const OTHERS: &[&str] = &[
    "spec",
    "template",
    "containers",
    "lifecycle",
    "preStop",
    "sleep",
    "exec",
    "command",
    "readinessProbe",
    "livenessProbe",
    "startupProbe",
    "strategy",
    "rollingUpdate",
    "maxUnavailable",
    "maxSurge",
    "minReadySeconds",
    "selector",
    "ports",
    "targetPort",
    "appProtocol",
];
/// Below these, keys are the user's own words.
const FREE: &[&str] = &["metadata", "selector", "nodeSelector", "affinity", "volumes", "status"];

pub(super) fn check(object: &Object) -> Result<(), ManifestError> {
    let matters = object.template_path().is_some() || object.kind() == "Service";
    slip(&object.value).filter(|_| matters).map_or(Ok(()), |slip| Err(object.fault(slip)))
}

fn slip(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(slip),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let below = || slip(value).filter(|_| !FREE.contains(&key.as_str()));
            slip_at(key, value).or_else(below)
        }),
        _ => None,
    }
}

fn slip_at(key: &str, value: &Value) -> Option<String> {
    let letters = key.replace(|it: char| !it.is_ascii_alphanumeric(), "");
    let meant = NUMBERS.iter().chain(OTHERS).find(|it| it.eq_ignore_ascii_case(&letters))?;
    if key != *meant {
        return Some(format!("has `{}`, which Kubernetes spells `{meant}`", key.escape_default()));
    }
    (NUMBERS.contains(meant) && !value.is_null() && !value.is_u64())
        .then(|| format!("needs a whole number as its `{key}`, with no quotes or unit"))
}
