use lab_model::{
    Source, Stamp,
    event::{ApiEvent, Body, Event, NodeEvent},
};
use serde_json::json;

use super::*;

const SERVICE: &str = "10.96.0.9:80";
const BACKEND: &str = "10.244.1.2:8080";

fn create_world() -> World {
    let yaml =
        "{ trigger: { kind: pod-deletion }, cluster: { minSyncPeriod: 60s, syncPeriod: 1h } }";
    let cell = Cell::parse(yaml, "test").unwrap();
    World::new(&cell, SERVICE.parse().unwrap(), ["node".into()].into_iter())
}

fn apply(world: &mut World, body: Body) {
    world.apply(&Event { stamp: Stamp::now(Source::Watch), body });
}

fn apply_pod(world: &mut World, name: &str) {
    let state = json!({
        "pod": name, "role": "server", "ip": "10.244.1.2", "ready": true, "deleting": false,
        "container": name,
    });
    apply(world, Body::Api(ApiEvent::Pod(serde_json::from_value(state).unwrap())));
}

#[test]
fn pod_with_a_reused_address_inherits_no_connections() {
    let mut world = create_world();
    apply_pod(&mut world, "old");
    let [client, service, backend] =
        ["10.244.2.2:40000", SERVICE, BACKEND].map(|address| address.parse().unwrap());
    let what = NodeEvent::Routed(Route { client, service, backend });
    let routed = Body::Node { node: "node".into(), what };
    let count_connections = |world: &World| (world.reached.len(), world.routes.len());
    apply(&mut world, routed.clone());
    assert_eq!(count_connections(&world), (1, 1));

    apply_pod(&mut world, "new");
    assert_eq!(count_connections(&world), (0, 0));

    apply(&mut world, routed);
    // The old pod's object can still list the address.
    ["old", "new"].into_iter().for_each(|name| apply_pod(&mut world, name));
    assert_eq!(count_connections(&world), (1, 1));
}

#[test]
fn attach_error_is_kept_while_its_container_runs() {
    let mut world = create_world();
    apply_pod(&mut world, "pod");
    world.note_attach_error("pod".into(), "node".into(), "permission denied".into());
    let error = world.require_attached().unwrap_err();
    assert_eq!(error.to_string(), "on node: permission denied");
    apply(&mut world, Body::Api(ApiEvent::PodGone("pod".into())));
    world.require_attached().unwrap();
}
