//! The proofs that no quick cell uses, with their events and without.

use lab_analysis::{
    Proof,
    judge::Decision::{Holds, Void},
};
use lab_model::{
    Period, Span,
    event::{ApiEvent, Body, NodeEvent, PodEvent},
};

use crate::{Patient, Record, assert_decided};

fn proving(name: &str, proof: fn(&Patient<'_>) -> Proof) -> Record {
    Record::open(name).with_runs(|run| run.begin.plan.proof = proof(run))
}

#[test]
fn every_restraint_must_have_held() {
    let released = |record: Record, held| {
        record.with_runs(|run| {
            let node = run.target().node;
            run.add(Span::seconds(1), Body::Node { node, what: NodeEvent::Released { held } });
        })
    };
    let record = proving("graceful-deletion", |run| {
        Proof::All(vec![run.begin.plan.proof.clone(), Proof::Held])
    });
    assert_decided(&record, Void, "confirmed no restraint");
    let held = released(record, true);
    assert_decided(&held, Holds, "");
    assert_decided(&released(held, false), Void, "did not hold");
}

#[test]
fn an_instruction_must_be_taken_after_the_trigger() {
    let taken = |after| {
        proving("graceful-deletion", |run| Proof::Instructed(vec![run.target().pod])).with_runs(
            |run| {
                run.add(after, Body::Pod { netns: run.target().netns, what: PodEvent::Instructed });
            },
        )
    };
    assert_decided(&taken(Span::millis(1)), Holds, "");
    assert_decided(&taken(Span::millis(-1)), Void, "never took its instruction");
}

#[test]
fn a_new_replica_must_appear() {
    assert_decided(&proving("graceful-deletion", |_| Proof::Created), Holds, "");
    assert_decided(&proving("reset", |_| Proof::Created), Void, "no new replica");
}

#[test]
fn a_plan_must_name_a_proof_and_end_its_fault() {
    assert_decided(&proving("reset", |_| Proof::default()), Void, "names no proof");
    let unhealed = Record::open("graceful-deletion")
        .with_runs(|run| run.begin.plan.hold = Some(Period::seconds(1)));
    assert_decided(&unhealed, Void, "never ended");
}

#[test]
fn only_a_pod_that_is_gone_may_lack_its_tally() {
    let untallied =
        Record::open("blackhole").without_of_pods(|it| matches!(it, PodEvent::Tallied(_)));
    assert_decided(&untallied, Void, "never read");
    let gone = untallied.with_runs(|run| {
        for replica in run.begin.scene.replicas.clone() {
            run.add(Span::seconds(1), Body::Api(ApiEvent::PodGone(replica.pod)));
        }
    });
    assert_eq!(assert_decided(&gone, Holds, "").runs[0].ledger, None);
    assert_decided(
        &gone.without_of_pods(|it| matches!(it, PodEvent::Hit { .. })),
        Void,
        "hit nothing",
    );
}
