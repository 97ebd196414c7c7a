//! The strategic merge patch that `lab advise` writes.

use lab_model::ServerSettings;
use serde_json::{Value, json};

use super::{
    App,
    object::{items, slot},
};

impl App {
    /// `settings`, with the sleep and grace period of the manifests where those are longer.
    pub(crate) fn raise_to_written(&self, settings: ServerSettings) -> ServerSettings {
        ServerSettings {
            pre_stop: settings.pre_stop.max(self.settings.pre_stop),
            grace: settings.grace.max(self.settings.grace),
            ..settings
        }
    }

    /// A strategic merge patch that gives the server these settings, unless it has them.
    pub fn patch(&self, settings: &ServerSettings) -> Option<Value> {
        let (server, mut spec) = (&self.server, Value::Null);
        for (index, hook) in self.hooks(settings) {
            let name = &server.get_container(index)["name"];
            let list = slot(&mut spec, &["template", "spec", server.locate_container(index).0]);
            let container = json!({ "name": name, "lifecycle": { "preStop": hook } });
            *list = [items(list), &[container]].concat().into();
        }
        if settings.grace != self.settings.grace {
            let seconds = settings.grace.duration().as_secs();
            spec["template"]["spec"]["terminationGracePeriodSeconds"] = seconds.into();
        }
        // A run's replica count is capped, and an autoscaler's minimum can be below `replicas`.
        let written_replicas = server.spec()["replicas"].as_u64().unwrap_or(0);
        let production_replicas = written_replicas.max(self.declared_replicas.into());
        if u64::from(settings.replicas) > production_replicas && server.kind() != "DaemonSet" {
            spec["replicas"] = settings.replicas.into();
        }
        // kustomize matches the namespace as written, and kubectl would reject an inferred one.
        let mut metadata = json!({ "name": server.name() });
        if !server.is_namespace_inferred {
            metadata["namespace"] = server.namespace().into();
        }
        let (version, kind) = (server.version(), server.kind());
        (!spec.is_null()).then(
            || json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec }),
        )
    }
}
