//! Production's replica count, and runs with fewer replicas.

use lab_model::{Period, ServerSettings};
use serde_json::{Value, json};

use crate::{NGINX, cell, get_fitted, read_case};

#[test]
fn declared_replicas_are_uncapped_and_follow_the_autoscaler() {
    let count_replicas = |extra: &str| {
        let cell = cell(&format!("{}---\n{extra}", read_case("many-replicas")), json!({})).unwrap();
        (cell.app.unwrap().declared_replicas, cell.server.replicas)
    };
    let format_autoscaler = |kind: &str| {
        format!(
            "kind: HorizontalPodAutoscaler\n\
             spec: {{ minReplicas: 3, scaleTargetRef: {{ kind: {kind}, name: web }} }}"
        )
    };
    assert_eq!(count_replicas(""), (20, 6));
    assert_eq!(count_replicas(&format_autoscaler("Deployment")), (3, 3));
    assert_eq!(count_replicas(&format_autoscaler("StatefulSet")), (20, 6));
}

#[test]
fn list_disruption_budgets_are_matched_by_their_selector() {
    for (selector, expected_count) in [
        ("{ matchLabels: { app: web } }", 1),
        ("{ matchLabels: { app: db } }", 0),
        ("{ matchExpressions: [{ key: app, operator: In, values: [web] }] }", 1),
        ("{ matchExpressions: [{ key: app, operator: DoesNotExist }] }", 0),
        ("{}", 1),
        ("null", 0),
    ] {
        let manifests = read_case("many-replicas").replace(
            "15, selector: { matchLabels: { app: web } }",
            &format!("15, selector: {selector}"),
        );
        let app = cell(&manifests, json!({})).unwrap().app.unwrap();
        assert_eq!(app.list_disruption_budgets().count(), expected_count, "{selector}");
    }
}

#[test]
fn strategy_is_scaled_with_the_replicas() {
    for (written, replica_count, expected) in [
        ("{ maxUnavailable: 6 }", 6, [2, 2]),
        ("{ maxUnavailable: 1, maxSurge: 0 }", 6, [0, 1]),
        ("{ maxUnavailable: 0, maxSurge: 10 }", 6, [3, 0]),
        ("{ maxUnavailable: 10%, maxSurge: 1 }", 6, [1, 1]),
        ("{ maxUnavailable: 1%, maxSurge: 0 }", 6, [0, 1]),
        ("{ maxUnavailable: 19 }", 6, [2, 5]),
        ("{ maxUnavailable: 100% }", 6, [2, 6]),
        ("{ maxUnavailable: 6 }", 2, [1, 1]),
    ] {
        let manifests = read_case("many-replicas").replace("{ maxUnavailable: 6 }", written);
        let cell = cell(&manifests, json!({ "server": { "replicas": replica_count } })).unwrap();
        let limits = &get_fitted(&cell, "Deployment/web")["spec"]["strategy"]["rollingUpdate"];
        assert_eq!([&limits["maxSurge"], &limits["maxUnavailable"]], expected, "{written}");
    }
    let unscaled = get_fitted(&cell(NGINX, json!({})).unwrap(), "Deployment/web");
    assert_eq!(unscaled["spec"]["strategy"], Value::Null);
}

#[test]
fn budget_allows_an_eviction_exactly_if_production_does() {
    for (key, written, expected) in [
        ("minAvailable", "15", 4),
        ("minAvailable", "19", 5),
        ("minAvailable", "90%", 5),
        ("minAvailable", "1", 1),
        ("minAvailable", "20", 6),
        ("maxUnavailable", "10", 3),
        ("maxUnavailable", "0", 0),
    ] {
        let manifests =
            read_case("many-replicas").replace("minAvailable: 15", &format!("{key}: {written}"));
        let budget = get_fitted(&cell(&manifests, json!({})).unwrap(), "PodDisruptionBudget/web");
        assert_eq!(budget["spec"][key], expected, "{key}: {written}");
    }
}

fn build_patch(manifests: &str, replicas: u16) -> Value {
    let cell = cell(manifests, json!({})).unwrap();
    let advised = ServerSettings { pre_stop: Period::seconds(7), replicas, ..cell.server };
    cell.app.unwrap().patch(&advised).unwrap()
}

#[test]
fn patch_mentions_replicas_only_above_the_production_count() {
    let manifests = read_case("many-replicas");
    let autoscaled = format!(
        "{manifests}---\nkind: HorizontalPodAutoscaler\nspec: {{ scaleTargetRef: {{ name: web }} }}"
    );
    for manifests in [&manifests, &autoscaled] {
        let patched =
            [6, 10, 20, 21].map(|count| build_patch(manifests, count)["spec"]["replicas"].as_u64());
        assert_eq!(patched, [None, None, None, Some(21)]);
    }
}

#[test]
fn patch_has_only_the_hook_and_the_namespace_as_written() {
    let with_namespace = |manifests: &str, count| {
        manifests.replacen("  name: web\n", "  name: web\n  namespace: shop\n", count)
    };
    let hook =
        json!({ "name": "nginx", "lifecycle": { "preStop": { "sleep": { "seconds": 7 } } } });
    let zero_grace = NGINX
        .replace("      containers:", "      terminationGracePeriodSeconds: 0\n      containers:");
    let patch = build_patch(&with_namespace(&zero_grace, 1), 2);
    assert_eq!(patch["metadata"], json!({ "name": "web", "namespace": "shop" }));
    assert_eq!(patch["spec"], json!({ "template": { "spec": { "containers": [hook] } } }));

    let inferred = format!("{NGINX}---\nkind: Secret\nmetadata: {{ name: a, namespace: shop }}");
    assert_eq!(build_patch(&inferred, 2)["metadata"], json!({ "name": "web" }));
}
