//! From a failed request's cause to the action that would have prevented it.

use lab_model::{Order, Span, act::Act, fault::FaultKind};

use super::{Action, Remedy, Requirement, Shutdown, find_early_hook_end, shutdown::EarlyHookEnd};
use crate::{
    Band, DeclaredSettings, HookKind, Timeline, UpdateStrategy,
    explain::{Cause, Circumstances, Kind, MeshCause},
    timeline::Call,
};

const BAD_GATEWAY: u16 = 502;
const GATEWAY_TIMEOUT: u16 = 504;

/// Selects the remedies of one run.
pub(crate) struct RemedySelector<'t, 'a> {
    pub(crate) timeline: &'t Timeline<'a>,
    settings: DeclaredSettings,
    pub(crate) shutdowns: Vec<Shutdown>,
    requirement: Requirement,
    /// That of the first replica whose preStop hook failed.
    early_hook_end: Option<EarlyHookEnd>,
}

impl<'t, 'a> RemedySelector<'t, 'a> {
    pub(crate) fn new(timeline: &'t Timeline<'a>) -> Self {
        let (settings, shutdowns) =
            (timeline.settings.unwrap_or_default(), Shutdown::measure_all(timeline));
        Self {
            timeline,
            settings,
            requirement: Requirement::compute(&settings, &shutdowns),
            shutdowns,
            early_hook_end: timeline
                .replicas()
                .find_map(|(_, life)| find_early_hook_end(timeline, life)),
        }
    }

    /// The remedy for a replica's failed preStop hook, whether or not a request failed because of it.
    pub(crate) fn find_hook_remedy(&self) -> Option<Remedy> {
        let early_end = self.early_hook_end?;
        Some(Remedy {
            shutdowns: self.shutdowns.clone(),
            durations: Some(Band::exactly(early_end.measured)),
            ..Remedy::new(Action::FixHook, self.settings)
        })
    }

    pub(crate) fn select_action(&self, call: &Call<'a>, cause: Option<&Cause<'a>>) -> Action {
        let Some(cause) = cause.map(Cause::root) else { return Action::InspectRequest };
        let circumstances = Circumstances::find(self.timeline, call, cause);
        match (cause, circumstances) {
            _ if cause.kind() == Kind::Crashed => Action::RetryAfterCrash,
            (Cause::Answered { hindrance: Some(hindrance), .. }, _) => match hindrance.kind {
                Kind::RedisAway => Action::TolerateDependencyOutage,
                Kind::Throttled => Action::RaiseCpuLimit,
                _ => Action::DetectFailureSooner,
            },
            (&Cause::Answered { status, .. }, pod) => self.select_for_answer(call, status, pod),
            (Cause::Unanswered { hindrance, .. }, _) => match hindrance.kind {
                Kind::RedisAway => Action::ShortenDependencyTimeout,
                Kind::Throttled => Action::RaiseCpuLimit,
                _ => Action::DetectFailureSooner,
            },
            (Cause::NotListening { .. }, Some(pod)) if pod.is_published_unready => {
                Action::UnpublishNotReadyAddresses
            }
            (Cause::NotListening { .. }, _) => Action::ProbeServingPort,
            (Cause::NoBackend { .. }, _) => self.select_for_no_backend(),
            (Cause::StaleEntry { .. }, _) => Action::AvoidPortReuse,
            (Cause::CloseCrossed { .. }, _) => Action::ShortenIdleTimeout,
            (Cause::ClosedWithoutResponse { .. }, _) => Action::RaiseServerTimeout,
            (Cause::Fault { kind: FaultKind::Rst, .. }, _) => Action::RetryWithBackoff,
            (Cause::Fault { kind: FaultKind::Blackhole, .. }, _) => Action::ShortenConnectTimeout,
            (Cause::Silenced { .. }, _) => Action::ConfigureKeepalive,
            (Cause::Mesh(MeshCause::Denied { .. }), _) => Action::AllowCallerEarlier,
            (Cause::Mesh(MeshCause::Answered(_)), _) => Action::AddMeshRetry,
            (Cause::Mesh(MeshCause::SidecarStopped { .. }), _) => Action::UseNativeSidecar,
            (Cause::Mesh(MeshCause::ProxyStopped { .. }), _) => Action::DrainBeforeProxyRestart,
            (
                Cause::ClosedBackend { .. }
                | Cause::LateProxy { .. }
                | Cause::Mesh(MeshCause::ClosedBackend { .. }),
                Some(pod),
            ) => self.select_for_new_connection(pod).unwrap_or(Action::CheckDataplane),
            (Cause::ClosedByShutdown { .. } | Cause::OutlivedPod { .. }, Some(pod)) => {
                self.select_for_cut_request(call, pod)
            }
            (
                Cause::ClosedBackend { .. }
                | Cause::LateProxy { .. }
                | Cause::Mesh(MeshCause::ClosedBackend { .. })
                | Cause::ClosedByShutdown { .. }
                | Cause::OutlivedPod { .. }
                | Cause::Backoff { .. },
                _,
            ) => Action::InspectRequest,
        }
    }

    /// The remedy for one request.
    pub(crate) fn select_remedy(&self, call: &Call<'a>, cause: Option<&Cause<'a>>) -> Remedy {
        let action = self.select_action(call, cause);
        Remedy {
            shutdowns: self.shutdowns.clone(),
            durations: self.measure_duration(action, call, cause),
            is_after_backoff: matches!(cause, Some(Cause::Backoff { .. })),
            ..Remedy::new(action, self.settings)
        }
    }

    /// The time that `action` is about, in one request.
    pub(crate) fn measure_duration(
        &self,
        action: Action,
        call: &Call<'a>,
        cause: Option<&Cause<'a>>,
    ) -> Option<Band> {
        let duration: Span = match (action, cause?.root()) {
            (Action::ShortenIdleTimeout, _) => self.timeline.find_idle_time(call)?,
            (_, Cause::ClosedWithoutResponse { waited, .. }) => *waited,
            (Action::FixHook, _) => {
                find_early_hook_end(self.timeline, self.timeline.find_backend(call)?.1)?.measured
            }
            _ => return None,
        };
        Some(Band::exactly(duration))
    }

    fn select_for_answer(
        &self,
        call: &Call<'a>,
        status: u16,
        pod: Option<Circumstances<'a>>,
    ) -> Action {
        let is_gateway_error = matches!(status, BAD_GATEWAY | GATEWAY_TIMEOUT);
        // Before the signal, only the hook can have changed what a deleted pod does.
        let is_stopping = |pod: &Circumstances<'_>| {
            pod.signalled.is_some()
                || (pod.deleted.is_some() && self.settings.hook.has_unknown_step)
        };
        match pod {
            Some(pod) if is_stopping(&pod) && call.is_pinned() => Action::ServeKeepAliveConnections,
            Some(pod) if is_stopping(&pod) => {
                self.select_for_new_connection(pod).unwrap_or(Action::FinishRequests)
            }
            Some(pod) if pod.stopped_dependency.is_some() => Action::TestUpstream,
            Some(pod) if pod.is_starting && pod.is_published_unready => {
                Action::UnpublishNotReadyAddresses
            }
            Some(pod) if pod.is_starting => Action::DelayReadiness,
            _ if is_gateway_error => Action::TestUpstream,
            _ => Action::ReadServerLog,
        }
    }

    fn select_for_cut_request(&self, call: &Call<'a>, pod: Circumstances<'a>) -> Action {
        let began_before_signal = pod.signalled.is_some_and(|signal| {
            call.stamp.beginning().order(&signal.get_stamp()) == Order::Before
        });
        match pod.killed {
            Some(_) if began_before_signal => Action::RaiseGrace,
            _ if call.is_pinned() => Action::CloseKeepAliveConnections,
            Some(_) => self.select_for_new_connection(pod).unwrap_or(Action::RaiseGrace),
            None => self.select_for_new_connection(pod).unwrap_or(Action::FinishRequests),
        }
    }

    /// What keeps new connections away from a stopping pod. `None` if the settings already do.
    fn select_for_new_connection(&self, pod: Circumstances<'a>) -> Option<Action> {
        if pod.deleted.is_none() && !self.has_deleted_replica() {
            return Some(Action::FailReadinessBeforeRestart);
        }
        if pod.is_published_unready {
            return Some(Action::UnpublishNotReadyAddresses);
        }
        if pod.skipped_sleep.is_some() || self.settings.hook.kind == HookKind::Malformed {
            return Some(Action::FixHook);
        }
        self.select_for_lost_capacity().or_else(|| self.select_sleep())
    }

    fn select_sleep(&self) -> Option<Action> {
        let is_met = self.requirement.is_met_by(&self.settings);
        let needs_sleep = self.requirement.sleep > self.settings.hook.sleep;
        let is_network = needs_sleep && self.settings.hook.kind == HookKind::Network;
        (!is_met).then_some(if is_network { Action::DelayHook } else { Action::RaiseSleep })
    }

    /// What is wrong if the trigger stops every pod before a replacement can start.
    fn select_for_lost_capacity(&self) -> Option<Action> {
        let DeclaredSettings { strategy, replicas, deregistration_delay, .. } = self.settings;
        let is_update = self.timeline.plan.acts.contains(&Act::Roll);
        // kube-proxy falls back to a terminating endpoint, but a proxy uses only ready ones.
        let has_fallback = strategy != UpdateStrategy::InPlace
            && deregistration_delay.duration().is_zero()
            && self.timeline.mesh.is_none();
        match strategy {
            UpdateStrategy::Recreate if is_update => Some(Action::UseRollingUpdate),
            UpdateStrategy::Rolling { max_unavailable }
                if is_update && max_unavailable >= replicas =>
            {
                Some(Action::LowerMaxUnavailable)
            }
            _ => (replicas == 1 && !has_fallback).then_some(Action::AddReplica),
        }
    }

    fn select_for_no_backend(&self) -> Action {
        let is_drain = self.timeline.plan.acts.iter().any(|act| matches!(act, Act::Drain(_)));
        let has_one_replica = self.settings.replicas == 1;
        self.select_for_lost_capacity().unwrap_or_else(|| match has_one_replica {
            true if !self.has_deleted_replica() => Action::AddReplica,
            true if self.early_hook_end.is_some() => Action::FixHook,
            true => self.select_sleep().unwrap_or(Action::AddReplica),
            false if is_drain && !self.settings.has_disruption_budget => {
                Action::AddDisruptionBudget
            }
            false => Action::KeepReplicaReady,
        })
    }

    /// A deletion's watch event can arrive after the pod has closed its listener.
    fn has_deleted_replica(&self) -> bool {
        self.timeline.replicas().any(|(_, life)| life.deleted.is_some())
    }
}
