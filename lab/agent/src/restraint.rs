//! Keeping a process from running, in a way that ends even if the agent dies.

mod cgroup;
mod cpu_limit;
mod freeze;
mod guard;
mod undo;

use lab_model::{Instant, Period, Source, Stamp, act::Restraint, protocol::Target};

pub use self::undo::undo_leftovers;
use self::{cpu_limit::CpuLimit, freeze::Freeze, guard::Guard};
use crate::{error::Result, process};

/// A restraint that is in force.
pub(crate) struct Held {
    means: Means,
    since: Instant,
    /// Dropped after the release, when its undo changes nothing.
    _guard: Guard,
}

enum Means {
    Stopped(Freeze),
    Limited(CpuLimit),
}

impl Held {
    pub(crate) fn begin(target: &Target, restraint: Restraint, hold: Period) -> Result<Self> {
        let pid = process::find(target)?;
        process::require_ordinary(pid)?;
        match restraint {
            Restraint::Freeze => {
                let freeze = Freeze::of(target, pid)?;
                let (_guard, since) = (Guard::start(&[freeze.undo()], hold)?, Instant::now());
                freeze.set()?;
                Ok(Self { means: Means::Stopped(freeze), since, _guard })
            }
            Restraint::Throttle { quota, period } => {
                let limit = CpuLimit::of(pid)?;
                let (_guard, since) = (Guard::start(&limit.undo(), hold)?, Instant::now());
                limit.set(quota, period)?;
                Ok(Self { means: Means::Limited(limit), since, _guard })
            }
        }
    }

    /// Lifts it. Gives the time that it lasted, and whether the kernel confirms that it held.
    pub(crate) fn release(self) -> Result<(Stamp, bool)> {
        let held = match &self.means {
            Means::Stopped(freeze) => freeze.lift()?,
            Means::Limited(limit) => limit.lift()?,
        };
        Ok((Stamp::since(self.since, Source::Agent), held))
    }
}
