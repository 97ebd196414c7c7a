//! One fault over many namespaces, timed by a caller that knows nothing of the gate.

use std::collections::BTreeSet;

use lab_model::{Span, fault::Gate};

use super::{Ended, star::Star};

const NAMESPACES: usize = 200;

#[test]
#[ignore = "needs root"]
fn one_fault_over_200_namespaces_has_no_packet_on_the_wrong_side_of_an_edge() {
    let star = Star::new(NAMESPACES);
    let line = format!("inject rst --peer 10.1.0.0/16 --for 2s{}", star.targets());
    let (calls, ended) = star.calling(|| Ended::of(&star.hub, &line));
    ended.assert_hit();

    let gate: Gate = serde_json::from_value(ended.last()["gate"].clone()).unwrap();
    let wrong = |gate| calls.iter().filter(|call| call.is_on_wrong_side(gate)).count();
    assert_eq!(wrong(gate), 0);
    let inside = calls.iter().filter(|call| call.is_inside(gate));
    assert_eq!(BTreeSet::from_iter(inside.map(|call| call.server)).len(), NAMESPACES);

    // The same calls must refute an edge that is anywhere else.
    let refutes = |shift: Span| {
        let starts = [gate.start - shift, gate.start + shift].map(|start| Gate { start, ..gate });
        let ends = [gate.end - shift, gate.end + shift].map(|end| Gate { end, ..gate });
        starts.into_iter().chain(ends).all(|moved| wrong(moved) > 0)
    };
    let shift = (0..17).map(|power| Span(10_000 << power)).find(|&shift| refutes(shift));
    println!(
        "armed in {} ns; {} connects, {} packets hit; an edge moved by {:.2} is refuted",
        ended.last()["arming_ns"],
        calls.len(),
        ended.last()["ledger"]["tables"],
        shift.expect("the calls could not have shown a wrong edge"),
    );
}
