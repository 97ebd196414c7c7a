//! Asking a proxy what it holds, from inside its network namespace.

#[cfg(test)]
mod fuzz;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use lab_model::{MeshMode, protocol::Proxy};
use serde::Deserialize;

use crate::error::{Doing, Result};

const ADMIN: &str = "http://127.0.0.1:15000";
const ZTUNNEL_METRICS: &str = "http://127.0.0.1:15020/metrics";
const LISTENER_CHANGES: &str =
    "stats?filter=%5Elistener_manager.listener_(modified%7Cin_place_updated)$";
const PATIENCE: Duration = Duration::from_secs(2);
/// Both proxies list every Service of the cluster.
const LARGEST_ANSWER: u64 = 256 << 20;

/// What a proxy does with the Service's traffic.
#[derive(Debug, PartialEq)]
pub(super) struct Holdings {
    /// In order.
    pub(super) backends: Vec<SocketAddr>,
    /// A text that changes when what it enforces does.
    pub(super) policy: String,
}

pub(super) fn holdings(proxy: &Proxy) -> Result<Holdings> {
    let mut holdings = match proxy.mode {
        MeshMode::Sidecar => Holdings {
            backends: healthy_hosts(&get(&format!("{ADMIN}/clusters"))?, proxy),
            policy: get(&format!("{ADMIN}/{LISTENER_CHANGES}"))?,
        },
        MeshMode::Ambient => serde_json::from_str::<Dump>(&get(&format!("{ADMIN}/config_dump"))?)
            .doing("understand ztunnel's configuration")?
            .holdings(proxy),
    };
    holdings.backends.sort();
    Ok(holdings)
}

pub(super) fn connection_counters() -> Result<BTreeMap<String, u64>> {
    let mut counters = BTreeMap::new();
    for (name, count) in get(ZTUNNEL_METRICS)?.lines().filter_map(connection_counter) {
        *counters.entry(name).or_default() += count;
    }
    Ok(counters)
}

pub(crate) fn get(url: &str) -> Result<String> {
    let request = ureq::get(url).config().proxy(None).timeout_global(Some(PATIENCE)).build();
    let text = request
        .call()
        .and_then(|it| it.into_body().with_config().limit(LARGEST_ANSWER).read_to_string());
    text.map_err(io::Error::other).doing(format!("get {url}"))
}

/// Envoy has a line `CLUSTER::ADDRESS::health_flags::FLAGS` for each host.
fn healthy_hosts(clusters: &str, proxy: &Proxy) -> Vec<SocketAddr> {
    let cluster = format!("outbound|{}||{}::", proxy.service.port(), proxy.host);
    let host = |line: &str| {
        line.strip_prefix(&cluster)?.strip_suffix("::health_flags::healthy")?.parse().ok()
    };
    clusters.lines().filter_map(host).collect()
}

fn connection_counter(line: &str) -> Option<(String, u64)> {
    let (metric, rest) = line.strip_prefix("istio_tcp_connections_")?.split_once('{')?;
    let (labels, count) = rest.rsplit_once("} ")?;
    let label = |name| {
        let mut values = labels.split(',').filter_map(|it| it.strip_prefix(name));
        values.next().map(|it| it.trim_matches('"'))
    };
    let name = format!("{metric} {} {}", label("reporter=")?, label("response_flags=")?);
    Some((name, count.parse().ok()?))
}

/// What matters of ztunnel's `config_dump`.
#[derive(Deserialize)]
struct Dump {
    services: Vec<Service>,
    workloads: Vec<Workload>,
    policies: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct Service {
    hostname: String,
    /// By the workload's uid.
    endpoints: HashMap<String, Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    /// From the Service's port to the workload's.
    port: HashMap<u16, u16>,
    status: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workload {
    uid: String,
    #[serde(default)]
    workload_ips: Vec<IpAddr>,
    #[serde(default)]
    authorization_policies: Vec<String>,
}

impl Dump {
    fn holdings(&self, proxy: &Proxy) -> Holdings {
        let service = self.services.iter().find(|it| it.hostname == proxy.host);
        let backend = |workload: &Workload| {
            let endpoint =
                service?.endpoints.get(&workload.uid).filter(|it| it.status == "Healthy")?;
            let port = endpoint.port.get(&proxy.service.port())?;
            Some(SocketAddr::new(*workload.workload_ips.first()?, *port))
        };
        // A policy with a selector is in force once it has come, and a workload names it.
        let is_in_force = |policy: &&serde_json::Value| {
            let text = |key| policy[key].as_str().unwrap_or_default();
            let name = format!("{}/{}", text("namespace"), text("name"));
            text("scope") != "WorkloadSelector"
                || self.workloads.iter().any(|it| it.authorization_policies.contains(&name))
        };
        Holdings {
            backends: self.workloads.iter().filter_map(backend).collect(),
            policy: self.policies.iter().filter(is_in_force).map(ToString::to_string).collect(),
        }
    }
}
