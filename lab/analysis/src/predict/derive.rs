//! The bands that follow from a cell's settings: each a formula and its allowance.

use lab_model::{Coupling, Declaration, Health, KubeletProbe, Latch, Span, Stack};

use super::{allowance, formula};
use crate::{Cell, Symptom, band::Band, expect::Moment};

/// A band, or why the settings give none.
pub(super) type Derived = Result<Band, &'static str>;

pub(super) fn removal(cell: &Cell) -> Derived {
    let latch = redis_latch(cell, Health::Readiness)
        .ok_or("no check of Redis fails readiness, itself or through a coupling")?;
    let noticed = latch + noticed(&cell.server.readiness_probe);
    Ok(noticed + cell.propagation() + allowance::held_back_sync(cell))
}

pub(super) fn leaves(cell: &Cell) -> Derived {
    let probe = &cell.server.readiness_probe;
    let noticed = match cell.trigger.symptom() {
        Symptom::Hanging => noticed_hanging(probe),
        // With no flag in between, the replica fails its probe from the fault on.
        Symptom::Loud => flag_latch(cell, Health::Readiness).unwrap_or_default() + noticed(probe),
        Symptom::Silent => return Err("this trigger does not fail the target's own probe"),
    };
    Ok(noticed + cell.propagation())
}

pub(super) fn restarts(cell: &Cell) -> Derived {
    let server = &cell.server;
    let probe = server.liveness_probe.as_ref().ok_or("there is no `server.livenessProbe`")?;
    let noticed = match (cell.trigger.symptom(), server.stack) {
        (Symptom::Hanging, _) => noticed_hanging(probe),
        (_, Stack::Grpc) => noticed(probe),
        (_, Stack::Http) => {
            let latches = [redis_latch(cell, Health::Liveness), flag_latch(cell, Health::Liveness)];
            let latch = latches.into_iter().flatten().reduce(Band::hull);
            latch.ok_or("no check fails liveness, itself or through a coupling")? + noticed(probe)
        }
    };
    Ok(noticed + Band::exactly(formula::pre_stop(server)))
}

pub(super) fn window_start(cell: &Cell, from: Moment) -> Derived {
    let latest = match from {
        Moment::Intake => cell.propagation().hi,
        Moment::Deletion => formula::intake(&cell.server) + cell.propagation().hi,
        Moment::Fault => cell.clients.every.span(),
        Moment::Heal | Moment::Resume => return Err("no setting makes failures begin then"),
    };
    Ok(Band::up_to(latest).widened(allowance::SCHEDULING))
}

pub(super) fn window_end(cell: &Cell, from: Moment) -> Derived {
    let propagation = cell.propagation();
    // The connect that begins the last wait may itself hang.
    let backoff_after_hold = || {
        let hold = cell.trigger.hold.ok_or("there is no `trigger.hold`")?;
        Ok(Band::up_to(formula::longest_backoff(hold.span() + Span::seconds(2))))
    };
    let band = match (from, cell.server.stack) {
        (Moment::Deletion | Moment::Resume, Stack::Http) => propagation,
        (Moment::Deletion, Stack::Grpc) => {
            let hanging = propagation.hi + formula::SYN_RETRANSMISSIONS;
            let recovery = formula::grpc_recovery(propagation);
            if cell.deletes_in_turn() { recovery.hull(Band::exactly(hanging)) } else { recovery }
        }
        (Moment::Resume, Stack::Grpc) => propagation + backoff_after_hold()?,
        (Moment::Heal, Stack::Grpc) => backoff_after_hold()?,
        (Moment::Heal, Stack::Http) if cell.server.declaration.redis.is_some() => {
            return Err("the replicas take their own time to find Redis again");
        }
        (Moment::Heal, Stack::Http) => Band::default(),
        (Moment::Fault | Moment::Intake, _) => return Err("no setting makes failures end then"),
    };
    Ok(band.widened(allowance::SCHEDULING))
}

fn noticed(probe: &KubeletProbe) -> Band {
    formula::kubelet(probe) + allowance::kubelet()
}

fn noticed_hanging(probe: &KubeletProbe) -> Band {
    formula::kubelet_hanging(probe) + allowance::hanging_probes(probe) + allowance::kubelet()
}

fn flag_latch(cell: &Cell, probe: Health) -> Option<Band> {
    let declaration = &cell.server.declaration;
    Some(tripped(latch_behind(declaration, declaration.flag?, probe)?, declaration))
}

fn redis_latch(cell: &Cell, probe: Health) -> Option<Band> {
    let declaration = &cell.server.declaration;
    let redis = declaration.redis.as_ref()?;
    let latch = latch_behind(declaration, redis.gates?, probe)?;
    let silence = match cell.trigger.symptom() {
        Symptom::Loud => Band::default(),
        Symptom::Silent | Symptom::Hanging => {
            formula::silence(redis, &declaration.poll)
                + allowance::silent_checks(latch, declaration, redis)
        }
    };
    Some(tripped(latch, declaration) + silence)
}

fn tripped(latch: Latch, declaration: &Declaration) -> Band {
    formula::latch(latch, &declaration.poll) + allowance::first_check(latch, declaration)
}

/// The latch of a check that `gates` one answer, if its tripping fails `probe`.
fn latch_behind(declaration: &Declaration, gates: Health, probe: Health) -> Option<Latch> {
    let coupled = declaration.couplings.contains(&Coupling { from: gates, to: probe });
    (gates == probe || coupled).then(|| formula::latch_of(declaration, gates))
}
