//! `trigger.target` as the name of a workload.

use lab_analysis::{Plan, Scene};
use lab_model::act::Act;
use serde_json::{Value, json};

use crate::{assert_refused, cell, read_case};

fn build_flags(kind: &str, target: &str) -> Value {
    json!({ "server": { "service": "web" }, "trigger": { "kind": kind, "target": target } })
}

fn build_plan(kind: &str, target: &str) -> Plan {
    let cell = cell(&read_case("several-services"), build_flags(kind, target)).unwrap();
    let list_members =
        |pod| json!([{ "pod": pod, "node": "worker", "ip": "10.0.0.1", "netns": 1, "pid": 1 }]);
    let has_dependency = cell.app.as_ref().unwrap().dependency.is_some();
    let scene: Scene = serde_json::from_value(json!({
        "service": "10.96.0.1:80", "target_port": 80, "nodes": ["worker"], "clients": [],
        "replicas": list_members("web-0"),
        "dependencies": if has_dependency { list_members("cart-0") } else { json!([]) },
    }))
    .unwrap();
    cell.plan(&scene)
}

#[test]
fn each_documented_trigger_aims_at_the_named_workload() {
    for kind in [
        "pod-deletion",
        "rolling-update",
        "crash",
        "freeze-process",
        "cpu-throttle",
        "rst",
        "blackhole",
    ] {
        for target in ["web", "cart"] {
            let plan = build_plan(kind, &format!("deployment/{target}"));
            let evidence = format!("{:?} {:?}", plan.acts, plan.proof);
            assert!(evidence.contains(&format!("{target}-0")), "{kind}: {evidence}");
        }
    }
    assert_eq!(build_plan("rolling-update", "web").acts, [Act::Roll]);
    assert_eq!(build_plan("rolling-update", "cart").acts, [Act::RollDependency]);
}

#[test]
fn target_that_cannot_be_rolled_is_refused() {
    let manifests = read_case("several-services");
    for (field, reason) in [
        ("updateStrategy: { type: OnDelete }", "Deployment/cart: its strategy is OnDelete"),
        ("updateStrategy: { rollingUpdate: { partition: 1 } }", "`partition`"),
        ("paused: true", "paused"),
    ] {
        assert_refused(
            &manifests.replace("replicas: 1", field),
            build_flags("rolling-update", "cart"),
            reason,
        );
    }
    let with_pod = manifests + "---\n{ apiVersion: v1, kind: Pod, metadata: { name: bare } }";
    assert_refused(&with_pod, build_flags("rolling-update", "bare"), "bare Pod");
}
