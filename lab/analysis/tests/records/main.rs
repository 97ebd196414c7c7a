//! The judge on the real records in `records/`, as they are and doctored.

mod causes;
mod censoring;
mod clocks;
mod compare;
mod explain;
mod export;
mod format;
mod fuzz;
mod headline;
mod in_flight;
mod incomplete;
mod kinds;
mod mesh;
mod proofs;
mod real;
mod red_halves;
mod remedies;
mod resend;
mod target_traffic;
mod unread;

use std::path::Path;

use lab_analysis::{
    Cell, Member,
    judge::{Decision, Judge, Verdict},
    record::{Begin, EXTENSION, End, Head, Observed, Reader, Run},
};
use lab_model::{
    Instant, Source, Span, Stamp,
    event::{Body, Event, NodeEvent, PodEvent},
};
use lab_mutation::seeded;

const QUICK: [&str; 4] = ["abrupt-deletion", "graceful-deletion", "reset", "blackhole"];

fn bytes(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../records");
    std::fs::read(folder.join(format!("{name}.{EXTENSION}"))).unwrap()
}

#[track_caller]
fn assert_decided(record: &Record, decision: Decision, why: &str) -> Verdict {
    let verdict = record.verdict();
    assert!(verdict.decision == decision && verdict.why.contains(why), "{verdict}");
    verdict
}

fn shift(event: &mut Event, by: Span) {
    (event.stamp.earliest, event.stamp.latest) =
        (event.stamp.earliest + by, event.stamp.latest + by);
}

fn get_observed_mut(run: &mut Run) -> &mut Observed {
    let End::Observed(observed) = &mut run.end else { panic!("the run was aborted") };
    observed
}

/// One run, to be doctored.
struct Patient<'a> {
    begin: &'a mut Begin,
    events: &'a mut Vec<Event>,
    fault: Instant,
}

impl Patient<'_> {
    fn add(&mut self, after_fault: Span, body: Body) {
        self.events.push(Event { stamp: Stamp::at(self.fault + after_fault, Source::Watch), body });
    }

    fn target(&self) -> Member {
        let mut replicas = self.begin.scene.replicas.iter();
        replicas.find(|it| Some(&it.pod) == self.begin.plan.target.as_ref()).unwrap().clone()
    }
}

#[derive(Clone)]
struct Record {
    head: Head,
    runs: Vec<Run>,
}

impl Record {
    fn open(name: &str) -> Self {
        let bytes = bytes(name);
        let reader = Reader::new(&bytes[..]).unwrap();
        Self { head: reader.head.clone(), runs: reader.map(Result::unwrap).collect() }
    }

    fn verdict(&self) -> Verdict {
        let mut judge = Judge::new(self.head.cell.clone());
        self.runs.iter().for_each(|run| _ = judge.add(run));
        judge.verdict(String::new())
    }

    fn events(&mut self) -> impl Iterator<Item = &mut Event> {
        self.runs.iter_mut().flat_map(|run| &mut run.events)
    }

    fn with(mut self, doctor: impl FnMut(&mut Event)) -> Self {
        self.events().for_each(doctor);
        self
    }

    fn expecting(mut self, expect: &str) -> Self {
        let yaml = format!("trigger: {{ kind: pod-deletion }}\nexpect: {{ {expect} }}");
        self.head.cell.expect = Cell::parse(&yaml, "test").unwrap().expect;
        self
    }

    fn with_runs(mut self, mut doctor: impl FnMut(&mut Patient<'_>)) -> Self {
        for Run { begin, events, .. } in &mut self.runs {
            let act = events.iter().find(|event| matches!(event.body, Body::Act(_)));
            if let Some((begin, fault)) = begin.as_mut().zip(act.map(|it| it.stamp.earliest)) {
                doctor(&mut Patient { begin, events, fault });
            }
        }
        self
    }

    fn without(mut self, unwanted: impl Fn(&Event) -> bool) -> Self {
        self.runs.iter_mut().for_each(|run| run.events.retain(|event| !unwanted(event)));
        self
    }

    fn without_of_pods(self, unwanted: impl Fn(&PodEvent) -> bool) -> Self {
        self.without(|event| matches!(&event.body, Body::Pod { what, .. } if unwanted(what)))
    }

    /// As if no node had changed its rules.
    fn without_commits(self) -> Self {
        self.without_of_nodes(|it| matches!(it, NodeEvent::Commit { .. })).with(|event| {
            if let Body::Node { what: NodeEvent::Health(counts), .. } = &mut event.body {
                counts.remove("commit");
            }
        })
    }

    fn without_of_nodes(self, unwanted: impl Fn(&NodeEvent) -> bool) -> Self {
        self.without(|event| matches!(&event.body, Body::Node { what, .. } if unwanted(what)))
    }
}
