//! Choosing a Service's port, its container and its protocol.

use lab_model::Protocol;
use serde_json::json;

use crate::{NGINX, assert_refused, cell, get_fitted, read_case};

fn choose_port(ports: &str) -> (u16, Protocol) {
    let manifests = NGINX.replace("\n    - { port: 80, targetPort: http }", &format!(" [{ports}]"));
    let app = cell(&manifests, json!({})).unwrap().app.unwrap();
    (app.port, app.protocol)
}

#[test]
fn serving_port_is_preferred_to_metrics_and_tls() {
    for (ports, expected) in [
        ("{ name: http-metrics, port: 81 }, { name: api, port: 82 }", 82),
        ("{ name: http-internal, port: 9000 }, { name: http, port: 80 }", 80),
        ("{ name: a, port: 9090 }, { name: b, port: 8080 }", 8080),
        ("{ name: https, port: 443 }, { name: admin, port: 81 }, { name: http, port: 80 }", 80),
        ("{ name: metrics, port: 81 }, { name: https, port: 443 }", 443),
        ("{ name: dns, port: 53, protocol: UDP }, { name: metrics, port: 9153 }", 9153),
    ] {
        assert_eq!(choose_port(ports).0, expected, "{ports}");
    }
}

#[test]
fn database_ports_get_no_http_request() {
    let database = cell(&read_case("database-port"), json!({})).unwrap();
    assert_eq!(database.clients.protocol, Protocol::Tcp);
    for (port, expected) in [
        ("name: redis, port: 1", Protocol::Tcp),
        ("name: shop-mysql, port: 1", Protocol::Tcp),
        ("appProtocol: mongodb, name: http, port: 1", Protocol::Tcp),
        ("port: 5672", Protocol::Tcp),
        ("name: client, port: 80, targetPort: 6379", Protocol::Tcp),
        ("name: http, port: 9092", Protocol::Http1),
        ("name: redis-exporter, port: 9121", Protocol::Http1),
        ("port: 9092, targetPort: 80", Protocol::Http1),
        ("appProtocol: kubernetes.io/h2c, port: 1", Protocol::H2c),
        ("name: grpc-web, port: 1", Protocol::Http1),
    ] {
        assert_eq!(choose_port(&format!("{{ {port} }}")).1, expected, "{port}");
    }
}

#[test]
fn named_target_port_resolves_to_a_native_sidecar() {
    let sidecar = "      initContainers:\n        \
        - { name: proxy, restartPolicy: Always, ports: [{ name: front, containerPort: 8000 }] }\n      \
        containers:";
    let manifests = NGINX
        .replace("      containers:", sidecar)
        .replace("targetPort: http", "targetPort: front");
    let given = json!({ "server": { "preStop": "3s", "images": { "": "proxy:2" } } });
    let cell = cell(&manifests, given).unwrap();
    let app = cell.app.as_ref().unwrap();
    assert_eq!((app.target_port, &app.container()["name"]), (8000, &json!("proxy")));

    let fitted = get_fitted(&cell, "Deployment/web");
    assert_eq!(fitted["spec"]["template"]["spec"]["initContainers"][0]["image"], "proxy:2");
    for workload in [fitted, app.patch(&cell.server).unwrap()] {
        for key in ["initContainers", "containers"] {
            let hook = &workload["spec"]["template"]["spec"][key][0]["lifecycle"]["preStop"];
            assert_eq!(hook["sleep"]["seconds"], 3, "{key}");
        }
    }
    assert_refused(&manifests.replace("restartPolicy: Always, ", ""), json!({}), "no endpoints");
}

#[test]
fn topology_annotations_are_removed() {
    let annotated = "kind: Service\nmetadata:\n  annotations: { team: shop, \
        service.kubernetes.io/topology-mode: Auto, service.kubernetes.io/topology-aware-hints: auto }";
    let cell = cell(&NGINX.replace("kind: Service\nmetadata:", annotated), json!({})).unwrap();
    assert_eq!(
        get_fitted(&cell, "Service/web")["metadata"]["annotations"],
        json!({ "team": "shop" })
    );
}
