//! Clocks of other kernels: simulated ones alone, and real runs as if each node had had its own.

use std::collections::HashMap;

use lab_analysis::{
    explain::{self, Kind},
    judge::Decision,
    record::{End, Run},
};
use lab_model::{
    ClockId, Instant, NodeName, Order, Source, Span, Stamp,
    clock::{Clocks, Drift, MAX_DRIFT, RoundTrip},
    event::{ApiEvent, Body, Event, NodeEvent, PodEvent},
    fault::Gate,
    protocol::Command,
};
use proptest::prelude::*;

use crate::{Record, assert_decided, seeded};

const DAY: Span = Span::seconds(86_400);

/// A kernel's clock, and the pipe to its agent.
struct Kernel {
    ahead: Span,
    /// Its rate changes from the first to the second at `bend`.
    drifts: [Drift; 2],
    bend: Instant,
    /// The least delay each way.
    delays: [Span; 2],
    random: fastrand::Rng,
}

impl Kernel {
    fn new(seed: u64, bend: Instant, most_drift: Drift, most_delay: Span) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            ahead: Span(random.i64(0..DAY.0)),
            drifts: [(); 2].map(|()| Drift(random.i32(-most_drift.0..=most_drift.0))),
            delays: [(); 2].map(|()| Span(random.i64(0..=most_delay.0))),
            bend,
            random,
        }
    }

    fn reads(&self, at: Instant) -> Instant {
        at + self.ahead + self.drifts[usize::from(at > self.bend)].over(at - self.bend)
    }

    fn round_trip(&mut self, asked: Instant) -> RoundTrip {
        let [there, back] = self.delays.map(|least| {
            let stall = if self.random.u8(..20) == 0 { Span::millis(50) } else { least };
            least + Span(self.random.i64(0..=stall.0))
        });
        RoundTrip { asked, read: self.reads(asked + there), answered: asked + there + back }
    }

    /// Has its clock read four times a second.
    fn join(&mut self, clocks: &mut Clocks, node: NodeName, [from, to]: [Instant; 2]) -> ClockId {
        let id = clocks.add(node, self.round_trip(from));
        for asked in (from.0..to.0).step_by(Span::millis(250).0 as usize).skip(1) {
            clocks.note(id, self.round_trip(Instant(asked)));
        }
        id
    }

    /// The event as its agent would have reported it.
    fn reported(&self, id: ClockId, mut event: Event) -> Event {
        let mut instants = vec![&mut event.stamp.earliest, &mut event.stamp.latest];
        match &mut event.body {
            Body::Request(it) => {
                instants.push(&mut it.due);
                instants.extend(it.shared.as_mut().map(|it| &mut it.began));
            }
            Body::Pod { what: PodEvent::GateSet(gate), .. } => {
                instants.extend([&mut gate.start, &mut gate.end]);
            }
            _ => {}
        }
        instants.into_iter().for_each(|it| *it = self.reads(*it));
        event.stamp.clock = id;
        event
    }
}

/// Instants on two kernels, some outside the round trips: each as it was, and as it is recorded.
fn instants(seed: u64) -> Vec<(Instant, Stamp)> {
    let (start, mut random) = (Instant(0) + DAY, fastrand::Rng::with_seed(seed));
    let end = start + Span::millis(random.i64(0..20_000));
    let times =
        Vec::from_iter((0..20).map(|_| Instant(random.u64(start.0 - 1_000_000_000..=end.0))));
    let (mut clocks, mut truths, mut events) = (Clocks::default(), Vec::new(), Vec::new());
    for node in ["one", "other"] {
        let nearly_the_limit = Drift(MAX_DRIFT.0 * 99 / 100);
        let mut kernel = Kernel::new(random.u64(..), times[0], nearly_the_limit, Span::millis(3));
        let id = kernel.join(&mut clocks, node.into(), [start, end]);
        for at in times.iter().map(|it| *it + Span(random.i64(0..5_000_000))) {
            let event = Event { stamp: Stamp::at(at, Source::Kernel), body: Body::Heal };
            truths.push(at);
            events.push(kernel.reported(id, event));
        }
    }
    let steered_by = Vec::from_iter(events.iter().map(|it| clocks.for_now(it).stamp));
    clocks.settle(&mut events);
    let recorded = truths.iter().copied().zip(events.iter().map(|it| it.stamp));
    recorded.chain(truths.iter().copied().zip(steered_by)).collect()
}

fn false_orders(instants: &[(Instant, Stamp)]) -> usize {
    let pairs = instants.iter().flat_map(|a| instants.iter().map(move |b| (a, b)));
    pairs.filter(|(a, b)| a.1.order(&b.1) == Order::Before && a.0 >= b.0).count()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_stamp_holds_its_true_time_and_claims_no_false_order(seed: u64) {
        let instants = instants(seed);
        for (truth, stamp) in &instants {
            prop_assert!((stamp.earliest..=stamp.latest).contains(truth), "{truth:?} {stamp:?}");
        }
        prop_assert_eq!(false_orders(&instants), 0);
    }
}

#[test]
fn without_their_error_the_same_stamps_claim_false_orders() {
    let narrow =
        |(truth, stamp): (_, Stamp)| (truth, Stamp { clock: ClockId::RUNNER, ..stamp.estimate() });
    let wrong = (0..20)
        .filter(|seed| false_orders(&Vec::from_iter(instants(*seed).into_iter().map(narrow))) > 0);
    assert!(wrong.count() > 10);
}

#[test]
fn a_steady_clock_is_known_to_half_a_round_trip_and_keeps_a_gate_as_closely() {
    let (start, delay) = (Instant(0) + DAY, Span::millis(1));
    let steady = Kernel::new(1, start, Drift(0), Span(0));
    let mut kernel = Kernel { drifts: [Drift(200_000); 2], delays: [delay; 2], ..steady };
    let (mut clocks, end) = (Clocks::default(), start + Span::seconds(60));
    let id = kernel.join(&mut clocks, "node".into(), [start, end]);

    let asked = Gate { start: end, end: end + Span::seconds(10) };
    let Command::SetGate(kept) = clocks.localise(id, Command::SetGate(asked)) else { panic!() };
    for (asked, kept) in [(asked.start, kept.start), (asked.end, kept.end)] {
        assert!((kept - kernel.reads(asked)).0.abs() < delay.0 / 2, "{asked:?} {kept:?}");
    }
    let first = Event { stamp: Stamp::at(start, Source::Kernel), body: Body::Heal };
    let mut events = vec![kernel.reported(id, first)];
    clocks.settle(&mut events);
    let Body::Node { what: NodeEvent::Clock(estimate), .. } = events[1].body else { panic!() };
    assert!((estimate.drift.0 + 200_000).abs() < 10_000, "{estimate:?}");
    assert!((delay..delay * 3).contains(&estimate.error), "{estimate:?}");
}

/// Gives each node a kernel, which `meddle` can disturb before the run's events are settled.
fn on_other_kernels(
    run: &mut Run,
    (seed, delay): (u64, Span),
    meddle: impl Fn(&mut Kernel, &mut Clocks, ClockId, Instant),
) {
    let (Some(begin), End::Observed(observed)) = (&run.begin, &run.end) else { return };
    let mut homes = HashMap::<_, _>::from_iter(begin.scene.members().map(|it| (&it.pod, &it.node)));
    let mut owners =
        HashMap::<_, _>::from_iter(begin.scene.members().map(|it| (it.netns, &it.pod)));
    for event in &run.events {
        match &event.body {
            Body::Api(ApiEvent::Pod(it)) => homes.extend(it.node.as_ref().map(|at| (&it.pod, at))),
            Body::Pod { netns, what: PodEvent::Named { pod, .. } } => {
                _ = owners.insert(*netns, pod)
            }
            _ => {}
        }
    }
    let (mut clocks, mut kernels) = (Clocks::default(), HashMap::new());
    let times = [observed.start - Span::seconds(10), observed.end + Span::seconds(3)];
    for (seed, node) in (seed..).zip(&begin.scene.nodes) {
        let mut kernel = Kernel::new(seed, observed.start, Drift(50_000), delay);
        let id = kernel.join(&mut clocks, node.clone(), times);
        kernels.insert(node, (kernel, id));
    }
    let reported = run.events.iter().map(|event| {
        let node = match &event.body {
            Body::Node { node, .. } => Some(node),
            Body::Pod { netns, .. } => owners.get(netns).and_then(|pod| homes.get(pod).copied()),
            Body::Proxy { pod, .. } => homes.get(pod).copied(),
            Body::Request(request) => homes.get(&request.client).copied(),
            _ => None,
        };
        let kernel = node.and_then(|it| kernels.get(it));
        kernel.map_or(event.clone(), |(kernel, id)| kernel.reported(*id, event.clone()))
    });
    let mut events = reported.collect();
    kernels.values_mut().for_each(|(kernel, id)| meddle(kernel, &mut clocks, *id, times[1]));
    clocks.settle(&mut events);
    run.events = events;
}

fn moved(
    name: &str,
    delay: Span,
    meddle: fn(&mut Kernel, &mut Clocks, ClockId, Instant),
) -> Record {
    let mut record = Record::open(name);
    record.runs.truncate(3);
    for (seed, run) in (0..).step_by(10).zip(&mut record.runs) {
        on_other_kernels(run, (seed, delay), meddle);
    }
    record
}

/// Each request's kind of cause and its length in microseconds, by its client and number.
fn fates(run: &Run) -> HashMap<(String, u64), (Option<Kind>, i64)> {
    let Some(timeline) = run.timeline() else { return HashMap::new() };
    let each = timeline.calls.iter().map(|call| {
        let fate = (explain::fate(&timeline, call).kind(), call.stamp.estimate().width().0 / 1000);
        ((call.request.client.to_string(), call.request.id), fate)
    });
    each.collect()
}

#[test]
fn real_runs_keep_their_verdicts_causes_and_lengths_on_other_kernels() {
    let others = [
        "grpc-deletion",
        "idle-connections",
        "ambient-reset",
        "sidecar-deletion-http",
        "sidecar-deny-http",
    ];
    for name in crate::QUICK.into_iter().chain(others) {
        let (mut real, moved) = (Record::open(name), moved(name, Span::millis(3), |_, _, _, _| {}));
        real.runs.truncate(3);
        let (before, after) = (real.verdict(), moved.verdict());
        assert_eq!((before.decision, before.counted), (after.decision, after.counted), "{after}");
        assert!(after.to_string().contains("clocks are known to ±"), "{after}");
        for (exact, wide) in before.runs.iter().zip(&after.runs) {
            assert_eq!((exact.failures, &exact.ledger), (wide.failures, &wide.ledger), "{name}");
            for (exact, wide) in exact.propagation.iter().zip(&wide.propagation) {
                assert!(wide.earliest_ns <= exact.earliest_ns && exact.latest_ns <= wide.latest_ns);
            }
        }
        for (exact, wide) in real.runs.iter().map(fates).zip(moved.runs.iter().map(fates)) {
            // Which requests begin just inside a run is not the same.
            for (id, (kind, length), wide) in
                exact.iter().filter_map(|(id, it)| Some((id, it, wide.get(id)?)))
            {
                assert_eq!(*kind, wide.0, "{name} {id:?}");
                assert!((length - wide.1).abs() <= 1 + length / 500, "{name} {id:?}");
            }
        }
    }
}

#[test]
fn a_proof_gives_the_error_of_its_times() {
    let record = moved("abrupt-deletion", Span::millis(3), |_, _, _, _| {});
    let timeline = record.runs[0].timeline().unwrap();
    let call = timeline.failures().next().unwrap();
    let proof = explain::fate(&timeline, call).summary(&timeline, call);
    assert!(proof.split("; ").all(|it| it.contains(" ms ±")), "{proof}");
}

#[test]
fn a_clock_that_jumps_or_is_hardly_known_voids_the_run() {
    let jumped = moved("reset", Span::millis(1), |kernel, clocks, id, at| {
        kernel.ahead = kernel.ahead + Span::seconds(1);
        clocks.note(id, kernel.round_trip(at));
    });
    assert_decided(&jumped, Decision::Void, "jumped by");
    let far = moved("reset", Span::seconds(5), |_, _, _, _| {});
    assert_decided(&far, Decision::Void, "known only to within");
}

#[test]
fn two_kernels_namespaces_of_one_cookie_stay_apart() {
    let (mut clocks, netns) = (Clocks::default(), lab_model::NetnsId(4097));
    let marked = ["one", "other"].map(|node| {
        let trip = RoundTrip { asked: Instant(1), read: Instant(2), answered: Instant(3) };
        let (id, body) =
            (clocks.add(node.into(), trip), Body::Pod { netns, what: PodEvent::Healed });
        let mut event = Event { stamp: Stamp::at(trip.read, Source::Agent), body };
        id.mark(&mut event);
        let Body::Pod { netns: marked, .. } = event.body else { panic!() };
        assert_eq!(clocks.localise(id, Command::Detach(marked)), Command::Detach(netns));
        marked
    });
    assert!(marked[0] != marked[1] && !marked.contains(&netns));
}
