//! What the HTTP server knows of its own health. Probes and requests are answered from this.

use lab_model::{Coupling, Declaration, Health, Instant, Period};

use super::{latch::LatchState, watchdog::Ticks};

/// Something that the poller looks at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Check {
    Redis,
    Flag,
    Watchdog,
}

/// How far the shutdown has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Running,
    Holding,
    IntakeStopped,
}

struct Gate {
    check: Check,
    health: Health,
    latch: LatchState,
}

/// An instruction to fail readiness.
struct Outage {
    until: Instant,
    serves: bool,
}

/// The server's state.
pub(super) struct Condition {
    pub(super) phase: Phase,
    pub(super) flag_raised: bool,
    pub(super) ticks: Option<Ticks>,
    gates: Vec<Gate>,
    couplings: Vec<Coupling>,
    outage: Option<Outage>,
}

impl Condition {
    pub(super) fn new(declaration: &Declaration) -> Self {
        let checks = [
            (Check::Redis, declaration.redis.as_ref().and_then(|it| it.gates)),
            (Check::Flag, declaration.flag),
            (Check::Watchdog, declaration.watchdog.as_ref().map(|_| Health::Liveness)),
        ];
        let gate = |(check, health): (Check, Option<Health>)| {
            let health = health?;
            let rule = match health {
                Health::Readiness => declaration.readiness,
                Health::Liveness => declaration.liveness,
            };
            Some(Gate { check, health, latch: LatchState::new(rule, health) })
        };
        Self {
            phase: Phase::Running,
            flag_raised: false,
            ticks: declaration.watchdog.clone().map(|it| Ticks::new(it, Instant::now())),
            gates: checks.into_iter().filter_map(gate).collect(),
            couplings: declaration.couplings.clone(),
            outage: None,
        }
    }

    /// The checks whose results matter.
    pub(super) fn checks(&self) -> Vec<Check> {
        self.gates.iter().map(|it| it.check).collect()
    }

    pub(super) fn record(&mut self, check: Check, passed: bool) {
        if let Some(gate) = self.gates.iter_mut().find(|it| it.check == check) {
            gate.latch.record(passed, Instant::now());
        }
    }

    pub(super) fn begin_outage(&mut self, hold: Period, serves: bool) {
        self.outage = Some(Outage { until: Instant::now() + hold.span(), serves });
    }

    pub(super) fn is_alive(&self) -> bool {
        !self.checks_fail(Health::Liveness)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.phase == Phase::Running
            && self.outage().is_none()
            && !self.checks_fail(Health::Readiness)
    }

    pub(super) fn takes_work(&self) -> bool {
        self.phase != Phase::IntakeStopped
            && self.outage().is_none_or(|it| it.serves)
            && !self.checks_fail(Health::Readiness)
    }

    fn outage(&self) -> Option<&Outage> {
        self.outage.as_ref().filter(|it| Instant::now() < it.until)
    }

    fn checks_fail(&self, health: Health) -> bool {
        let now = Instant::now();
        let tripped = |of| self.gates.iter().any(|it| it.health == of && it.latch.is_tripped(now));
        tripped(health) || self.couplings.iter().any(|it| it.to == health && tripped(it.from))
    }
}
