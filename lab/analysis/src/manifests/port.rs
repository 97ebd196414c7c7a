//! Choosing a Service's port, and following it into the pod.

use lab_model::{Port, Protocol};
use serde_json::Value;

use super::{
    ManifestError,
    object::{Object, items},
    protocol::infer_protocol,
};

/// Parts of the names of ports for monitoring, administration and traffic between replicas.
const AUXILIARY_NAMES: &[&str] = &[
    "metric",
    "prom",
    "exporter",
    "telemetry",
    "monitor",
    "stats",
    "status",
    "health",
    "probe",
    "admin",
    "manage",
    "mgmt",
    "debug",
    "pprof",
    "jmx",
    "gossip",
    "memberlist",
    "cluster",
    "peer",
    "raft",
    "epmd",
    "internal",
];
/// The usual ports of metrics endpoints.
const METRICS_PORTS: [u16; 7] = [9090, 9100, 9102, 9113, 9121, 9187, 15020];

/// One port of the Service, followed into the pod.
pub(super) struct ServedPort {
    pub(super) port: u16,
    pub(super) target_port: u16,
    pub(super) protocol: Protocol,
    /// An index into the workload's `all_containers`.
    pub(super) container_index: usize,
    pub(super) other_ports: Vec<String>,
}

pub(super) fn choose_port(
    service: &Object,
    workload: &Object,
    requested: Option<&Port>,
) -> Result<ServedPort, ManifestError> {
    let is_tcp = |entry: &&Value| entry["protocol"].as_str().is_none_or(|name| name == "TCP");
    let entries: Vec<_> = items(&service.spec()["ports"]).iter().filter(is_tcp).collect();
    if entries.is_empty() {
        return Err(service.fault("has no TCP port"));
    }
    if workload.containers().is_empty() {
        return Err(workload.fault("has no container"));
    }
    let is_requested = |entry: &&Value| match requested {
        Some(Port::Number(number)) => entry["port"] == *number,
        Some(Port::Name(name)) => entry["name"] == *name.as_str(),
        None => true,
    };
    let entry = entries.iter().copied().filter(is_requested).min_by_key(|entry| rank_port(entry));
    let entry = entry.ok_or_else(|| {
        let candidates = entries.iter().copied().map(describe_port);
        ManifestError::choice(format!("{service} has no such port"), "--port", candidates)
    })?;
    let port =
        parse_number(&entry["port"]).ok_or_else(|| service.fault("has a port with no number"))?;
    let target = if entry["targetPort"].is_null() { &entry["port"] } else { &entry["targetPort"] };
    let (container_index, container_port) =
        find_container_port(workload, target).unwrap_or((workload.main_container(), &Value::Null));
    let target_port = parse_number(&container_port["containerPort"]).or(parse_number(target));
    let target_port = target_port.ok_or_else(|| {
        service.fault(format!(
            "would have no endpoints: no container of {workload} has a port named {target}"
        ))
    })?;
    let container = workload.get_container(container_index);
    Ok(ServedPort {
        port,
        target_port,
        protocol: infer_protocol(entry, container, container_port, [port, target_port]),
        container_index,
        other_ports: entries
            .into_iter()
            .filter(|other| *other != entry)
            .map(describe_port)
            .collect(),
    })
}

/// The lowest rank is chosen. TLS ranks after plain text, since the clients can only connect to it.
fn rank_port(entry: &Value) -> (bool, bool) {
    let name = entry["name"].as_str().unwrap_or_default();
    let port = parse_number(&entry["port"]).unwrap_or_default();
    let is_auxiliary = AUXILIARY_NAMES.iter().any(|part| name.contains(part))
        || (METRICS_PORTS.contains(&port) && !matches!(name, "http" | "web" | "grpc"));
    let is_tls = name.contains("https") || name.contains("tls") || matches!(port, 443 | 8443);
    (is_auxiliary, is_tls)
}

/// As in Kubernetes, native sidecars are searched after the regular containers.
fn find_container_port<'a>(workload: &'a Object, target: &Value) -> Option<(usize, &'a Value)> {
    let regular_count = workload.containers().len();
    let mut running = workload.all_containers().enumerate().filter(|(index, container)| {
        *index < regular_count || container["restartPolicy"] == "Always"
    });
    let is_target = |port: &&Value| port["name"] == *target || port["containerPort"] == *target;
    running.find_map(|(index, container)| {
        Some((index, items(&container["ports"]).iter().find(is_target)?))
    })
}

fn describe_port(entry: &Value) -> String {
    match entry["name"].as_str() {
        Some(name) => format!("{} ({name})", entry["port"]),
        None => entry["port"].to_string(),
    }
}

fn parse_number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}
