//! One run: come to rest, fire, hold, heal, observe, and put things back.

use lab_analysis::{
    Cell, Condition, Plan, Scene,
    record::{Begin, Observed},
};
use lab_model::{
    Instant, MeshMode, Source, Span, Stamp,
    act::{Act, Instruction},
    event::{Body, Event},
    protocol::Command,
};

use tokio_util::sync::CancellationToken;

use super::{
    RunError,
    error::unless,
    stage::Stage,
    world::{Missing, World},
};
use crate::host::CpuTimes;

const START_UP: Span = Span::seconds(120);
/// How often kubelet looks at its containers.
const RELIST: Span = Span::seconds(1);
/// Traffic that is observed before the trigger, and after all has happened.
const MARGIN: Span = Span::millis(200);
/// After a gate's end, for the last packets that it hit to be counted everywhere.
const GATE_SETTLING: Span = Span::millis(20);
/// Beyond a request's timeout, for its report to arrive.
const REPORTING: Span = Span::seconds(5);
/// Envoy writes its access log at least once a second.
const LOG_FLUSH: Span = Span::millis(1200);
/// A host is quiet if this percentage of its CPU time is idle.
const QUIET_HOST: u8 = 25;
/// How many more margins to wait for that. A busy host is recorded, and does not stop the run.
const QUIET_ATTEMPTS: u32 = 25;
/// The trigger waits for other Services' commits to end for this many times `minSyncPeriod`,
const MAX_IDLE_PAUSES: u32 = 3;
/// and no longer than this.
const MAX_IDLE_WAIT: Span = Span::seconds(60);
/// A run with less than this share of `cluster.churn` did not have the load that its record states.
const MIN_CHURN_SHARE: f64 = 0.8;
/// A pod that stays ready has settled by then. One that fails its probes under load never does.
const SETTLING_TIME: Span = Span::seconds(10);
/// Each reconnect distributes the kept connections at random, which may miss a replica again.
const MAX_RECONNECTS: u32 = 3;
/// With this many connections for each replica, random balancing misses one in under 1% of cases.
const REQUESTS_PER_REPLICA: u32 = 5;

impl Stage<'_> {
    /// Waits until the cluster is whole and serves every client.
    pub(super) async fn come_to_rest(&mut self, cell: &Cell) -> Result<Scene, RunError> {
        let waits = [
            cell.server.grace,
            cell.clients.deregistration_delay,
            cell.server.start_timeout.unwrap_or_default(),
        ];
        let patience = waits.iter().fold(START_UP, |sum, it| sum + it.span());
        tracing::debug!("coming to rest");
        self.await_watches(START_UP).await?;
        // Clients start only once every node knows the replicas, so that nothing fails before.
        let replacement_time = patience - START_UP;
        let scene =
            self.require_while_serving(cell, replacement_time, patience, World::scene).await?;
        for client in scene.clients {
            self.start_client(client).await?;
        }
        let mut scene = self.wait_until_served(cell, patience).await?;
        for _ in 0..MAX_RECONNECTS {
            if !needs_reconnect(cell, &scene) {
                break;
            }
            let pods = scene.clients.iter().map(|client| client.pod.clone()).collect();
            let reconnect = Act::Instruct { pods, instruction: Instruction::Reconnect };
            self.perform(&reconnect, &scene).await?;
            scene = self.wait_until_served(cell, patience).await?;
        }
        Ok(scene)
    }

    async fn wait_until_served(&mut self, cell: &Cell, timeout: Span) -> Result<Scene, RunError> {
        let since = Instant::now() + get_reuse_time(cell);
        let expected_time = get_reuse_time(cell) + cell.clients.timeout.span();
        let is_served =
            |world: &World| world.has_met(&[Condition::Served], since).and(world.scene());
        self.require_while_serving(cell, expected_time, timeout, is_served).await
    }

    /// If that traffic does not come, the judge voids the run.
    async fn wait_for_target_traffic(
        &mut self,
        cell: &Cell,
        Begin { scene, plan, .. }: &Begin,
        since: Instant,
    ) -> Result<(), RunError> {
        let targets = plan.list_targets(scene);
        if targets.is_empty() || scene.recent_backends.is_empty() || scene.mesh.is_some() {
            return Ok(());
        }
        let timeout = get_reuse_time(cell)
            + cell.clients.every.span() * (REQUESTS_PER_REPLICA * u32::from(cell.server.replicas));
        self.wait(timeout, |world| world.has_traffic(scene, &targets, since)).await.map(drop)
    }

    /// `phase` is from 0 to 1, and says where in a probe's period the trigger falls.
    pub(super) async fn observe(
        &mut self,
        cell: &Cell,
        begin: &Begin,
        phase: f64,
    ) -> Result<Observed, RunError> {
        let Begin { scene, plan, .. } = begin;
        tracing::debug!("preparing the trigger");
        self.start_recording();
        let (recording_start, initial_change_count) =
            (Instant::now(), self.load.get_change_count());
        self.agents.tell_all(&Command::DeleteStaleEntries).await?;
        self.agents.tell_all(&Command::ReadProxyMetric).await?;
        self.agents.tell_all(&Command::Flush).await?;
        // A request that began before the recording has no handshake in the record, and so no
        // backend. None of those may still be in flight when the run begins.
        let request_timeout = cell.clients.timeout.span() + REPORTING;
        let _ = self.wait(request_timeout, |world| world.has_settled(recording_start)).await?;
        self.wait_for_target_traffic(cell, begin, Instant::now()).await?;
        for act in &plan.prepare {
            self.perform(act, scene).await?;
        }

        let is_ready = |world: &World| {
            world.has_met(&plan.before, Instant::default())?;
            world.rate_limit.require_service_idle()
        };
        let idle_time = self.world.rate_limit.pause * MAX_IDLE_PAUSES;
        self.require_while_serving(cell, SETTLING_TIME + idle_time, START_UP + idle_time, is_ready)
            .await?;
        self.recheck_baseline_after_failure(cell, scene).await?;
        let host_idle = self.wait_for_quiet_host().await?;
        // The run begins with the last of those margins, so noise that was waited out is not in it.
        let start = Instant::now() - MARGIN;
        self.pass(Span((longest_period(cell, plan).0 as f64 * phase) as i64)).await?;
        // A periodic sync is worth waiting out, but other Services may never stop changing.
        let idle_timeout = idle_time.min(MAX_IDLE_WAIT);
        let _ = self.wait(idle_timeout, |world| world.rate_limit.require_nodes_idle()).await?;
        self.require(START_UP + idle_time, is_ready).await?;
        self.warm_connection().await?;

        self.fire(plan, scene).await?;
        tracing::debug!("observing the recovery");
        let acted = Instant::now();
        let unmet = self.see_through(plan).await?.err();
        self.pass(acted + cell.observation() - Instant::now()).await?;

        let end = Instant::now() + MARGIN;
        // If requests are missing even then, the judge sees that in the record.
        let _ = self.wait(request_timeout, |world| world.has_settled(end)).await?;
        if self.world.mesh_mode() == Some(MeshMode::Sidecar) {
            self.pass(LOG_FLUSH).await?;
        }
        self.agents.tell_all(&Command::ReadProxyMetric).await?;
        self.agents.tell_all(&Command::Flush).await?;
        self.catch_up().await?;
        self.lapses.require_none()?;
        if scene.accepted_statuses != self.world.accepted_statuses {
            return Err(RunError::StatusChanged);
        }
        let change_count = self.load.get_change_count() - initial_change_count;
        require_churn_rate(cell.cluster.churn, change_count, Instant::now() - recording_start)?;
        Ok(Observed { start, end, unmet, host_idle })
    }

    /// Leaves the cluster as the run found it. A run that broke off has not healed yet.
    pub(super) async fn restore(
        &mut self,
        Begin { scene, plan, .. }: &Begin,
        is_healed: bool,
        interrupt: &CancellationToken,
    ) -> Result<(), RunError> {
        let mut outcome = self.agents.tell_all(&Command::Heal).await;
        // An API server that is starting again is worth the wait. The acts are tried in any case.
        outcome = outcome.and(unless(interrupt, self.await_watches(START_UP)).await);
        for act in plan.heal.iter().filter(|_| !is_healed).chain(&plan.restore) {
            outcome = outcome.and(self.perform(act, scene).await.map(drop));
        }
        outcome
    }

    async fn wait_for_quiet_host(&mut self) -> Result<Option<u8>, RunError> {
        let mut idle = None;
        for _ in 0..QUIET_ATTEMPTS {
            let before = CpuTimes::now();
            self.pass(MARGIN).await?;
            idle = before.and_then(CpuTimes::idle_since);
            if idle.is_none_or(|it| it >= QUIET_HOST) {
                break;
            }
        }
        Ok(idle)
    }

    /// One after another, so that a client counts as served only once all before that has come.
    async fn see_through(&mut self, plan: &Plan) -> Result<Result<(), Missing>, RunError> {
        let deadline = Instant::now() + plan.patience;
        for condition in plan.done.chunks(1) {
            let since = Instant::now();
            let outcome =
                self.wait(deadline - since, |world| world.has_met(condition, since)).await?;
            if outcome.is_err() {
                return Ok(outcome);
            }
        }
        Ok(Ok(()))
    }

    async fn fire(&mut self, plan: &Plan, scene: &Scene) -> Result<(), RunError> {
        let mut first = None;
        for act in &plan.acts {
            let stamp = self.perform(act, scene).await?;
            self.record(Event { stamp, body: Body::Act(act.clone()) });
            first.get_or_insert((act, stamp));
        }
        tracing::debug!("the trigger has fired");
        let Some((hold, (first, began))) = plan.hold.zip(first) else { return Ok(()) };

        let due = began.earliest + hold.span();
        self.pass(due - Instant::now()).await?;
        let mut healed = None;
        for act in &plan.heal {
            healed = healed.or(Some(self.perform(act, scene).await?));
        }
        let stamp = match first {
            // These two have ended by themselves.
            Act::CutLinks(_) => {
                self.pass(due + GATE_SETTLING - Instant::now()).await?;
                Some(Stamp::at(due, Source::Runner))
            }
            Act::Instruct { .. } => {
                Some(Stamp::between(due, began.latest + hold.span(), Source::Runner))
            }
            Act::Deny(_) => healed,
            _ => None,
        };
        self.agents.tell_all(&Command::Heal).await?;
        self.record(Event {
            stamp: stamp.unwrap_or_else(|| Stamp::since(due, Source::Runner)),
            body: Body::Heal,
        });
        Ok(())
    }
}

/// Within this time each kept connection has been opened and used again, and so is known.
fn get_reuse_time(cell: &Cell) -> Span {
    cell.clients.every.span() * (2 * cell.count_requests_per_rotation() + 2)
}

/// Kept connections leave a replaced pod, and never move to its successor by themselves.
fn needs_reconnect(cell: &Cell, scene: &Scene) -> bool {
    let targets = cell.plan(scene).list_targets(scene);
    cell.clients.connections > 0
        && scene.mesh.is_none()
        && !scene.held.is_empty()
        && targets.iter().any(|target| scene.count_connected_clients(target) == 0)
}

/// Changes are sent one at a time, so a slow API server limits their rate.
fn require_churn_rate(requested: f64, change_count: u64, elapsed: Span) -> Result<(), RunError> {
    let seconds = elapsed.to_wait().as_secs_f64();
    if change_count < (requested * seconds * MIN_CHURN_SHARE) as u64 {
        return Err(RunError::SlowChurn { achieved: change_count as f64 / seconds, requested });
    }
    Ok(())
}

/// The longest period against which the trigger's phase could matter.
fn longest_period(cell: &Cell, plan: &Plan) -> Span {
    // Users' probes are slow, and a deleted pod leaves the endpoints without waiting for one.
    if cell.app.is_some()
        && plan.acts.iter().all(|it| {
            matches!(it, Act::DeletePod(_) | Act::Roll | Act::RollDependency | Act::Drain(_))
        })
    {
        return RELIST;
    }
    let server = &cell.server;
    let liveness = server.liveness_probe.as_ref().map(|probe| probe.period);
    server.readiness_probe.period.max(liveness.unwrap_or_default()).span()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn churn_below_requested_rate_voids_only_that_run() {
        let check = |requested, change_count| {
            require_churn_rate(requested, change_count, Span::seconds(10))
        };
        assert!(check(0.0, 0).and(check(0.01, 0)).and(check(100.0, 950)).is_ok());
        assert!(check(100.0, 400).unwrap_err().spoils_only_one_run());
    }
}
