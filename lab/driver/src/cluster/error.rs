//! What can go wrong with a cluster and its tools.

use std::path::PathBuf;
use std::time::Duration;

use lab_image::node::process::ProcessError;
use lab_image::node::{AssemblyError, FileError};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a pinned file or image could not be had.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The connection or the server failed, which may pass.
    #[error("cannot fetch {what}")]
    Interrupted {
        /// The URL or the image.
        what: String,
        /// The last failure.
        source: Cause,
    },
    /// The server said no.
    #[error("the server does not give out {what}")]
    Refused {
        /// The URL or the image.
        what: String,
        /// Its answer.
        source: Cause,
    },
    /// What arrived is not what was pinned.
    #[error("{what} does not match its pin ({evidence}); a proxy or the publisher has changed it")]
    Mismatch {
        /// The URL or the image.
        what: String,
        /// How it differs.
        evidence: String,
    },
    /// A cached file has changed since it was checked.
    #[error("{path} no longer matches its pin ({evidence}); delete it to download it again")]
    Tampered {
        /// The file.
        path: PathBuf,
        /// How it differs.
        evidence: String,
    },
    /// The cache could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
}

impl FetchError {
    /// Whether the thing is merely out of reach, so that a stand-in is in order.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Interrupted { .. } | Self::Refused { .. })
    }
}

/// Why a cluster could not be made, used or removed.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// An official tool or image could not be had.
    #[error(transparent)]
    Fetch(#[from] FetchError),
    /// Its stand-in could not be made.
    #[error("cannot assemble kind and a node image from packages")]
    Assembly(#[from] AssemblyError),
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The engine refused a request.
    #[error("the Docker engine failed")]
    Docker(#[from] bollard::errors::Error),
    /// kind has no client to drive the engine with.
    #[error("kind needs the `docker` client, which is not on PATH; install it")]
    NoDockerClient,
    /// kind failed.
    #[error("kind could not create the cluster; `lab doctor` checks the usual causes")]
    Kind(#[source] ProcessError),
    /// The cluster's network would hide pod or Service addresses.
    #[error(
        "Docker gave the cluster's network {subnet}, which overlaps its pod or Service addresses; \
         change `default-address-pools` in the engine's daemon.json"
    )]
    Overlap {
        /// The network's range.
        subnet: String,
    },
    /// The kubeconfig does not give a client.
    #[error("cannot use the kubeconfig {path}; `lab down` removes the cluster")]
    Kubeconfig {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: Cause,
    },
    /// The API server failed a request.
    #[error("the cluster's API server failed")]
    Api(#[source] Box<kube::Error>),
    /// The cluster never became usable.
    #[error("after {}s, {lacking}; `lab doctor` checks the usual causes", waited.as_secs())]
    NotReady {
        /// How long the lab waited.
        waited: Duration,
        /// What never came.
        lacking: String,
    },
    /// A watch was still failing when the wait for its objects timed out.
    #[error("cannot watch the cluster's {what}")]
    Watch {
        /// The kind of object.
        what: String,
        /// The last error.
        source: Box<kube::runtime::watcher::Error>,
    },
    /// The kube-proxies do not report one set of settings that a record could state.
    #[error("cannot record kube-proxy's settings: {0}; `lab down` removes the cluster")]
    ProxySettings(String),
    /// A command in a container failed.
    #[error("`{command}` failed in {container} with exit code {code}:\n{stderr}")]
    Command {
        /// Where it ran.
        container: String,
        /// Its words.
        command: String,
        /// Its exit code, or -1 if the engine gave none.
        code: i64,
        /// The end of what it said.
        stderr: String,
    },
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        Self::Api(Box::new(error))
    }
}

/// Turns the engine's "no such thing" into `None`.
pub(super) fn optional<T>(
    answer: Result<T, bollard::errors::Error>,
) -> Result<Option<T>, bollard::errors::Error> {
    match answer {
        Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}
