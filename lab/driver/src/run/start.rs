//! Waiting for the user's pods to start and serve, and giving up as soon as they never will.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{ResourceExt, api::ListParams};
use lab_analysis::{Cell, Scene, manifests::App};
use lab_model::{Instant, Span};

use super::{RunError, baseline::Phase, diagnosis, stage::Stage, world::Missing};
use crate::pod::{containers, is_fine, waiting_reason};

const RECHECK: Span = Span::millis(500);
/// A state that no retry mends may still pass while the other objects are being made.
const STUCK: Span = Span::seconds(8);
const STUCK_REASONS: [&str; 4] =
    ["ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"];
/// A server may crash until its database is up, which takes it about two restarts.
const MAX_RESTARTS: i32 = 3;

impl Stage<'_> {
    pub(super) async fn start_own(&mut self, cell: &Cell, app: &App) -> Result<Scene, RunError> {
        self.start_recording();
        let patience = cell.server.start_timeout.unwrap_or_default().span();
        let deadline = Instant::now() + patience + cell.clients.deregistration_delay.span();
        let problem = match self.until_ready(deadline).await? {
            Ok(scene) => match self.start_traffic(cell, &scene, deadline).await? {
                Ok(()) => {
                    self.stop_recording();
                    return Ok(scene);
                }
                Err(problem) => problem,
            },
            Err(why) => format!("does not come up: {why}"),
        };
        Err(self.report_unusable(cell, format!("{} {problem}", app.service)).await)
    }

    /// Starts the clients and checks the baseline. The inner error describes the problem.
    pub(super) async fn start_traffic(
        &mut self,
        cell: &Cell,
        scene: &Scene,
        deadline: Instant,
    ) -> Result<Result<(), String>, RunError> {
        for client in &scene.clients {
            self.start_client(client.clone()).await?;
        }
        self.initial_scene = Some(scene.clone());
        self.check_baseline(cell, scene, Phase::Start, deadline).await
    }

    /// Logs `problem` with the pods' state, events and logs, unless the lab itself is at fault.
    pub(super) async fn report_unusable(&self, cell: &Cell, problem: String) -> RunError {
        if let Err(error) = self.require_observable() {
            return error;
        }
        let pods = self.own_pods().await.unwrap_or_default();
        // Logs may hold secrets that the lab does not know of, so they stay out of the record.
        let details = diagnosis::describe(&self.kube, &pods, self.recorded()).await;
        let problem = cell.redact(&problem);
        tracing::warn!("{}: {problem}{}", cell.name, cell.redact(&details));
        RunError::Unusable(problem)
    }

    async fn own_pods(&self) -> Result<Vec<Pod>, RunError> {
        let ours = ListParams::default().labels(&self.instance.pods_selector());
        Ok(self.instance.api::<Pod>(&self.kube).list(&ours).await?.items)
    }

    async fn until_ready(&mut self, deadline: Instant) -> Result<Result<Scene, Missing>, RunError> {
        let began = Instant::now();
        loop {
            let scene = self.wait(RECHECK, |world| world.scene()).await?;
            let pods = self.own_pods().await?;
            let is_job = |pod: &Pod| pod.owner_references().iter().any(|it| it.kind == "Job");
            let unready: Vec<_> = pods.iter().filter(|it| !is_fine(it) && !is_job(it)).collect();
            let has_waited = Instant::now() - began > STUCK;
            if let Some(why) = unready.iter().find_map(|it| hopeless(it)).filter(|_| has_waited) {
                return Ok(Err(why));
            }
            match (unready.first(), Instant::now() > deadline) {
                (None, is_late) if is_late || scene.is_ok() => return Ok(scene),
                (Some(pod), true) => {
                    return Ok(Err(format!(
                        "{} did not get ready within `server.startTimeout`",
                        pod.name_any()
                    )));
                }
                _ if scene.is_ok() => self.pass(RECHECK).await?,
                _ => {}
            }
        }
    }
}

fn hopeless(pod: &Pod) -> Option<Missing> {
    let name = pod.name_any();
    let of_container =
        |it: &ContainerStatus| match waiting_reason(it).filter(|it| STUCK_REASONS.contains(it)) {
            Some(reason) => Some(format!("container {} of {name} cannot start: {reason}", it.name)),
            None => (it.restart_count >= MAX_RESTARTS)
                .then(|| format!("container {} of {name} keeps crashing", it.name)),
        };
    let mut conditions = pod.status.iter().flat_map(|it| &it.conditions).flatten();
    let is_unschedulable = conditions.any(|it| it.reason.as_deref() == Some("Unschedulable"));
    containers(pod)
        .find_map(of_container)
        .or(is_unschedulable.then(|| format!("{name} fits no node")))
}
