//! The preStop sleep and grace period that a workload needs.

use lab_model::{Period, Span};

use super::{Reaction, Shutdown};
use crate::{Band, DeclaredSettings, predict::ASSUMED_PROPAGATION};

/// kubelet leaves this long between the stop signal and SIGKILL, whatever the grace period says.
const MIN_SHUTDOWN_SECONDS: u64 = 2;

/// The least settings with which a pod serves until every caller has dropped it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requirement {
    /// The measured times from a deletion until the last caller had dropped the pod.
    pub drops: Option<Band>,
    /// The latest drop to expect, which may be later than any that was measured.
    pub latest_drop: Span,
    /// What is added to `latest_drop`: the spread of `drops`, or the assumed one if that is wider.
    pub margin: Span,
    /// The preStop sleep.
    pub sleep: Period,
    /// The grace period that goes with `sleep`.
    pub grace: Period,
    /// What a grace period must leave after any sleep.
    pub shutdown_time: Period,
}

impl Requirement {
    /// With no `shutdowns`, this is for a server that stops at once on its stop signal.
    pub fn compute(settings: &DeclaredSettings, shutdowns: &[Shutdown]) -> Self {
        // Drops that waited for a replacement are later than the others, and vary for another reason.
        let awaits_replacement = shutdowns.iter().any(|shutdown| shutdown.was_last_endpoint);
        let slowest =
            shutdowns.iter().filter(|shutdown| shutdown.was_last_endpoint == awaits_replacement);
        let drops =
            slowest.filter_map(|shutdown| shutdown.dropped.map(Band::exactly)).reduce(Band::hull);
        let probe_phase =
            if awaits_replacement { settings.readiness_period.span() } else { Span(0) };
        let (latest_drop, margin) = estimate_latest_drop(settings, drops, probe_phase);
        let serving_time = latest_drop + margin;

        let reaction = shutdowns.first().and_then(Shutdown::get_reaction);
        // No grace period is long enough for a process that never exits.
        let exiting = shutdowns.iter().filter(|_| reaction == Some(Reaction::Exits));
        let longest_exit =
            exiting.filter_map(|shutdown| Some(shutdown.exited? - shutdown.slept)).max();
        let shutdown_seconds =
            (round_up(longest_exit.unwrap_or_default()) + 1).max(MIN_SHUTDOWN_SECONDS);

        let (sleep, grace) = if reaction == Some(Reaction::Ignores) {
            // It serves until SIGKILL, so its grace period is its sleep.
            (0, round_up(serving_time))
        } else {
            let served_after_sleep = (shutdowns.iter())
                .filter_map(|shutdown| Some(shutdown.get_serving_end()? - shutdown.slept))
                .min();
            let sleep =
                round_up(serving_time - served_after_sleep.unwrap_or_default().max(Span(0)));
            (sleep, sleep + shutdown_seconds)
        };
        Self {
            drops,
            latest_drop,
            margin,
            sleep: Period::seconds(sleep),
            grace: Period::seconds(grace),
            shutdown_time: Period::seconds(shutdown_seconds),
        }
    }

    /// The sleep and grace period to set. Neither is lower than in `settings`.
    pub fn raise_settings(&self, settings: &DeclaredSettings) -> (Period, Period) {
        let sleep = settings.hook.sleep.max(self.sleep);
        let other_sleeps = settings.hook.total_sleep.span() - settings.hook.sleep.span();
        // A measured `shutdown_time` includes the hook's other sleeps, and an assumed one does not.
        let after_sleep = self
            .shutdown_time
            .span()
            .max(other_sleeps + Span::seconds(MIN_SHUTDOWN_SECONDS as i64));
        let grace = Period::seconds(round_up(sleep.span() + after_sleep));
        (sleep, settings.grace.max(self.grace).max(grace))
    }

    /// Whether a pod with `settings` serves for long enough.
    pub fn is_met_by(&self, settings: &DeclaredSettings) -> bool {
        settings.hook.sleep >= self.sleep && settings.grace >= self.grace
    }
}

/// The latest drop to expect and its margin: the measured or the assumed pair, whichever sums to more.
/// A few runs may never meet kube-proxy's rate limit, which any other change can impose.
/// `probe_phase` is how much later a replacement could have become Ready.
fn estimate_latest_drop(
    settings: &DeclaredSettings,
    drops: Option<Band>,
    probe_phase: Span,
) -> (Span, Span) {
    let assumed_spread = ASSUMED_PROPAGATION.hi - ASSUMED_PROPAGATION.lo;
    let wait = settings.min_sync_period.max(settings.deregistration_delay).span();
    let assumed = (wait + ASSUMED_PROPAGATION.hi, assumed_spread);
    let measured =
        drops.map(|drops| (drops.hi, (drops.hi - drops.lo).max(assumed_spread + probe_phase)));
    measured.filter(|(latest, margin)| *latest + *margin > assumed.0 + assumed.1).unwrap_or(assumed)
}

/// In whole seconds, and never below zero.
fn round_up(span: Span) -> u64 {
    span.0.max(0).unsigned_abs().div_ceil(Span::seconds(1).0.unsigned_abs())
}
