//! Why the runner could not go on.

use std::{error::Error, io, iter, path::PathBuf};

use lab_image::{bundle::BundleError, node::AssemblyError};
use lab_model::{NodeName, PodName};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::{ClusterError, GuestError},
    deploy::Refusal,
    existing::ContextError,
    host::HostError,
    mesh::MeshError,
};

/// An error of the lab or its host.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The host or its engine failed.
    #[error(transparent)]
    Host(#[from] HostError),
    /// The cluster failed.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The lab cannot work in an existing cluster.
    #[error(transparent)]
    Context(#[from] ContextError),
    /// The lab's own image could not be made or pushed.
    #[error("cannot make or deliver the lab's image")]
    Image(#[source] AssemblyError),
    /// The mesh could not be had.
    #[error(transparent)]
    Mesh(#[from] MeshError),
    /// One of the user's images could not be had.
    #[error(transparent)]
    Guest(#[from] GuestError),
    /// The user's manifests do not run, for this reason.
    #[error("{0}")]
    Unusable(String),
    /// The program could not copy itself.
    #[error(transparent)]
    Bundle(#[from] BundleError),
    /// The API server refused, or did not answer.
    #[error("the API server: {0}")]
    Api(#[source] Box<kube::Error>),
    /// The engine's kernel cannot run the probes and the gate.
    #[error("this engine's kernel failed the trial of a probe and a gated rule: {0}")]
    Trial(#[source] ClusterError),
    /// The kernel lacks what the cluster needs.
    #[error("{0}")]
    Lacking(String),
    /// A node's stamps would not compare with the runner's.
    #[error("{0} is not on this kernel and its clock; run lab on the engine's own host")]
    OtherClock(String),
    /// An agent ended, or stopped answering.
    #[error("the agent on {node} went silent: {why}")]
    Silent {
        /// Its node.
        node: NodeName,
        /// How that showed.
        why: String,
    },
    /// More than this many events were waiting, so later ones were dropped.
    #[error(
        "the agents sent events faster than the lab took them in, and it fell {0} behind; use fewer nodes or targets, or a longer `clients.every`"
    )]
    Flooded(usize),
    /// One run had more than this many events.
    #[error(
        "the run exceeded {0} events, the most that this host's memory can judge; use a shorter hold, fewer nodes or a longer `clients.every`"
    )]
    TooManyEvents(usize),
    /// The API server accepted fewer endpoint changes than `cluster.churn` asks for.
    #[error(
        "only {achieved:.1} endpoint changes a second were made, and `cluster.churn` is {requested}"
    )]
    SlowChurn {
        /// Changes a second during the run.
        achieved: f64,
        /// The cell's setting.
        requested: f64,
    },
    /// A 4xx status that was accepted at rest turned out to be transient.
    #[error("the service was still starting when its 4xx status was taken for normal")]
    StatusChanged,
    /// The guard process could not start or could not read its input.
    #[error("the process that cleans up after a killed runner failed")]
    Guard(#[source] io::Error),
    /// An agent could not carry out a command.
    #[error("on {node}: {why}")]
    Refused {
        /// Its node.
        node: NodeName,
        /// Its error.
        why: String,
    },
    /// A watch broke during a run.
    #[error("a watch on the API server broke, so changes may have come late or not at all: {0}")]
    Unwatched(String),
    /// An act's pod has no process.
    #[error("{0} is not running")]
    NotRunning(PodName),
    /// A cell's band was to come from a calibration, which gave none.
    #[error("its calibration failed: {0}")]
    Uncalibrated(String),
    /// An error that is in the cell's record already.
    #[error(transparent)]
    Recorded(Box<RunError>),
    /// Something that was waited for never came.
    #[error("after {waited:?}, {what}")]
    Overdue {
        /// How things stood.
        what: String,
        /// How long the wait was.
        waited: std::time::Duration,
    },
    /// The record could not be written.
    #[error("cannot write {}: {source}", path.display())]
    Record {
        /// The record.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
    /// A target or peer that the user named does not exist, or may not be touched.
    #[error("{name}: {why}")]
    BadAim {
        /// What the user called it.
        name: String,
        /// What is wrong with it.
        why: String,
    },
    /// A cluster is kept already, and is not the one that was asked for.
    #[error("a cluster with other settings is being kept; `lab down` removes it")]
    OtherKept,
    /// The user stopped the lab.
    #[error("interrupted")]
    Interrupted,
}

impl From<kube::Error> for RunError {
    fn from(error: kube::Error) -> Self {
        Self::Api(Box::new(error))
    }
}

impl From<Refusal> for RunError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(why) => Self::Unusable(why),
            Refusal::Cluster(error) => error.into(),
        }
    }
}

impl RunError {
    /// The message with its causes. Some libraries repeat a cause in their own message.
    pub fn with_causes(&self) -> String {
        let causes =
            iter::successors(self.source(), |&cause| cause.source()).map(ToString::to_string);
        causes.fold(self.to_string(), |text, cause| {
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        })
    }

    /// Whether the user must mend what they gave, and not the lab or its host.
    pub fn is_bad_input(&self) -> bool {
        if let Self::Context(error) = self {
            return error.is_bad_input();
        }
        matches!(
            self,
            Self::Mesh(MeshError::Unusable { .. })
                | Self::Guest(_)
                | Self::Unusable(_)
                | Self::BadAim { .. }
        )
    }

    /// Whether the next run may well go better.
    pub(super) fn spoils_only_one_run(&self) -> bool {
        matches!(
            self,
            Self::Api(_)
                | Self::Refused { .. }
                | Self::NotRunning(_)
                | Self::Unwatched(_)
                | Self::SlowChurn { .. }
                | Self::StatusChanged
        )
    }
}

/// Gives up the work if the user interrupts.
pub(super) async fn unless<T>(
    interrupt: &CancellationToken,
    work: impl Future<Output = Result<T, RunError>>,
) -> Result<T, RunError> {
    match interrupt.run_until_cancelled(work).await {
        // Ctrl-C reaches child processes too, and their errors are not news.
        Some(Err(_)) if interrupt.is_cancelled() => Err(RunError::Interrupted),
        outcome => outcome.unwrap_or(Err(RunError::Interrupted)),
    }
}
