//! Whether a trigger hit, by the proof that its plan names.

use lab_model::{Order, PodName, Span, Stamp};

use super::{evidence::Void, mesh::tunnelled_past};
use crate::{
    Proof, Timeline,
    ledger::{Ledger, resets_reached},
    timeline::PodLife,
};

/// Gives the ledger, if the proof has one.
pub(super) fn require(
    timeline: &Timeline<'_>,
    proof: &Proof,
    fault: Stamp,
) -> Result<Option<Ledger>, Void> {
    match proof {
        Proof::Ledger(pods) => return require_ledger(timeline, pods),
        Proof::All(proofs) if proofs.is_empty() => Err("the plan names no proof".into()),
        Proof::All(proofs) => {
            let mut each = proofs.iter().map(|proof| require(timeline, proof, fault));
            return each.try_fold(None, |ledger, next| Ok(ledger.or(next?)));
        }
        Proof::Signalled(pod) => require_signal(timeline, pod, fault),
        Proof::Held => require_restraint(timeline),
        Proof::Instructed(pods) => pods.iter().try_for_each(|pod| {
            let taken = life(timeline, pod)?.instructed;
            let in_time = taken.is_some_and(|it| it.order(&fault) != Order::Before);
            hit(in_time, || format!("{pod} never took its instruction"))
        }),
        Proof::Enforced => {
            let any = timeline.listener_updates_after(fault).any(|(_, update)| update.is_some());
            hit(any, || "no proxy was seen to take up the policy".into())
        }
        Proof::Created => {
            hit(timeline.newcomers().next().is_some(), || "no new replica appeared".into())
        }
    }
    .map(|()| None)
}

/// The ledger of a run whose fault's counters were read, whether or not the run counts.
pub(super) fn find_ledger(timeline: &Timeline<'_>, proof: &Proof) -> Option<Ledger> {
    match proof {
        Proof::Ledger(pods) => balance_ledger(timeline, pods).ok()?,
        Proof::All(proofs) => proofs.iter().find_map(|proof| find_ledger(timeline, proof)),
        _ => None,
    }
}

fn hit(did: bool, otherwise: impl FnOnce() -> String) -> Result<(), Void> {
    if did { Ok(()) } else { Err(format!("the trigger hit nothing: {}", otherwise())) }
}

fn life<'t, 'a>(timeline: &'t Timeline<'a>, pod: &PodName) -> Result<&'t PodLife<'a>, Void> {
    timeline.pods.get(pod).ok_or_else(|| format!("{pod} is not in the run"))
}

fn require_signal(timeline: &Timeline<'_>, pod: &PodName, fault: Stamp) -> Result<(), Void> {
    let life = life(timeline, pod)?;
    let mut signals = life.terminated.iter().chain(&life.killed).peekable();
    // A hook such as `nginx -s quit` can end the process before kubelet signals it.
    let is_stopped_by_hook =
        timeline.settings.is_some_and(|settings| settings.hook.has_unknown_step)
            && life.deleted.is_some()
            && life.exited.first().is_some_and(|exit| exit.order(&fault) == Order::After);
    hit(signals.peek().is_some() || is_stopped_by_hook, || format!("{pod} was never signalled"))?;
    if signals.any(|signal| signal.order(&fault) == Order::Before) {
        return Err(format!("{pod} was told to stop before the trigger fired"));
    }
    Ok(())
}

fn require_restraint(timeline: &Timeline<'_>) -> Result<(), Void> {
    for (node, life) in &timeline.nodes {
        hit(!life.restraints.contains(&false), || format!("a restraint on {node} did not hold"))?;
    }
    let any = timeline.nodes.values().any(|life| !life.restraints.is_empty());
    hit(any, || "the kernel confirmed no restraint".into())
}

fn require_ledger(timeline: &Timeline<'_>, pods: &[PodName]) -> Result<Option<Ledger>, Void> {
    let mut untallied_hits = 0;
    for pod in pods {
        let life = life(timeline, pod)?;
        let (set, gate) = life.gate.ok_or(format!("the gate in {pod} was never set"))?;
        // Both were read on one clock, so its error drops out.
        let late = set.estimate().latest - (gate.start + set.error());
        if late > Span(0) {
            return Err(format!("the gate in {pod} was armed {late} late"));
        }
        let mut gates = timeline.pods.values().filter_map(|it| it.gate);
        if gates.find(|(other, _)| other.clock == set.clock).is_some_and(|it| it.1 != gate) {
            return Err(format!("the gate in {pod} differs from the other replicas'"));
        }
        if !life.healed && !has_vanished(life) {
            return Err(format!("the heal failed in {pod}"));
        }
        if life.tally.is_none() {
            untallied_hits += life.hits;
        }
    }
    let ledger = balance_ledger(timeline, pods)?;
    if let Some(ledger) = ledger.as_ref().filter(|ledger| !ledger.agree) {
        return Err(format!("the ledger disagrees: {}", ledger.disagreements.join("; ")));
    }
    if ledger.as_ref().is_none_or(|ledger| ledger.probes == 0) && untallied_hits == 0 {
        let why = tunnelled_past(timeline).map(|it| format!(": {it}"));
        return Err(format!("the fault hit nothing{}", why.unwrap_or_default()));
    }
    Ok(ledger)
}

/// A pod takes its rules and their counters with it. What they hit was reported meanwhile.
fn has_vanished(life: &PodLife<'_>) -> bool {
    life.deleted.or(life.gone).is_some()
}

/// `None` if every one of `pods` vanished with its counters.
fn balance_ledger(timeline: &Timeline<'_>, pods: &[PodName]) -> Result<Option<Ledger>, Void> {
    let mut tallies = Vec::new();
    for pod in pods {
        let life = life(timeline, pod)?;
        match life.tally {
            Some(tally) => tallies.push((pod, tally)),
            None if has_vanished(life) => {}
            None => return Err(format!("the counts of {pod} were never read")),
        }
    }
    let tallied = timeline.pods.values().filter(|life| life.tally.is_some());
    let reached = resets_reached(
        tallied.flat_map(|life| &life.resets_forged).copied(),
        timeline.pods.values().flat_map(|life| &life.resets_received).copied(),
    );
    Ok((!tallies.is_empty()).then(|| Ledger::new(&tallies, Some(reached))))
}
