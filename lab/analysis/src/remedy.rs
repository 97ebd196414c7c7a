//! What to change so that requests stop failing, computed from the evidence and the settings.
//!
//! Lint, `explain`, `report` and `advise` all print a [`Remedy`], so they cannot disagree.

mod requirement;
mod select;
mod shutdown;
mod text;

use serde::{Serialize, Serializer};

pub use self::{
    requirement::Requirement,
    shutdown::{Reaction, Shutdown},
};
pub(crate) use self::{select::RemedySelector, shutdown::find_early_hook_end};
use crate::{Band, DeclaredSettings};

/// A change, with the values that its text gives. As JSON it is that text.
#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    /// The kind of change.
    pub action: Action,
    settings: DeclaredSettings,
    /// The shutdowns that a sleep or grace period must cover.
    pub(crate) shutdowns: Vec<Shutdown>,
    /// The range of the time that the action is about, where it has one: see [`Action`].
    pub(crate) durations: Option<Band>,
    /// Whether the requests failed in a client's backoff, after a connect that `action` fixes.
    is_after_backoff: bool,
}

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`remedy::text` has the text of each")]
pub enum Action {
    RaiseSleep,
    /// Its duration is the time from the deletion to the stop signal.
    FixHook,
    DelayHook,
    RaiseGrace,
    UnpublishNotReadyAddresses,
    FailReadinessBeforeRestart,
    CheckDataplane,
    CloseKeepAliveConnections,
    ServeKeepAliveConnections,
    FinishRequests,
    AddReplica,
    UseRollingUpdate,
    LowerMaxUnavailable,
    AddDisruptionBudget,
    KeepReplicaReady,
    ProbeServingPort,
    DelayReadiness,
    DetectFailureSooner,
    TolerateDependencyOutage,
    ShortenDependencyTimeout,
    TestUpstream,
    ReadServerLog,
    /// Its duration is the idle time after which the server closed the connection.
    ShortenIdleTimeout,
    /// Its duration is the time from the request's beginning to the server's close.
    RaiseServerTimeout,
    RetryAfterCrash,
    RaiseCpuLimit,
    AvoidPortReuse,
    RetryWithBackoff,
    ShortenConnectTimeout,
    ConfigureKeepalive,
    AllowCallerEarlier,
    AddMeshRetry,
    UseNativeSidecar,
    DrainBeforeProxyRestart,
    InspectRequest,
}

impl Action {
    /// Whether a longer sleep or grace period can end the failures that have this action.
    pub(crate) fn may_need_more_time(self) -> bool {
        matches!(
            self,
            Self::RaiseSleep | Self::RaiseGrace | Self::AvoidPortReuse | Self::InspectRequest
        )
    }

    /// Whether only callers with keep-alive connections need this action.
    pub(crate) fn is_for_keep_alive(self) -> bool {
        matches!(self, Self::CloseKeepAliveConnections | Self::ServeKeepAliveConnections)
    }

    /// Whether a sleep is futile, or its length cannot be measured, until this action is taken.
    pub(crate) fn precedes_sleep(self) -> bool {
        matches!(
            self,
            Self::FixHook
                | Self::DelayHook
                | Self::UnpublishNotReadyAddresses
                | Self::AddReplica
                | Self::UseRollingUpdate
                | Self::LowerMaxUnavailable
        )
    }
}

impl Remedy {
    /// A remedy with no measurement, as lint gives it.
    pub fn new(action: Action, settings: DeclaredSettings) -> Self {
        Self { action, settings, shutdowns: Vec::new(), durations: None, is_after_backoff: false }
    }

    pub(crate) fn with_shutdowns(self, shutdowns: Vec<Shutdown>) -> Self {
        Self { shutdowns, ..self }
    }

    pub(crate) fn add_duration(&mut self, duration: Option<Band>) {
        self.durations = self.durations.into_iter().chain(duration).reduce(Band::hull);
    }
}

impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
