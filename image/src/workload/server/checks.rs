//! Runs the HTTP server's checks, so that no probe has to wait for one.

use std::sync::Arc;

use lab_model::{Instant, Poll};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{condition::Check, routes::Replica, watchdog::Ticks};
use crate::workload::jitter::jittered;

/// Starts the polls and the watchdog. They run until the set is shut down or dropped.
pub(super) fn start(replica: &Arc<Replica>, poll: &Poll) -> JoinSet<()> {
    let checks = replica.condition().checks();
    let mut tasks: JoinSet<()> =
        checks.into_iter().map(|it| keep_polling(replica.clone(), it, poll.clone())).collect();
    tasks.spawn(keep_ticking(replica.clone()));
    tasks
}

async fn keep_polling(replica: Arc<Replica>, check: Check, poll: Poll) {
    loop {
        let next = sleep(jittered(poll.interval.duration(), poll.jitter));
        let passed = timeout(poll.timeout.duration(), passes(&replica, check)).await;
        replica.condition().record(check, passed.unwrap_or(false));
        next.await;
    }
}

async fn passes(replica: &Replica, check: Check) -> bool {
    match check {
        Check::Redis => replica.dependency_answers().await,
        Check::Flag => !replica.condition().flag_raised,
        Check::Watchdog => {
            replica.condition().ticks.as_mut().is_none_or(|it| it.check(Instant::now()))
        }
    }
}

async fn keep_ticking(replica: Arc<Replica>) {
    let tick = |ticks: &mut Ticks| {
        ticks.advance(Instant::now());
        ticks.due()
    };
    loop {
        let Some(due) = replica.condition().ticks.as_mut().map(tick) else { return };
        sleep((due - Instant::now()).to_wait()).await;
    }
}
