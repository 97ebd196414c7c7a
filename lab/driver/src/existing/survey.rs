//! What an agent's pod finds out about its node, with no right to read `kube-system`.

use std::env;

use lab_model::protocol::Command;
use serde::{Deserialize, Serialize};

use crate::kube_proxy::ProxySettings;

/// What one node is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// The build of the lab in the image.
    pub(super) build: String,
    pub(super) proxy: Option<ProxySettings>,
    pub(super) are_rules_read: bool,
}

impl Survey {
    /// Runs in the pod. `finds_backends` says whether an agent sees any after this command.
    pub fn take<E>(
        build: String,
        finds_backends: impl FnOnce(Command) -> Result<bool, E>,
    ) -> Result<Self, E> {
        let proxy = ProxySettings::read_local();
        // Every cluster has the Service of its API server, so rules that lack it are not the real ones.
        let service = env::var("KUBERNETES_SERVICE_HOST").ok().and_then(|it| it.parse().ok());
        let mode = proxy.map(|it| it.mode).unwrap_or_default();
        let are_rules_read = service.map(|it| finds_backends(Command::follow(mode, it)));
        Ok(Self { build, proxy, are_rules_read: are_rules_read.transpose()?.unwrap_or(false) })
    }
}
