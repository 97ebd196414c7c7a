//! Damaged answers of the proxies' admin ports.

use lab_model::MeshMode;
use lab_mutation::seeded;
use proptest::proptest;
use serde_json::{Value, json};

use super::{Dump, connection_counter, healthy_hosts};
use crate::proxy::fuzz::proxy;

const HOST: &str = "outbound|80||web::10.244.1.2:8080::health_flags::healthy";
const METRIC: &str =
    r#"istio_tcp_connections_opened_total{reporter="source",response_flags="-"} 7"#;

#[test]
fn a_damaged_line_is_read_or_passed_over() {
    let proxy = proxy(MeshMode::Sidecar);
    assert_eq!(healthy_hosts(HOST, &proxy).len(), 1);
    assert_eq!(connection_counter(METRIC), Some(("opened_total source -".into(), 7)));
    proptest!(seeded(5000), |(text in lab_mutation::text(&[HOST, METRIC]))| {
        assert!(healthy_hosts(&text, &proxy).len() <= text.matches("healthy").count());
        assert!(connection_counter(&text).is_none() || text.starts_with("istio_tcp_"));
    });
}

#[test]
fn a_damaged_configuration_gives_no_more_backends_than_workloads() {
    let endpoint = json!({ "port": { "80": 8080 }, "status": "Healthy" });
    let whole = json!({
        "services": [{ "hostname": "web", "endpoints": { "a": endpoint } }],
        "workloads": [{ "uid": "a", "workloadIps": ["10.244.1.2"], "authorizationPolicies": ["n/p"] }],
        "policies": [{ "name": "p", "namespace": "n", "scope": "WorkloadSelector" }],
    });
    let counts = |tree: &Value| {
        let dump: Dump = serde_json::from_str(&tree.to_string()).ok()?;
        Some((dump.holdings(&proxy(MeshMode::Ambient)).backends.len(), dump.workloads.len()))
    };
    assert_eq!(counts(&whole), Some((1, 1)));
    proptest!(seeded(2500), |(change in lab_mutation::change())| {
        let mut tree = whole.clone();
        change.apply(&mut tree);
        assert!(counts(&tree).is_none_or(|(backends, workloads)| backends <= workloads));
    });
}
