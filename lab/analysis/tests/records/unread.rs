//! Nodes whose rules cannot be read, checked against records in which they could.

use lab_analysis::judge::{Decision, Step};
use lab_model::event::NodeEvent;

use crate::{Record, assert_decided};

fn unread(name: &str) -> Record {
    Record::open(name).with_runs(|it| it.begin.scene.unread = it.begin.scene.nodes.clone())
}

/// As where a dataplane chooses the backend with no NAT.
fn blind(name: &str) -> Record {
    unread(name).without_of_nodes(|it| matches!(it, NodeEvent::Routed(_)))
}

#[test]
fn the_last_connection_is_a_lower_bound_of_the_real_drop() {
    let name = "graceful-deletion";
    let real = Record::open(name).verdict();
    for record in [unread(name), blind(name)] {
        let verdict = assert_decided(&record, Decision::Holds, "");
        let [bounds, drops] = [&verdict, &real]
            .map(|it| Vec::from_iter(it.runs.iter().flat_map(|it| &it.propagation)));
        assert_eq!(bounds.len(), drops.len());
        for (bound, drop) in bounds.iter().zip(drops) {
            assert!(bound.lower_bound && bound.latest_ns.is_none(), "{bound:?}");
            assert!(Some(bound.earliest_ns) <= drop.latest_ns, "{bound:?} {drop:?}");
        }
        assert!(bounds.iter().any(|it| it.earliest_ns.0 > 0));

        let steps = Vec::from_iter(verdict.runs.iter().flat_map(|it| &it.times).map(|it| it.step));
        assert!(steps.contains(&Step::LastConnection));
        assert!(!steps.contains(&Step::Dropped) && !steps.contains(&Step::Added));
        let text = verdict.to_string();
        assert!(text.contains("only a lower bound") && !text.contains("dropped by"), "{text}");
    }
    assert_eq!(real.unread_rules(), None);
}

#[test]
fn failures_that_cannot_be_traced_leave_the_cell_undecided_unless_none_may_fail() {
    let record = blind("abrupt-deletion");
    assert_decided(&record, Decision::Extend, "whose rules could not be read");
    assert_decided(&record.expecting("kind: none"), Decision::Fails, "against the prediction");
}

#[test]
fn on_the_legacy_backend_every_failure_still_has_its_cause() {
    let verdict = assert_decided(&Record::open("unread-rules"), Decision::Holds, "");
    for run in &verdict.runs {
        assert!(run.failures > 0 && run.unexplained == 0, "{verdict}");
        assert!(run.propagation.len() == 3 && run.propagation.iter().all(|it| it.lower_bound));
    }
}
