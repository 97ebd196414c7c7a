//! What an object says of its pods.

use lab_model::{KubeletProbe, Period, ServerSettings};
use serde_json::Value;

use super::{
    hook,
    object::{Object, items},
};

/// More would only crowd one machine.
const MAX_REPLICAS: u64 = 6;
const DEFAULT_GRACE_SECONDS: u64 = 30;
/// For a pod to start, beyond what its probes say that it needs.
const START_SECONDS: u64 = 40;
const HOUR_SECONDS: u64 = 3600;

impl Object {
    pub(super) fn is_replicated(&self) -> bool {
        matches!(self.kind(), "Deployment" | "StatefulSet" | "DaemonSet")
    }

    /// Whether it manages pods that lint can read, though a run does not apply its kind.
    pub(super) fn is_unsupported_workload(&self) -> bool {
        matches!(
            self.kind(),
            "ReplicaSet" | "ReplicationController" | "Rollout" | "DeploymentConfig"
        )
    }

    /// The keys that lead to its pods' `metadata` and `spec`, if it has pods.
    pub fn template_path(&self) -> Option<&'static [&'static str]> {
        match self.kind() {
            "Pod" => Some(&[]),
            kind => (self.is_replicated() || self.is_unsupported_workload() || kind == "Job")
                .then_some(&["spec", "template"]),
        }
    }

    pub(super) fn template(&self) -> &Value {
        let follow = |path: &[&str]| path.iter().fold(&self.value, |parent, key| &parent[key]);
        self.template_path().map_or(&Value::Null, follow)
    }

    /// Its pods' `spec`.
    pub fn pod(&self) -> &Value {
        &self.template()["spec"]
    }

    pub(super) fn containers(&self) -> &[Value] {
        items(&self.pod()["containers"])
    }

    /// Its containers, and then its init containers.
    pub fn all_containers(&self) -> impl Iterator<Item = &Value> {
        self.containers().iter().chain(items(&self.pod()["initContainers"]))
    }

    /// Converts an index into `all_containers` to the key of a list and an index into that list.
    pub(super) fn locate_container(&self, index: usize) -> (&'static str, usize) {
        match index.checked_sub(self.containers().len()) {
            Some(init_index) => ("initContainers", init_index),
            None => ("containers", index),
        }
    }

    pub(super) fn get_container(&self, index: usize) -> &Value {
        let (key, index) = self.locate_container(index);
        &self.pod()[key][index]
    }

    /// The one that kubectl would choose.
    pub(super) fn main_container(&self) -> usize {
        let annotations = &self.template()["metadata"]["annotations"];
        let named = &annotations["kubectl.kubernetes.io/default-container"];
        self.containers().iter().position(|it| it["name"] == *named).unwrap_or(0)
    }

    /// How many pods it has on a cluster with that many workers.
    pub fn replicas(&self, workers: u8) -> u16 {
        match self.kind() {
            "DaemonSet" => workers.max(1).into(),
            _ => self.spec()["replicas"].as_u64().unwrap_or(1).min(MAX_REPLICAS) as u16,
        }
    }

    /// Its pods' grace period, clamped to a cell's limits of 1 s and 1 h.
    pub(crate) fn get_grace_period(&self) -> Period {
        let written = self.pod()["terminationGracePeriodSeconds"].as_u64();
        seconds(written.unwrap_or(DEFAULT_GRACE_SECONDS).max(1))
    }

    /// `given`, with what this workload states in place of the built-in server's settings.
    pub(super) fn settings(
        &self,
        container: usize,
        declared_replicas: u32,
        all: &[Object],
        given: &ServerSettings,
    ) -> ServerSettings {
        let container = self.get_container(container);
        let slowest = all.iter().flat_map(Object::all_containers).map(start_seconds).max();
        let start_timeout = seconds(START_SECONDS.saturating_add(slowest.unwrap_or(0)));
        ServerSettings {
            replicas: u64::from(declared_replicas).min(MAX_REPLICAS) as u16,
            pre_stop: seconds(hook::sleep_of(container)),
            grace: self.get_grace_period(),
            readiness_probe: probe(&container["readinessProbe"])
                .unwrap_or(ServerSettings::default().readiness_probe),
            liveness_probe: probe(&container["livenessProbe"]),
            startup_probe: probe(&container["startupProbe"]),
            start_timeout: given.start_timeout.or(Some(start_timeout)),
            ..given.clone()
        }
    }
}

fn seconds(count: u64) -> Period {
    Period::seconds(count.min(HOUR_SECONDS))
}

fn probe(written: &Value) -> Option<KubeletProbe> {
    let (default, given) =
        (KubeletProbe::default(), |key| written[key].as_u64().filter(|&it| it > 0));
    written.is_object().then(|| KubeletProbe {
        period: given("periodSeconds").map_or(default.period, seconds),
        timeout: given("timeoutSeconds").map_or(default.timeout, seconds),
        threshold: given("failureThreshold").map_or(default.threshold, |it| it.min(1000) as u32),
    })
}

/// How long a container's probes let it take to start.
fn start_seconds(container: &Value) -> u64 {
    let delay =
        |key: &str| container[key]["initialDelaySeconds"].as_u64().unwrap_or(0).min(HOUR_SECONDS);
    let startup = probe(&container["startupProbe"]);
    let patience = startup.map_or(0, |it| it.period.duration().as_secs() * u64::from(it.threshold));
    delay("startupProbe") + patience + delay("readinessProbe").max(delay("livenessProbe"))
}
