//! The trigger's target must be a replica that has traffic.

use std::net::SocketAddr;

use lab_analysis::{
    Member, TriggerKind,
    judge::Decision::{Fails, Holds, Void},
};
use lab_model::event::{Body, NodeEvent, Outcome, Route, SharedConnect};

use crate::{Record, assert_decided};

/// As under `sessionAffinity: ClientIP`, when every client is bound to another replica.
fn divert_traffic(record: Record) -> Record {
    record.with_runs(|run| {
        let target = run.target();
        let other = run.begin.scene.replicas.iter().find(|replica| **replica != target).unwrap();
        for event in run.events.iter_mut() {
            match &mut event.body {
                Body::Node { what: NodeEvent::Routed(route), .. }
                    if route.backend.ip() == target.ip =>
                {
                    route.backend.set_ip(other.ip);
                }
                Body::Request(request) => request.answered_by = Some(other.pod.clone()),
                _ => {}
            }
        }
    })
}

#[test]
fn clean_run_is_void_if_its_target_served_no_request() {
    let record = divert_traffic(Record::open("graceful-deletion"));
    assert_decided(&record, Void, "target served no request");

    let failing = record.with(|event| {
        if let Body::Request(request) = &mut event.body {
            request.outcome = Outcome::Status(503);
        }
    });
    assert_decided(&failing, Fails, "");
}

#[test]
fn clean_mixed_run_is_void_if_only_other_replicas_had_kept_connections() {
    let with_reuse = |on_target: bool, on_others: bool| {
        let mut record = Record::open("graceful-deletion").with_runs(|run| {
            let target = Some(run.target().pod);
            for event in run.events.iter_mut() {
                if let Body::Request(request) = &mut event.body
                    && if request.answered_by == target { on_target } else { on_others }
                {
                    let began = event.stamp.earliest;
                    request.shared = Some(SharedConnect { began, in_backoff: false });
                }
            }
        });
        let clients = &mut record.head.cell.clients;
        (clients.connections, clients.new_connection_share) = (8, 0.5);
        record
    };
    assert_decided(&with_reuse(false, true), Void, "target had no keep-alive connection");
    assert_decided(&with_reuse(true, true), Holds, "");
    assert_decided(&with_reuse(false, false), Holds, "");
}

#[test]
fn target_is_a_replica_with_traffic() {
    let mut record = Record::open("graceful-deletion");
    let mut scene = record.runs.remove(0).begin.unwrap().scene;
    let (oldest, newest) = (scene.replicas[0].clone(), scene.replicas[1].clone());
    assert_ne!(oldest.node, newest.node);
    let create_route = |client: &Member, replica: &Member| Route {
        client: SocketAddr::new(client.ip, 1),
        service: scene.service,
        backend: SocketAddr::new(replica.ip, scene.target_port),
    };
    let kept = [(0, &oldest), (1, &oldest), (2, &newest)]
        .map(|(index, replica)| create_route(&scene.clients[index], replica));
    scene.recent_backends = [newest.ip].into();

    for held in [Vec::new(), kept.to_vec()] {
        scene.held = held;
        for kind in [TriggerKind::PodDeletion, TriggerKind::NodeDrain] {
            record.head.cell.trigger.kind = kind;
            assert_eq!(record.head.cell.plan(&scene).list_targets(&scene), [&newest], "{kind:?}");
        }
    }
}
