//! No evidence, no pass: the reasons for which a run is void. Being slow is never one.

use lab_model::{NodeName, Span, Stamp, clock::ClockEstimate, event::ProbeCount};

use super::{Findings, Steps, mesh, proof};
use crate::{Condition, Member, Timeline, ledger::Ledger, timeline::NodeLife};

/// How late a request may begin, unless the client's interval is longer.
const MAX_LATENESS: Span = Span::millis(100);

/// Beyond this, stamps would order nothing that a run is about.
const MAX_CLOCK_ERROR: Span = Span::millis(500);

/// Why a run does not count.
pub(super) type Void = String;

/// Gives the ledger, if the run has one. `every` is the clients' interval.
pub(super) fn require(timeline: &Timeline<'_>, every: Span) -> Result<Option<Ledger>, Void> {
    for (node, life) in &timeline.nodes {
        life.clock.map_or(Ok(()), |clock| require_clock(node, clock))?;
        let lost = growth(timeline, node, life, |count| count.lost)?;
        if !lost.is_empty() {
            return Err(format!(
                "{node} lost events, for want of room to hold them: {}",
                lost.join(", ")
            ));
        }
    }
    require_coverage(timeline)?;
    if timeline.calls.is_empty() {
        return Err("the clients sent no request".into());
    }
    for client in &timeline.scene.clients {
        require_schedule(timeline, client, every)?;
    }
    mesh::require_passage(timeline)?;
    let fault = timeline.fault().ok_or("the trigger never fired")?;
    if timeline.plan.hold.is_some() && timeline.heal.is_none() {
        return Err("the heal failed: the fault was never ended".into());
    }
    proof::require(timeline, &timeline.plan.proof, fault)
}

/// Requests outside the observed interval are not counted, so the interval must contain the
/// trigger, the heal, and each exit that the runner reports having waited for.
fn require_coverage(timeline: &Timeline<'_>) -> Result<(), Void> {
    let observed = timeline.observed;
    if let Some(fault) = timeline.fault().filter(|fault| fault.latest < observed.start) {
        let delay = observed.start - fault.latest;
        return Err(format!("the observed interval begins {delay} after the trigger"));
    }
    let require_before_end = |name: &str, stamp: Stamp| match stamp.earliest - observed.end {
        shortfall if shortfall > Span(0) => {
            Err(format!("the observed interval ends {shortfall} before {name}"))
        }
        _ => Ok(()),
    };
    timeline.acts.iter().try_for_each(|&(act, _)| require_before_end("the trigger", act))?;
    timeline.heal.map_or(Ok(()), |heal| require_before_end("the heal", heal))?;
    for condition in timeline.plan.done.iter().filter(|_| observed.unmet.is_none()) {
        if let Condition::Exited(pod) = condition
            && let Some(&exit) = timeline.pods.get(pod).and_then(|life| life.exited.first())
        {
            require_before_end(&format!("the exit of {pod}"), exit)?;
        }
    }
    Ok(())
}

fn require_clock(node: &NodeName, clock: &ClockEstimate) -> Result<(), Void> {
    match clock.jump {
        Some(by) => Err(format!("the clock of {node} jumped by {by} or more against the runner's")),
        None if clock.error > MAX_CLOCK_ERROR => {
            Err(format!("the clock of {node} is known only to within {:.0}", clock.error))
        }
        None => Ok(()),
    }
}

/// The kernel counts a skipped probe for the whole machine, and mostly the event was not the
/// lab's. So skips void a run only if something in it is missing.
pub(super) fn require_no_blind_spot(
    timeline: &Timeline<'_>,
    findings: &Findings,
) -> Result<(), Void> {
    let close_unseen = |it: &Steps| it.exit_ns.is_some() && it.listener_close_ns.is_none();
    if findings.unexplained == 0 && !findings.steps.iter().any(close_unseen) {
        return Ok(());
    }
    for (node, life) in &timeline.nodes {
        let mut missed = growth(timeline, node, life, |count| count.missed)?;
        // The ledger has a line for these.
        missed.retain(|probe| !probe.ends_with("discard"));
        if !missed.is_empty() {
            return Err(format!(
                "an event is missing, and the kernel skipped probes of {node}: {}",
                missed.join(", ")
            ));
        }
    }
    Ok(())
}

/// How many events found no room on any node, unless an agent did not say.
pub(crate) fn lost_events(timeline: &Timeline<'_>) -> Option<u64> {
    timeline.nodes.iter().try_fold(0, |sum, (node, life)| {
        let lost = rises(timeline, node, life, |count| count.lost).ok()?;
        Some(lost.map(|(_, rise)| rise).fold(sum, u64::saturating_add))
    })
}

/// The probes whose count rose in the run, each as `N of NAME`.
fn growth(
    timeline: &Timeline<'_>,
    node: &NodeName,
    life: &NodeLife<'_>,
    count: fn(&ProbeCount) -> u64,
) -> Result<Vec<String>, Void> {
    let risen = rises(timeline, node, life, count)?.filter(|&(_, rise)| rise > 0);
    Ok(risen.map(|(probe, rise)| format!("{rise} of {probe}")).collect())
}

fn rises<'l>(
    timeline: &Timeline<'_>,
    node: &NodeName,
    life: &'l NodeLife<'_>,
    count: fn(&ProbeCount) -> u64,
) -> Result<impl Iterator<Item = (&'l String, u64)>, Void> {
    let before = life.health.first().filter(|(stamp, _)| stamp.earliest <= timeline.observed.start);
    let after = life.health.last().filter(|(stamp, _)| stamp.latest >= timeline.observed.end);
    let ((_, before), (_, after)) =
        before.zip(after).ok_or(format!("the agent on {node} went silent"))?;
    Ok(after.iter().map(move |(probe, now)| {
        (probe, count(now).saturating_sub(before.get(probe).map_or(0, count)))
    }))
}

fn require_schedule(timeline: &Timeline<'_>, client: &Member, every: Span) -> Result<(), Void> {
    let name = format!("the client on {}", client.node);
    let (start, end) = (timeline.observed.start, timeline.observed.end);
    // The recording had begun by the agent's first report, so every later request must be in it.
    let first_report = timeline.nodes.get(&client.node).and_then(|life| life.health.first());
    let recorded_since = first_report.map_or(start, |(stamp, _)| stamp.latest.min(start));
    let outside_calls = timeline.earlier_calls.iter().chain(&timeline.later_calls);
    let mut calls: Vec<_> = (timeline.calls_from(&client.node).chain(outside_calls))
        .filter(|call| call.client.pod == client.pod && call.stamp.earliest >= recorded_since)
        .collect();
    calls.sort_by_key(|call| call.request.id);
    let gap = calls
        .windows(2)
        .find(|pair| pair[1].request.id - pair[0].request.id != 1 && pair[0].stamp.earliest <= end);
    if let Some(pair) = gap {
        return Err(format!(
            "{name} has a gap in its requests after number {}",
            pair[0].request.id
        ));
    }

    calls.retain(|call| (start..=end).contains(&call.stamp.earliest));
    let (first, last) = calls.first().zip(calls.last()).ok_or(format!("{name} sent no request"))?;
    let allowed = MAX_LATENESS.max(every);
    let lateness = calls.iter().map(|call| call.stamp.earliest - call.request.due).max();
    if let Some(late) = lateness.filter(|late| *late > allowed) {
        return Err(format!("{name} fell {late} behind its schedule"));
    }
    let silence = (first.request.due - start).max(end - last.request.due);
    if silence > every + allowed {
        return Err(format!("{name} reported nothing for {silence} of the run"));
    }
    Ok(())
}
