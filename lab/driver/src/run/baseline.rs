//! Checking that the user's service serves the clients without a trigger. Otherwise a run's
//! failures would say nothing about the trigger.

mod assessment;
mod message;
mod sample;

use std::mem;

use lab_analysis::{Cell, Scene};
use lab_model::{
    Instant, Span,
    event::{Body, Event, Outcome},
};

use self::{
    assessment::{Assessment, Assessor},
    message::describe_problem,
    sample::Sample,
};
use super::{
    RunError,
    stage::Stage,
    world::{Missing, World},
};

const SAMPLE_DURATION: Span = Span::seconds(2);
/// Beyond a request's timeout, for its report to arrive.
const REPORT_DELAY: Span = Span::seconds(1);
/// How long pods that pass a readiness probe may serve nothing, unless `server.startTimeout` is given.
const READY_TIMEOUT: Span = Span::seconds(15);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The clients have just started.
    Start,
    /// The service has passed the check before, so it may be recovering from the last run.
    BetweenRuns,
}

impl Stage<'_> {
    /// Returns once a sample has no failures. Failures that may be transient are waited out until
    /// `deadline`. The inner error describes the problem.
    pub(super) async fn check_baseline(
        &mut self,
        cell: &Cell,
        scene: &Scene,
        phase: Phase,
        deadline: Instant,
    ) -> Result<Result<(), String>, RunError> {
        let (began, mut assessor, mut has_warned) = (Instant::now(), Assessor::default(), false);
        let tolerates_failures = cell.plan(scene).measures_steady_state();
        let learns_statuses = phase == Phase::Start && cell.clients.accept.is_empty();
        let mut sample = self.take_sample(cell).await?;
        loop {
            if learns_statuses && !self.has_real_success && !sample.list_client_errors().is_empty()
            {
                self.learn_statuses(cell).await?;
                sample = self.take_sample(cell).await?;
            }
            let assessment = assessor.assess(&sample);
            if assessment == Assessment::Healthy || (tolerates_failures && sample.has_success()) {
                return Ok(Ok(()));
            }
            let (now, problem) = (Instant::now(), describe_problem(cell, scene, &sample));
            let is_final = match (assessment, phase) {
                (Assessment::Undecided, _) => now > deadline.max(began + READY_TIMEOUT),
                (_, Phase::BetweenRuns) => now > deadline,
                (Assessment::Unavailable, _) => {
                    now > deadline
                        || (now > began + READY_TIMEOUT && claims_readiness(cell, &sample))
                }
                _ => true,
            };
            if is_final {
                return Ok(Err(problem));
            }
            if assessment != Assessment::Undecided && !has_warned {
                tracing::warn!("{}: the service {problem}. Waiting for it to recover", cell.name);
                has_warned = true;
            }
            sample = self.take_sample(cell).await?;
        }
    }

    /// Checks the baseline again if a request has failed since the recording began.
    pub(super) async fn recheck_baseline_after_failure(
        &mut self,
        cell: &Cell,
        scene: &Scene,
    ) -> Result<(), RunError> {
        let is_failure = |event: &Event| matches!(&event.body, Body::Request(request) if request.outcome != Outcome::Ok);
        if self.recorded().iter().any(is_failure) {
            Box::pin(self.recheck_baseline(cell, scene)).await?;
        }
        Ok(())
    }

    /// Like [`Self::require`], but after `expected_time` a failing service ends the wait.
    pub(super) async fn require_while_serving<T>(
        &mut self,
        cell: &Cell,
        expected_time: Span,
        timeout: Span,
        test: impl Fn(&World) -> Result<T, Missing>,
    ) -> Result<T, RunError> {
        if let Some(scene) = self.initial_scene.clone()
            && self.wait(expected_time, &test).await?.is_err()
        {
            Box::pin(self.recheck_baseline(cell, &scene)).await?;
        }
        self.require(timeout, test).await
    }

    /// Callers box this future, whose size would otherwise add to that of every wait in a run.
    async fn recheck_baseline(&mut self, cell: &Cell, scene: &Scene) -> Result<(), RunError> {
        let Some(app) = &cell.app else { return Ok(()) };
        if cell.plan(scene).measures_steady_state() {
            return Ok(());
        }
        let deadline = Instant::now() + cell.server.start_timeout.unwrap_or_default().span();
        match self.check_baseline(cell, scene, Phase::BetweenRuns, deadline).await? {
            Ok(()) => Ok(()),
            Err(problem) => {
                Err(self.report_unusable(cell, format!("{} {problem}", app.service)).await)
            }
        }
    }

    /// A service that ever answers the same request with success was not at rest when it gave a 4xx
    /// status, so from then on that status is a failure.
    pub(super) fn apply_accepted_statuses(&mut self, outcome: Outcome) -> Outcome {
        match outcome {
            Outcome::Status(status) if self.world.accepted_statuses.contains(&status) => {
                return Outcome::Ok;
            }
            Outcome::Ok => {
                self.has_real_success = true;
                for status in mem::take(&mut self.world.accepted_statuses) {
                    tracing::warn!(
                        "a request has succeeded, so status {status} no longer counts as served"
                    );
                }
            }
            _ => {}
        }
        outcome
    }

    /// Accepts the 4xx statuses that persist through another sample.
    async fn learn_statuses(&mut self, cell: &Cell) -> Result<(), RunError> {
        let statuses = self.take_sample(cell).await?.list_client_errors();
        for status in statuses.into_iter().filter(|_| !self.has_real_success) {
            tracing::info!(
                "{}: the service returns status {status} at rest, so {status} counts as served; `--accept` overrides that",
                cell.name
            );
            self.world.accepted_statuses.insert(status);
        }
        Ok(())
    }

    /// The requests that begin in the next [`SAMPLE_DURATION`].
    async fn take_sample(&mut self, cell: &Cell) -> Result<Sample, RunError> {
        let (start, end) = (Instant::now(), Instant::now() + SAMPLE_DURATION);
        let timeout = SAMPLE_DURATION + cell.clients.timeout.span() + REPORT_DELAY;
        self.sampled_requests = Some(Vec::new());
        let waited = self.wait(timeout, |world| world.has_settled(end)).await;
        let mut requests = self.sampled_requests.take().unwrap_or_default();
        requests.retain(|(stamp, _)| (start..end).contains(&stamp.earliest));
        requests.sort_by_key(|(stamp, _)| stamp.earliest);
        waited.map(|_| Sample(requests))
    }
}

/// Without a readiness probe, or while its port is closed, a Ready pod may still be starting.
fn claims_readiness(cell: &Cell, sample: &Sample) -> bool {
    let outcome = sample.group_failures().first().map(|&(outcome, _)| outcome);
    let has_probe = cell.app.iter().any(|app| !app.container()["readinessProbe"].is_null());
    // A wrong request or protocol is not transient.
    matches!(outcome, Some(Outcome::Error | Outcome::Status(400..500)))
        || (has_probe
            && outcome != Some(Outcome::Refused)
            && !cell.is_given("server", "startTimeout"))
}
