//! Services that return errors before the trigger.

use std::sync::Arc;

use lab_analysis::Cell;
use lab_model::{Instant, Span, event::Outcome};

use super::{script::Script, simulate};
use crate::run::{Inbox, RunError, stage::Stage, world::World};

const TIMEOUT: Span = Span::seconds(60);

pub(super) async fn start_traffic(stage: &mut Stage<'_>, cell: &Cell) -> Result<(), RunError> {
    let scene = stage.require(TIMEOUT, World::scene).await?;
    stage.start_traffic(cell, &scene, Instant::now() + TIMEOUT).await?.map_err(RunError::Unusable)
}

fn simulate_service(get_outcome: fn(u64, bool) -> Outcome) -> super::Outcome {
    let mut script = Script::new(3, Span::millis(20));
    (script.get_outcome, script.checks_baseline) = (get_outcome, true);
    simulate(&Arc::new(script), Inbox::open(), None).0
}

#[test]
fn overloaded_service_is_reported_before_the_trigger() {
    let (result, verdict) =
        simulate_service(|id, _| if id % 2 == 0 { Outcome::Status(429) } else { Outcome::Ok });
    let error = result.unwrap_err();
    assert!(error.is_bad_input() && verdict.counted == 0, "{error}");
    for expected in ["at 150 requests a second", " status 429)", "--set clients.every=80ms"] {
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn only_the_status_at_rest_counts_as_served() {
    let (result, verdict) = simulate_service(|id, is_triggered| match (id, is_triggered) {
        (0, _) => Outcome::Reset,
        (_, true) if id % 10 == 0 => Outcome::Status(403),
        _ => Outcome::Status(404),
    });
    result.unwrap();
    let text = verdict.to_string();
    assert!(text.contains("status 404 counts as served"), "{text}");
    let groups = verdict.runs[0].causes.iter();
    let outcomes = format!("{:?}", Vec::from_iter(groups.map(|group| &group.outcomes)));
    assert!(outcomes.contains("403") && !outcomes.contains("404"), "{outcomes}");
}

#[test]
fn status_that_gives_way_to_success_is_not_accepted() {
    let (result, verdict) = simulate_service(|id, is_triggered| match is_triggered || id > 1000 {
        true => Outcome::Ok,
        false => Outcome::Status(404),
    });
    assert!(verdict.describe_accepted_statuses().is_none(), "{result:?}: {verdict}");
    assert!(verdict.void_runs[0].reason.contains("still starting"), "{result:?}: {verdict}");
}
