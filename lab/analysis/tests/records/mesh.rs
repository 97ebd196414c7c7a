//! Real records of both flavors of Istio, as they are and doctored.

use std::net::SocketAddr;

use lab_analysis::judge::Decision;
use lab_model::{
    Order, Span, TUNNEL_PORT,
    event::{Body, NodeEvent, PodEvent, ProxyEvent, Route},
    fault::Direction,
};

use crate::{Record, assert_decided, shift};

const MESH: [&str; 4] =
    ["sidecar-deletion-http", "sidecar-deny-http", "ambient-deletion", "ambient-reset"];

impl Record {
    fn without_of_proxies(self, unwanted: impl Fn(&ProxyEvent) -> bool) -> Self {
        self.without(|event| matches!(&event.body, Body::Proxy { what, .. } if unwanted(what)))
    }
}

#[test]
fn the_cells_hold_whatever_the_order_of_their_events() {
    for name in MESH {
        let mut record = Record::open(name);
        let verdict = assert_decided(&record, Decision::Holds, "");
        record.runs.iter_mut().for_each(|run| fastrand::Rng::with_seed(1).shuffle(&mut run.events));
        assert_eq!(record.verdict(), verdict);
    }
}

#[test]
fn the_proxies_name_the_backend_that_signed_each_answer() {
    for name in MESH {
        for timeline in Record::open(name).runs.iter().filter_map(|run| run.timeline()) {
            let served: Vec<_> = timeline.calls.iter().filter(|call| call.succeeded()).collect();
            assert!(served.len() > 50);
            for call in served {
                let chosen = timeline.find_backend(call);
                assert_eq!(chosen.map(|it| it.0), call.request.answered_by.as_ref(), "{call:?}");
            }
        }
    }
}

#[test]
fn requests_confirm_a_sidecars_stamps_and_refute_them_moved_earlier() {
    let sent_after_the_drop = |record: Record| {
        let late = |timeline: lab_analysis::Timeline<'_>| {
            let pod = timeline.plan.target.as_ref().unwrap();
            let is_late = |call: &&lab_analysis::timeline::Call<'_>| {
                let dropped = timeline.dropped(&call.client.node, pod, timeline.trigger()).unwrap();
                call.route.is_some_and(|(sent, backend)| {
                    Some(backend) == timeline.backend(pod) && sent.order(&dropped) == Order::After
                })
            };
            timeline.calls.iter().filter(is_late).count()
        };
        record.runs.iter().filter_map(|run| run.timeline()).map(late).sum::<usize>()
    };
    let record = Record::open("sidecar-deletion-http");
    assert_eq!(sent_after_the_drop(record.clone()), 0);
    let moved = record.with(|event| {
        if matches!(event.body, Body::Proxy { what: ProxyEvent::Backends(_), .. }) {
            shift(event, Span::millis(-50));
        }
    });
    assert!(sent_after_the_drop(moved) > 0);
}

#[test]
fn a_proxy_that_never_drops_the_pod_is_not_excused_by_kube_proxy() {
    for name in ["sidecar-deletion-http", "ambient-deletion"] {
        let stuck =
            Record::open(name).without_of_proxies(|it| matches!(it, ProxyEvent::Backends(_)));
        assert_decided(&stuck, Decision::Extend, "had not dropped");
    }
}

#[test]
fn traffic_that_went_past_the_mesh_voids_the_run() {
    let steered = Record::open("ambient-reset").with_runs(|run| {
        let scene = &run.begin.scene;
        let (client, replica) = (&scene.clients[0], &scene.replicas[0]);
        let route = Route {
            client: SocketAddr::new(client.ip, 1),
            service: scene.service,
            backend: SocketAddr::new(replica.ip, scene.target_port),
        };
        run.add(Span(0), Body::Node { node: client.node.clone(), what: NodeEvent::Routed(route) });
    });
    assert_decided(&steered, Decision::Void, "did not go through the mesh: kube-proxy's rules");

    for (way, why) in
        [(Direction::Outbound, "no proxy logged"), (Direction::Inbound, "past its proxy")]
    {
        let unlogged = Record::open("sidecar-deletion-http").without_of_proxies(
            |it| matches!(it, ProxyEvent::Request(line) if line.direction == way),
        );
        assert_decided(&unlogged, Decision::Void, why);
    }
    let untunnelled = Record::open("ambient-reset")
        .with_runs(|run| run.begin.scene.mesh.as_mut().unwrap().tunnels.clear())
        .without_of_pods(
            |it| matches!(it, PodEvent::Connected(flow) if flow.remote.port() == TUNNEL_PORT),
        );
    assert_decided(&untunnelled, Decision::Void, "past its proxy");
}

#[test]
fn a_rule_on_the_applications_port_hits_nothing_and_points_to_the_tunnels() {
    let verdict =
        assert_decided(&Record::open("ambient-application-port"), Decision::Void, "hit nothing");
    assert!(
        verdict.why.contains("port 8080") && verdict.why.contains("`port: 15008`"),
        "{verdict}"
    );
}

#[test]
fn a_denial_is_allowed_only_while_its_proxy_has_the_policy() {
    let is_update = |it: &ProxyEvent| *it == ProxyEvent::PolicyUpdated;
    let unseen = Record::open("sidecar-deny-http").without_of_proxies(is_update);
    assert_decided(&unseen, Decision::Void, "no proxy was seen to take up the policy");
    let late = Record::open("sidecar-deny-http").with(|event| {
        if matches!(&event.body, Body::Proxy { what, .. } if is_update(what)) {
            shift(event, Span::millis(500));
        }
    });
    assert_decided(&late, Decision::Fails, "denied it");
}

#[test]
fn the_record_has_the_tables_of_both_the_mesh_and_the_fault() {
    let mut record = Record::open("ambient-reset");
    let tally = record.events().find_map(|event| match &event.body {
        Body::Pod { what: PodEvent::Tallied(tally), .. } => Some(tally.dumps[0].text.clone()),
        _ => None,
    });
    let tables = tally.unwrap();
    assert!(
        ["*nat", "ISTIO_", "*filter", "LAB-FAULT-IN"].iter().all(|it| tables.contains(it)),
        "{tables}"
    );
    let counts = |it: &Body| matches!(it, Body::Proxy { what: ProxyEvent::Counters(all), .. } if !all.is_empty());
    assert!(record.events().any(|event| counts(&event.body)));
}

#[test]
fn sidecar_answer_is_dated_by_the_end_of_its_request() {
    let text = Record::open("sidecar-exits-first").verdict().to_string();
    let proof = text.lines().find(|line| line.contains("answered it itself")).unwrap();
    assert!(proof.find("answered it itself") > proof.find(" stopped"), "{proof}");
}
