//! Objects that pods need, and that the manifests lack.

use serde_json::{Value, json};

use crate::{NGINX, cell, nginx_with, read_case};

const SECRET: &str =
    "---\n{ apiVersion: v1, kind: Secret, metadata: { name: a }, stringData: { k: v } }\n";

fn list_missing(manifests: &str, given: Value) -> Vec<String> {
    let cell = cell(manifests, given).unwrap();
    let missing = cell.app.as_ref().unwrap().list_missing_references(&cell);
    missing.iter().map(|line| line.split(',').next().unwrap().into()).collect()
}

#[test]
fn missing_secret_is_named_and_optional_config_map_is_not() {
    assert_eq!(list_missing(&read_case("missing-secret"), json!({})), ["Secret `web-keys`"]);
}

#[test]
fn each_kind_of_pod_reference_is_checked() {
    let mounted = nginx_with("volumeMounts: [{ name: v }]");
    for (field, expected) in [
        ("serviceAccountName: b", "ServiceAccount `b`"),
        ("serviceAccountName: default", ""),
        ("imagePullSecrets: [{ name: b }]", ""),
        ("initContainers: [{ envFrom: [{ configMapRef: { name: a } }] }]", "ConfigMap `a`"),
        ("volumes: [{ name: v, secret: { secretName: a } }]", ""),
        ("volumes: [{ name: v, secret: { secretName: b } }]", "Secret `b`"),
        ("volumes: [{ name: unmounted, secret: { secretName: b } }]", ""),
        (
            "volumes: [{ name: v, secret: { secretName: a, items: [{ key: x }] } }]",
            "key `x` of Secret `a`",
        ),
        ("volumes: [{ name: v, configMap: { name: kube-root-ca.crt } }]", ""),
        (
            "volumes: [{ name: v, projected: { sources: [{ configMap: { name: b } }] } }]",
            "ConfigMap `b`",
        ),
        (
            "volumes: [{ name: v, persistentVolumeClaim: { claimName: b } }]",
            "PersistentVolumeClaim `b`",
        ),
    ] {
        let manifests =
            mounted.replace("      containers:", &format!("      {field}\n      containers:"));
        assert_eq!(list_missing(&(manifests + SECRET), json!({})).concat(), expected, "{field}");
    }
}

#[test]
fn env_override_replaces_a_missing_key() {
    let manifests =
        nginx_with("env: [{ name: A, valueFrom: { secretKeyRef: { name: a, key: x } } }]") + SECRET;
    assert_eq!(list_missing(&manifests, json!({})), ["key `x` of Secret `a`"]);
    assert!(list_missing(&manifests, json!({ "server": { "env": { "A": "b" } } })).is_empty());
    assert!(list_missing(NGINX, json!({})).is_empty());
}

#[test]
fn secret_that_a_job_can_create_is_not_missing() {
    let generator = "---\n{ apiVersion: batch/v1, kind: Job, metadata: { name: keys } }\n---\n\
        { apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: { name: keys }, \
        rules: [{ resources: [secrets], verbs: [create] }] }";
    assert!(list_missing(&(read_case("missing-secret") + generator), json!({})).is_empty());
}
