//! Why a pod's process stopped.

use lab_model::{Instant, Stamp};

use crate::{
    Timeline,
    timeline::{Outage, PodLife, StopSignal},
};

/// What ended a process, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// It was sent its stop signal.
    Terminated(Stamp, StopSignal),
    /// Its pod was deleted, and it stopped ahead of any signal, as a preStop hook can make it.
    Deleted(Stamp),
    /// It was sent SIGKILL with no warning.
    Killed(Stamp),
    /// It exited unasked.
    Exited(Stamp),
}

impl Ending {
    /// Whether the process had no chance to shut down.
    pub fn is_crash(self) -> bool {
        matches!(self, Self::Killed(_) | Self::Exited(_))
    }

    /// When it happened.
    pub fn get_stamp(self) -> Stamp {
        let (Self::Terminated(stamp, _)
        | Self::Deleted(stamp)
        | Self::Killed(stamp)
        | Self::Exited(stamp)) = self;
        stamp
    }

    /// What had told the process that ran from `since` to stop, by `until`.
    pub(super) fn signalled(life: &PodLife<'_>, since: Instant, until: Instant) -> Option<Self> {
        let first = |all: &[Stamp]| first_between(all, since, until);
        let terminated =
            first(&life.terminated).map(|stamp| Self::Terminated(stamp, life.stop_signal));
        terminated.or(first(&life.killed).map(Self::Killed))
    }

    /// What had ended the process whose listener closed.
    pub(super) fn behind(
        outage: Outage,
        timeline: &Timeline<'_>,
        life: &PodLife<'_>,
    ) -> Option<Self> {
        let since = last_before(&life.listened, outage.closed.earliest);
        let until = outage.reopened.map_or(Instant(u64::MAX), |it| it.latest);
        let exited = first_between(&life.exited, since, until);
        Self::of(timeline, life, (since, outage.closed.latest), exited)
    }

    /// Like [`Self::signalled`], for a process that is known to have stopped, which it may have done unsignalled.
    pub(super) fn of(
        timeline: &Timeline<'_>,
        life: &PodLife<'_>,
        (since, until): (Instant, Instant),
        exited: Option<Stamp>,
    ) -> Option<Self> {
        Self::signalled(life, since, until)
            .or(life.deleted.filter(|it| it.earliest <= until).map(Self::Deleted))
            .or(exited.filter(|_| timeline.has_signals).map(Self::Exited))
    }
}

pub(super) fn first_between(all: &[Stamp], since: Instant, until: Instant) -> Option<Stamp> {
    all.iter().copied().find(|it| it.latest > since && it.earliest <= until)
}

/// The end of the last of `all` that was over before `instant`, or the beginning of time.
pub(super) fn last_before(all: &[Stamp], instant: Instant) -> Instant {
    all.iter().rev().map(|it| it.latest).find(|it| *it < instant).unwrap_or_default()
}
