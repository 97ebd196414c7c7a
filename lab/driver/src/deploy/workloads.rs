//! The built-in server and client, and Redis, as manifests.

use std::net::SocketAddr;

use lab_analysis::Cell;
use lab_image::workload::{
    HEALTH_PORT, LIVENESS_PATH, LIVENESS_SERVICE, READINESS_PATH, SERVICE_PORT, STARTUP_PATH,
};
use lab_model::{Placement, ServerSettings, Stack, event::Role};
use serde_json::{Value, json};

use super::manifests::{CONTROL_PLANE_LABEL, Instance, REDIS_PORT};

impl Instance {
    pub(super) fn servers(&self, settings: &ServerSettings, redis: Option<SocketAddr>) -> Value {
        let mut container = self.container("server", json!([settings, redis]), "50m");
        for (key, probe, path, service) in [
            ("readinessProbe", Some(&settings.readiness_probe), READINESS_PATH, ""),
            ("livenessProbe", settings.liveness_probe.as_ref(), LIVENESS_PATH, LIVENESS_SERVICE),
            ("startupProbe", settings.startup_probe.as_ref(), STARTUP_PATH, ""),
        ] {
            let Some(probe) = probe else { continue };
            container[key] = match settings.stack {
                Stack::Http => json!({ "httpGet": { "path": path, "port": HEALTH_PORT } }),
                Stack::Grpc => json!({ "grpc": { "service": service, "port": SERVICE_PORT } }),
            };
            container[key]["periodSeconds"] = probe.period.duration().as_secs().into();
            container[key]["timeoutSeconds"] = probe.timeout.duration().as_secs().into();
            container[key]["failureThreshold"] = probe.threshold.into();
        }
        if settings.pre_stop > settings.grace {
            // The API refuses its own sleep action if that is longer than the grace period.
            let sleep =
                [&self.images.command[..], &["sleep".into(), settings.pre_stop.to_string()]]
                    .concat();
            container["lifecycle"] = json!({ "preStop": { "exec": { "command": sleep } } });
        } else if let seconds @ 1.. = settings.pre_stop.duration().as_secs() {
            container["lifecycle"] = json!({ "preStop": { "sleep": { "seconds": seconds } } });
        }
        let mut deployment = self.workload(
            "Deployment",
            Role::Server,
            container,
            settings.grace.duration().as_secs(),
        );
        deployment["spec"]["replicas"] = settings.replicas.into();
        deployment["spec"]["template"]["spec"]["topologySpreadConstraints"] = self.spread();
        deployment
    }

    pub(super) fn clients(&self, cell: &Cell, service: SocketAddr) -> Value {
        let (settings, _) = cell.clients.clone().split_content();
        // The share of the CPU keeps it on schedule beside the control plane.
        let container =
            self.container("client", json!([service, cell.server.stack, settings]), "300m");
        let mut daemon_set = self.workload("DaemonSet", Role::Client, container, 0);
        let pod = &mut daemon_set["spec"]["template"]["spec"];
        pod["tolerations"] = json!([{ "operator": "Exists" }]);
        if cell.clients.from == Placement::ControlPlane {
            pod["nodeSelector"] = json!({ CONTROL_PLANE_LABEL: "" });
        }
        daemon_set
    }

    pub(super) fn redis(&self) -> Option<Value> {
        let container = json!({
            "name": "app",
            "image": self.images.redis.as_ref()?,
            "imagePullPolicy": self.place.pull_policy,
            "command": ["redis-server", "--save", "", "--protected-mode", "no"],
            "readinessProbe": { "tcpSocket": { "port": REDIS_PORT }, "periodSeconds": 1, "failureThreshold": 1 },
            "resources": { "requests": { "cpu": "100m" } },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        Some(self.workload("Deployment", Role::Redis, container, 1))
    }

    fn container(&self, command: &str, settings: Value, cpu: &str) -> Value {
        json!({
            "name": "app",
            "image": self.images.workload,
            "imagePullPolicy": self.place.pull_policy,
            // kubelet would expand `$(NAME)` in the settings too.
            "args": [command, "$(POD)", settings.to_string().replace('$', "$$")],
            "env": [{ "name": "POD", "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } } }],
            "resources": { "requests": { "cpu": cpu } },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }

    fn workload(&self, kind: &str, role: Role, container: Value, grace_seconds: u64) -> Value {
        let mut pod = json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": grace_seconds,
            "containers": [container],
        });
        self.place.confine(&mut pod);
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": self.metadata(role),
            "spec": {
                "selector": { "matchLabels": self.labels(role) },
                "template": { "metadata": { "labels": self.labels(role) }, "spec": pod },
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use lab_model::{NetnsId, protocol::Command};

    use super::*;
    use crate::deploy::{Images, Place};

    #[test]
    fn request_content_is_absent_from_daemon_set_record_and_debug_output() {
        let yaml = "trigger: { kind: steady }
clients: { path: '/a?key=s3cret', headers: { X-Key: s3cret }, body: s3cret }";
        let cell = Cell::parse(yaml, "test").unwrap();
        let (workload, command, redis, guests, mesh_swap) = Default::default();
        let images = Images { workload, command, redis, guests, mesh_swap };
        let instance = Instance::new(images, None, Place::own());
        let daemon_set = instance.clients(&cell, "10.96.0.9:80".parse().unwrap());
        let start = Command::StartClient(NetnsId(1), cell.clients.clone().split_content().1);

        let text = format!("{daemon_set} {} {start:?}", json!(cell.redacted()));
        assert!(!text.contains("s3cret"), "{text}");
        assert_eq!(json!(start).to_string().matches("s3cret").count(), 3);
        cell.redacted().validate().unwrap();
    }
}
