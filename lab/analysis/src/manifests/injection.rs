//! Detecting pods that production runs in an Istio or Linkerd mesh.

use serde_json::Value;

use super::object::{Object, to_text};

const ISTIO_INJECT: &str = "sidecar.istio.io/inject";
const ISTIO_NAMESPACE_INJECT: &str = "istio-injection";
const ISTIO_REVISION: &str = "istio.io/rev";
const ISTIO_DATAPLANE_MODE: &str = "istio.io/dataplane-mode";
const LINKERD_INJECT: &str = "linkerd.io/inject";
const LINKERD_WEBHOOKS: &str = "config.linkerd.io/admission-webhooks";

/// The `metadata` of a pod template or of a Namespace.
#[derive(Clone, Copy)]
struct Metadata<'a> {
    owner: &'static str,
    value: &'a Value,
}

/// One label or annotation.
struct Setting {
    value: String,
    description: String,
}

impl Metadata<'_> {
    fn get_label(self, key: &str) -> Option<Setting> {
        self.get_setting("labels", key)
    }

    fn get_annotation(self, key: &str) -> Option<Setting> {
        self.get_setting("annotations", key)
    }

    fn get_setting(self, section: &str, key: &str) -> Option<Setting> {
        let value = self.value[section].get(key).filter(|value| !value.is_null())?;
        let value = to_text(value);
        let description = format!("`{key}: {value}` in the {section} of its {}", self.owner);
        Some(Setting { value, description })
    }
}

impl Setting {
    fn is_any_of(&self, values: &[&str]) -> bool {
        values.iter().any(|value| self.value.eq_ignore_ascii_case(value))
    }
}

/// Describes the mesh proxy of `workload`'s pods, and the setting that enables it.
pub(super) fn describe_mesh(workload: &Object, all: &[Object]) -> Option<String> {
    let mut names = workload.all_containers().filter_map(|container| container["name"].as_str());
    if let Some(name) = names.find(|name| matches!(*name, "istio-proxy" | "linkerd-proxy")) {
        return Some(format!("a mesh sidecar (container `{name}`)"));
    }
    let is_namespace =
        |object: &&Object| object.kind() == "Namespace" && object.name() == workload.namespace();
    let namespace = all.iter().rfind(is_namespace);
    let namespace = Metadata {
        owner: "Namespace",
        value: namespace.map_or(&Value::Null, |namespace| &namespace.value["metadata"]),
    };
    let pod = Metadata { owner: "pod template", value: &workload.template()["metadata"] };
    [
        ("an Istio sidecar", find_istio_sidecar(pod, namespace)),
        ("Istio's ambient mesh", find_istio_ambient(pod, namespace)),
        ("a Linkerd sidecar", find_linkerd_sidecar(pod, namespace)),
    ]
    .into_iter()
    .find_map(|(proxy, setting)| Some(format!("{proxy} ({})", setting?.description)))
}

/// An opt-out on either level wins. On the pod, the label overrides the annotation.
fn find_istio_sidecar(pod: Metadata, namespace: Metadata) -> Option<Setting> {
    let switches = [
        pod.get_label(ISTIO_INJECT).or(pod.get_annotation(ISTIO_INJECT)),
        namespace.get_label(ISTIO_NAMESPACE_INJECT),
    ];
    let is_enabled = |switch: &Setting| switch.is_any_of(&["enabled", "true", "yes", "y", "on"]);
    if !switches.iter().flatten().all(is_enabled) {
        return None;
    }
    let revisions = [pod, namespace].map(|metadata| metadata.get_label(ISTIO_REVISION));
    switches.into_iter().chain(revisions).flatten().next()
}

fn find_istio_ambient(pod: Metadata, namespace: Metadata) -> Option<Setting> {
    let mode = pod.get_label(ISTIO_DATAPLANE_MODE).or(namespace.get_label(ISTIO_DATAPLANE_MODE));
    mode.filter(|mode| mode.is_any_of(&["ambient"]))
}

fn find_linkerd_sidecar(pod: Metadata, namespace: Metadata) -> Option<Setting> {
    let webhooks = namespace.get_label(LINKERD_WEBHOOKS);
    let is_excluded = webhooks.is_some_and(|webhooks| webhooks.is_any_of(&["disabled"]));
    let mode = pod.get_annotation(LINKERD_INJECT).or(namespace.get_annotation(LINKERD_INJECT));
    mode.filter(|mode| !is_excluded && mode.is_any_of(&["enabled", "ingress"]))
}
