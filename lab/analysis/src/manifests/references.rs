//! Objects that pods need in order to start, and that the manifests lack.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    App,
    object::{Object, items},
    set::ManifestSet,
};
use crate::Cell;

/// The objects that Kubernetes creates in each namespace.
const BUILT_IN: [(&str, &str); 2] =
    [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")];

struct Reference<'a> {
    kind: &'static str,
    name: &'a str,
    key: Option<&'a str>,
}

impl App {
    /// Describes each missing Secret, ConfigMap, key, ServiceAccount and PersistentVolumeClaim.
    /// A run waits for the pods of every workload except Jobs, so all of those count.
    pub fn list_missing_references(&self, cell: &Cell) -> BTreeSet<String> {
        // After fitting, since `server.env` can replace a reference.
        let workloads = self.list_fitted_objects(cell).filter(|object| object.kind() != "Job");
        let mut missing = BTreeSet::new();
        for workload in workloads {
            for reference in list_references(&workload) {
                let absent = describe_absence(&reference, workload.namespace(), &self.set);
                let location = &workload.place;
                missing
                    .extend(absent.map(|absent| format!("{absent}, for {workload} at {location}")));
            }
        }
        missing
    }
}

fn describe_absence(reference: &Reference, namespace: &str, set: &ManifestSet) -> Option<String> {
    let &Reference { kind, name, key } = reference;
    let is_match = |object: &&Object| object.name() == name && object.namespace() == namespace;
    let absent = match set.list_applied(kind).find(is_match) {
        Some(object) => {
            let key = key.filter(|key| !has_key(object, key))?;
            format!("key `{key}` of {kind} `{name}`")
        }
        None if BUILT_IN.contains(&(kind, name)) => return None,
        None => format!("{kind} `{name}`"),
    };
    (!can_job_create(kind, set)).then_some(absent)
}

fn has_key(object: &Object, key: &str) -> bool {
    object.text("/type") == "kubernetes.io/service-account-token"
        || ["data", "stringData", "binaryData"]
            .iter()
            .any(|section| object.value[section].get(key).is_some())
}

/// Charts generate certificates and passwords in a Job that has the right to store them.
fn can_job_create(kind: &str, set: &ManifestSet) -> bool {
    let allows =
        |list: &Value, word: &str| items(list).iter().any(|item| item == word || item == "*");
    let resource = format!("{}s", kind.to_lowercase());
    let roles = set.list_applied("Role").chain(set.list_applied("ClusterRole"));
    let mut rules = roles.flat_map(|role| items(&role.value["rules"]));
    set.list_applied("Job").next().is_some()
        && rules
            .any(|rule| allows(&rule["resources"], &resource) && allows(&rule["verbs"], "create"))
}

fn list_references(workload: &Object) -> Vec<Reference<'_>> {
    let pod = workload.pod();
    let account_key =
        if pod["serviceAccountName"].is_null() { "serviceAccount" } else { "serviceAccountName" };
    let mut sources = vec![("ServiceAccount", pod, account_key)];
    for container in workload.all_containers() {
        for source in items(&container["envFrom"]) {
            sources.push(("Secret", &source["secretRef"], "name"));
            sources.push(("ConfigMap", &source["configMapRef"], "name"));
        }
        for variable in items(&container["env"]) {
            sources.push(("Secret", &variable["valueFrom"]["secretKeyRef"], "name"));
            sources.push(("ConfigMap", &variable["valueFrom"]["configMapKeyRef"], "name"));
        }
    }
    for volume in items(&pod["volumes"]) {
        let mut templates = items(&workload.spec()["volumeClaimTemplates"]).iter();
        if templates.any(|template| template["metadata"]["name"] == volume["name"]) {
            continue;
        }
        sources.push(("PersistentVolumeClaim", &volume["persistentVolumeClaim"], "claimName"));
        // kubelet sets up only the volumes that a container mounts.
        let mut mounts =
            workload.all_containers().flat_map(|container| items(&container["volumeMounts"]));
        if mounts.any(|mount| mount["name"] == volume["name"]) {
            sources.push(("Secret", &volume["secret"], "secretName"));
            sources.push(("ConfigMap", &volume["configMap"], "name"));
            for projection in items(&volume["projected"]["sources"]) {
                sources.push(("Secret", &projection["secret"], "name"));
                sources.push(("ConfigMap", &projection["configMap"], "name"));
            }
        }
    }
    let references = sources.into_iter();
    references.flat_map(|(kind, source, name_key)| parse_source(kind, source, name_key)).collect()
}

/// One reference for each key that `source` requires, or else one to the whole object.
fn parse_source<'a>(kind: &'static str, source: &'a Value, name_key: &str) -> Vec<Reference<'a>> {
    let name = source[name_key].as_str().unwrap_or_default();
    if name.is_empty() || source["optional"] == true {
        return Vec::new();
    }
    let selectors = match items(&source["items"]) {
        [] => std::slice::from_ref(source),
        selectors => selectors,
    };
    selectors
        .iter()
        .map(|selector| Reference { kind, name, key: selector["key"].as_str() })
        .collect()
}
