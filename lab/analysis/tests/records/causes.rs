//! Causes and steps in situations that the quick cells do not reach, doctored from those that do.

use std::{collections::BTreeSet, net::SocketAddr};

use lab_analysis::{
    explain::{self, Kind},
    judge::Decision::{self, Fails, Holds},
};
use lab_model::{
    Instant, Period, PodName, Span,
    act::{Act, Instruction, Process, Restraint},
    event::{ApiEvent, Body, Flow, NodeEvent, Outcome, PodEvent, Request, Route, SharedConnect},
};

use crate::{Patient, Record, assert_decided, explain::assert_never_explained_otherwise};

const KEPT_PORT: u16 = 7;

#[track_caller]
fn assert_caused(record: Record, decision: Decision, cause: &str) {
    assert_never_explained_otherwise(&record.runs[0]);
    let verdict = assert_decided(&record.expecting("kind: events"), decision, "");
    let mut causes = verdict.runs.iter().flat_map(|run| &run.causes);
    assert!(causes.any(|it| it.cause.contains(cause)), "{verdict}");
}

/// The first client's first request from `after` the fault on, or else its last.
fn request<'a>(run: &'a mut Patient<'_>, after: Span) -> &'a mut Request {
    let (client, from) = (&run.begin.scene.clients[0].pod, run.fault + after);
    let own = run.events.iter_mut().filter_map(|event| match &mut event.body {
        Body::Request(request) if request.client == *client => Some(request),
        _ => None,
    });
    own.min_by_key(|it| (it.due < from, it.due.0.abs_diff(from.0))).unwrap()
}

/// Fails one request on a connection to the target that is older than the run.
fn fail_kept(run: &mut Patient<'_>, after: Span, outcome: Outcome) -> Route {
    let scene = &run.begin.scene;
    let route = Route {
        client: SocketAddr::new(scene.clients[0].ip, KEPT_PORT),
        service: scene.service,
        backend: SocketAddr::new(run.target().ip, scene.target_port),
    };
    run.begin.scene.held.push(route);
    let request = request(run, after);
    let shared = SharedConnect { began: Instant(1), in_backoff: false };
    (request.port, request.shared, request.outcome) = (Some(KEPT_PORT), Some(shared), outcome);
    route
}

fn not_deleted() -> Record {
    Record::open("abrupt-deletion")
        .without(|it| matches!(&it.body, Body::Api(ApiEvent::Pod(state)) if state.deleting))
}

fn graceful(doctor: impl FnMut(&mut Patient<'_>)) -> Record {
    Record::open("graceful-deletion").with_runs(doctor)
}

#[test]
fn a_kept_connection_may_fail_only_once_its_pod_stops() {
    let failing = |name, after, outcome| {
        Record::open(name).with_runs(|run| _ = fail_kept(run, Span::millis(after), outcome))
    };
    assert_caused(failing("abrupt-deletion", 900, Outcome::Timeout), Holds, "outlived its pod");
    assert_caused(failing("graceful-deletion", 900, Outcome::Timeout), Fails, "unexplained");
    assert_caused(failing("graceful-deletion", 900, Outcome::Reset), Fails, "unexplained");
    assert_caused(failing("graceful-deletion", 900, Outcome::Status(503)), Fails, "with an error");
    assert_caused(failing("abrupt-deletion", 900, Outcome::Status(503)), Holds, "with an error");
}

#[test]
fn a_close_that_crosses_a_request_is_allowed_only_in_a_shutdown() {
    let crossed = |after, client_after| {
        graceful(|run| {
            let Route { client, backend, .. } = fail_kept(run, after, Outcome::Reset);
            let what = PodEvent::Closed(Flow { local: backend, remote: client });
            run.add(after, Body::Pod { netns: run.target().netns, what });
            let what = PodEvent::Closed(Flow { local: client, remote: run.begin.scene.service });
            run.add(
                after + client_after,
                Body::Pod { netns: run.begin.scene.clients[0].netns, what },
            );
        })
    };
    assert_caused(crossed(Span::seconds(1), Span(1)), Holds, "that a shutdown closed");
    assert_caused(crossed(Span::seconds(1), Span(-1)), Fails, "unexplained");
    assert_caused(crossed(Span::millis(-50), Span(1)), Fails, "crossed by the server's close");
}

#[test]
fn a_backoff_is_allowed_if_its_connect_was() {
    // A request after the heal fails on the connect of an earlier one, which ended as `outcome`.
    let backing_off = |outcome| {
        Record::open("reset").with_runs(|run| {
            let after = Span::millis(if outcome == Outcome::Ok { -50 } else { 500 });
            let Request { port, due: began, .. } = *request(run, after);
            let last = request(run, Span::millis(2030));
            last.shared = Some(SharedConnect { began, in_backoff: true });
            (last.port, last.outcome) = (port, Outcome::Refused);
        })
    };
    assert_caused(backing_off(Outcome::Refused), Holds, "in backoff");
    assert_caused(backing_off(Outcome::Ok), Fails, "unexplained");
}

#[test]
fn a_stale_entry_needs_an_earlier_connection_from_its_port() {
    let routed_at = |times: &'static [i64]| {
        Record::open("abrupt-deletion").with_runs(|run| {
            let route = fail_kept(run, Span::millis(900), Outcome::Timeout);
            let (fault, node) = (run.fault, run.begin.scene.clients[0].node.clone());
            let request = request(run, Span::millis(900));
            request.shared = None;
            let body = Body::Request(request.clone());
            let sent = run.events.iter().find(|it| it.body == body).unwrap().stamp.latest - fault;
            for &before in times {
                let what = NodeEvent::Routed(route);
                run.add(sent + Span::millis(-before), Body::Node { node: node.clone(), what });
            }
        })
    };
    assert_caused(routed_at(&[0, 900]), Holds, "stale conntrack entry");
    assert_caused(routed_at(&[0]), Fails, "unexplained");
    let window = "kind: window, start: { from: intake }, end: { from: deletion, band: [0, 700ms] }";
    assert_decided(&routed_at(&[0, 900]).expecting(window), Holds, "");
    assert_decided(&routed_at(&[0]).expecting(window), Fails, "outside the window");
}

#[test]
fn a_syn_that_found_no_backend_explains_a_timeout_though_the_next_was_routed() {
    let routed_after = |delay| {
        graceful(|run| {
            let route = fail_kept(run, Span::millis(500), Outcome::Timeout);
            let node = run.begin.scene.clients[0].node.clone();
            let request = request(run, Span::millis(500));
            request.shared = None;
            let body = Body::Request(request.clone());
            let stamp = &mut run.events.iter_mut().find(|it| it.body == body).unwrap().stamp;
            stamp.latest = stamp.earliest + Span::millis(1001);
            let began = stamp.earliest - run.fault;
            let emptied = NodeEvent::Commit { generation: 0, backends: Vec::new() };
            run.add(began + Span(-1), Body::Node { node: node.clone(), what: emptied });
            run.add(began + delay, Body::Node { node, what: NodeEvent::Routed(route) });
        })
    };
    let unexplained = |delay| routed_after(delay).verdict().runs[0].unexplained;
    assert_caused(routed_after(Span::seconds(1)), Fails, "no backend left");
    assert_eq!((unexplained(Span::seconds(1)), unexplained(Span::millis(1))), (0, 1));
}

#[test]
fn a_timeout_at_a_stalled_pod_has_that_cause() {
    let stalled = graceful(|run| {
        fail_kept(run, Span::millis(900), Outcome::Timeout);
        let instruction = Instruction::Stall(Period::seconds(1));
        run.add(Span(1), Body::Act(Act::Instruct { pods: vec![run.target().pod], instruction }));
    });
    assert_caused(stalled, Fails, "a stalled backend");
}

#[test]
fn a_timeout_at_a_throttled_pod_or_without_redis_has_that_cause_only_within_the_hold() {
    let kind = |name, act: fn(&Patient<'_>) -> Act, after| {
        let record = Record::open(name).with_runs(|run| {
            run.begin.plan.target = Some(run.begin.scene.replicas[0].pod.clone());
            fail_kept(run, Span::millis(after), Outcome::Timeout);
            run.events.retain(|event| !matches!(event.body, Body::Act(_)));
            run.begin.plan.acts = vec![act(run)];
            run.add(Span(0), Body::Act(act(run)));
        });
        assert_never_explained_otherwise(&record.runs[0]);
        let timeline = record.runs[0].timeline().unwrap();
        let call = timeline.failures().find(|call| call.request.port == Some(KEPT_PORT)).unwrap();
        explain::fate(&timeline, call).kind().unwrap()
    };
    fn restrain(pod: PodName, restraint: Restraint) -> Act {
        Act::Restrain { process: Process::Pod(pod), restraint, hold: Period::seconds(1) }
    }
    const THROTTLE: Restraint =
        Restraint::Throttle { quota: Period::millis(1), period: Period::seconds(1) };
    let throttle = |run: &Patient<'_>| restrain(run.target().pod, THROTTLE);
    assert_eq!(kind("graceful-deletion", throttle, 900), Kind::Throttled);
    assert_eq!(kind("graceful-deletion", throttle, 1100), Kind::Unexplained);
    let freeze =
        |run: &Patient<'_>| restrain(run.begin.scene.redis.clone().unwrap().pod, Restraint::Freeze);
    assert_eq!(kind("redis-blackhole-restarts-short", freeze, 900), Kind::RedisAway);
}

#[test]
fn a_pod_that_was_killed_or_exited_unasked_crashed() {
    let signalled_with = |number| {
        not_deleted().with(|event| match &mut event.body {
            Body::Pod { what: PodEvent::Signalled { signal, .. }, .. } => *signal = number,
            Body::Pod { what: PodEvent::Exited { status, .. }, .. } if number == 9 => *status = 9,
            _ => {}
        })
    };
    assert_caused(signalled_with(9), Holds, "crashed");
    let kinds = |record: Record| {
        let timeline = record.runs[0].timeline().unwrap();
        timeline
            .failures()
            .map(|call| explain::fate(&timeline, call).kind())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(kinds(signalled_with(18)), [Some(Kind::Crashed)].into());
    let unheard = not_deleted().without_of_pods(|it| matches!(it, PodEvent::Signalled { .. }));
    assert_eq!(kinds(unheard), [Some(Kind::Unexplained)].into());
}

#[test]
fn a_new_pod_that_gets_a_syn_before_it_listens_has_that_cause() {
    let early = graceful(|run| {
        let mut route = fail_kept(run, Span(0), Outcome::Refused);
        route.backend.set_ip(
            run.events
                .iter()
                .rev()
                .find_map(|event| match &event.body {
                    Body::Api(ApiEvent::Pod(state)) if state.ready && !state.deleting => state.ip,
                    _ => None,
                })
                .unwrap(),
        );
        let request = request(run, Span(0));
        request.shared = None;
        let body = Body::Request(request.clone());
        let at = run.events.iter().find(|it| it.body == body).unwrap().stamp.latest - run.fault;
        let client = run.begin.scene.clients[0].clone();
        run.add(at + Span(-1), Body::Node { node: client.node, what: NodeEvent::Routed(route) });
        let flow = Flow { local: route.client, remote: route.service };
        let what = PodEvent::ConnectFailed { flow, errno: 111 };
        run.add(at, Body::Pod { netns: client.netns, what });
    });
    assert_caused(early, Fails, "did not listen yet");
}

#[test]
fn a_pod_that_listens_again_need_not_be_dropped_and_may_fail_no_more() {
    let restarted = |after| {
        let record = not_deleted().without_commits();
        record.with_runs(|run| {
            let what = PodEvent::Listening(run.begin.scene.target_port);
            let netns = run.target().netns;
            let closed =
                Body::Pod { netns, what: PodEvent::ListenerClosed(run.begin.scene.target_port) };
            let closed = run.events.iter().find(|it| it.body == closed).unwrap().stamp.latest;
            run.add(closed - run.fault + after, Body::Pod { netns, what });
        })
    };
    let verdict = assert_decided(&restarted(Span::seconds(1)), Holds, "");
    assert!(verdict.runs.iter().all(|run| run.propagation.is_empty()));
    assert!(verdict.to_string().contains("listening again"));
    assert_decided(&restarted(Span(1)), Fails, "unexplained");
}

#[test]
fn a_new_replica_is_added_by_a_node_before_its_first_packet_from_there() {
    let verdict = Record::open("graceful-deletion").verdict();
    let mut packets = 0;
    for run in &verdict.runs {
        let [arrival] = &run.arrivals[..] else { panic!("{verdict}") };
        assert!(arrival.ready_ns.is_some() && arrival.nodes.len() == 3, "{verdict}");
        for node in arrival.nodes.iter().filter(|it| it.first_packet_ns.is_some()) {
            assert!(node.latest_ns.is_some() && Some(node.earliest_ns) <= node.first_packet_ns);
            packets += 1;
        }
    }
    assert!(packets > 0 && verdict.to_string().contains("first packet from"), "{verdict}");
}
