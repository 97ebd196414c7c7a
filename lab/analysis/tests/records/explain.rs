//! No request gets a wrong cause: not in cells whose cause is known, and not when events are missing.

use std::{
    collections::{BTreeSet, HashSet},
    mem::{Discriminant, discriminant},
};

use lab_analysis::{
    explain::{self, Fate, Kind, RequestId, Story},
    judge::Explanation,
    record::Run,
};
use lab_model::{
    Span,
    event::{ApiEvent, Body, Event, NodeEvent, PodEvent, ProxyEvent},
};

use crate::Record;

/// Each real record, with the causes that its trigger can have. The first must occur.
const BY_CONSTRUCTION: [(&str, &[Kind]); 14] = [
    ("abrupt-deletion", &[Kind::ClosedBackend, Kind::ClosedByShutdown]),
    ("graceful-deletion", &[]),
    ("idle-connections", &[]),
    ("reset", &[Kind::FaultReset]),
    ("blackhole", &[Kind::FaultDropped]),
    ("grpc-deletion", &[Kind::Backoff, Kind::ClosedBackend]),
    ("sidecar-deletion-http", &[Kind::ClosedBackend, Kind::Answered]),
    ("idle-race", &[Kind::CloseCrossed]),
    ("lost-node-hangs-fixed", &[Kind::FaultSilenced, Kind::FaultDropped, Kind::Backoff]),
    ("sidecar-exits-first", &[Kind::SidecarStopped]),
    ("sidecar-deny-http", &[Kind::MeshDenied]),
    ("ambient-deletion", &[Kind::Backoff, Kind::ClosedBackend]),
    ("ambient-reset", &[Kind::Backoff, Kind::FaultReset]),
    ("redis-blackhole-restarts-short", &[Kind::NoBackend, Kind::RedisAway, Kind::Answered]),
];

#[derive(PartialEq, Eq, Hash)]
enum EventKind {
    Api(Discriminant<ApiEvent>),
    Node(Discriminant<NodeEvent>),
    Pod(Discriminant<PodEvent>),
    Proxy(Discriminant<ProxyEvent>),
    Other(Discriminant<Body>),
}

fn kind_of(event: &Event) -> EventKind {
    match &event.body {
        Body::Api(what) => EventKind::Api(discriminant(what)),
        Body::Node { what, .. } => EventKind::Node(discriminant(what)),
        Body::Pod { what, .. } => EventKind::Pod(discriminant(what)),
        Body::Proxy { what, .. } => EventKind::Proxy(discriminant(what)),
        other => EventKind::Other(discriminant(other)),
    }
}

/// The cause of each request, and of the connect behind it.
fn causes(run: &Run) -> Vec<(RequestId, Option<[Kind; 2]>)> {
    let timeline = run.timeline().unwrap();
    let each = timeline.calls.iter().map(|call| {
        let kinds = explain::fate(&timeline, call).cause().map(|it| [it.kind(), it.root().kind()]);
        (RequestId::of(0, call), kinds)
    });
    each.collect()
}

/// Takes each kind of event out of a run in turn. Gives how many kinds some cause needed.
#[track_caller]
pub(crate) fn assert_never_explained_otherwise(run: &Run) -> usize {
    let (before, mut tried, mut needed) = (causes(run), HashSet::new(), 0);
    for removed in run.events.iter().filter(|event| tried.insert(kind_of(event))) {
        let mut without = run.clone();
        without.events.retain(|event| kind_of(event) != kind_of(removed));
        let after = causes(&without);
        for ((id, was), (_, is)) in before.iter().zip(&after) {
            assert!(is.is_none() || is == was, "{id} was {was:?}, and {is:?} with no {removed:?}");
        }
        needed += usize::from(!after.is_empty() && after != before);
    }
    needed
}

#[test]
fn without_one_kind_of_event_a_request_has_its_cause_or_none() {
    for (name, kinds) in BY_CONSTRUCTION {
        let needed: usize =
            Record::open(name).runs.iter().map(assert_never_explained_otherwise).sum();
        assert_eq!(needed > 0, !kinds.is_empty(), "{name}");
    }
}

#[test]
fn where_the_cause_is_known_by_construction_no_request_has_another() {
    for (name, kinds) in BY_CONSTRUCTION {
        let all = Explanation::of(&Record::open(name).verdict());
        let explained = all.causes.iter().filter(|it| it.kind != Kind::Unexplained);
        let found: BTreeSet<_> = explained.map(|it| it.kind).collect();
        assert!(found.iter().all(|kind| kinds.contains(kind)), "{all}");
        assert!(kinds.first().is_none_or(|kind| found.contains(kind)), "{all}");
        assert!(all.unexplained * 100 <= all.failures, "{all}");
        assert_eq!(all.causes.iter().map(|it| it.requests).sum::<usize>(), all.failures);
    }
}

#[test]
fn the_masked_requests_of_a_black_hole_are_those_that_waited_for_a_second_syn() {
    let record = Record::open("blackhole");
    let mut slow = 0;
    for run in &record.runs {
        let timeline = run.timeline().unwrap();
        for call in timeline.calls.iter().filter(|call| call.succeeded()) {
            let fate = explain::fate(&timeline, call);
            let is_slow = call.stamp.width() >= Span::millis(990);
            assert_eq!(matches!(fate, Fate::Masked(..)), is_slow, "{call:?}");
            slow += usize::from(is_slow);
        }
    }
    let all = Explanation::of(&record.verdict());
    let [group] = &all.masked[..] else { panic!("{all}") };
    assert_eq!((group.kind, group.requests), (Kind::FaultDropped, slow));
}

#[test]
fn a_story_has_its_proof_in_order() {
    let record = Record::open("abrupt-deletion");
    let timeline = record.runs[0].timeline().unwrap();
    let story = Story::new(1, &timeline, timeline.failures().next().unwrap());
    let mut facts = story.facts.iter();
    for what in ["got SIGTERM", "closed its listener", "sent the SYN to", "dropped server"] {
        assert!(facts.any(|it| it.proves && it.what.contains(what)), "no `{what}` in {story}");
    }
    assert!(story.facts.iter().any(|it| it.what.contains("Connection refused")), "{story}");
    assert_eq!(story.id.to_string().parse::<RequestId>().unwrap(), story.id);
}
