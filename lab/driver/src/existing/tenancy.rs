//! The lab's namespace in an existing cluster: taking it, and leaving it as it was found.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Namespace, Pod},
};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams},
};
use lab_image::bundle::Bundle;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    ContextError,
    agent_pod::AgentPod,
    objects::{self, AGENT_LABEL, Tenure},
};
use crate::{
    cluster::client_of_context,
    deploy::{self, Place},
};

const RECHECK: Duration = Duration::from_millis(200);
const REMOVAL: Duration = Duration::from_secs(120);

/// A namespace of a context, which need not exist yet.
pub struct Tenancy {
    pub(super) kube: Client,
    context: String,
    namespace: String,
}

impl Tenancy {
    /// Reads the user's kubeconfig, and changes nothing.
    pub async fn new(context: &str, namespace: &str) -> Result<Self, ContextError> {
        let kube = (client_of_context(context).await)
            .map_err(|why| ContextError::Kubeconfig { context: context.into(), why })?;
        Ok(Self { kube, context: context.into(), namespace: namespace.into() })
    }

    /// `None` if there is no such namespace.
    pub(super) async fn tenure(&self) -> Result<Option<Tenure>, ContextError> {
        let found = Api::<Namespace>::all(self.kube.clone()).get_opt(&self.namespace).await?;
        let foreign = || ContextError::Foreign(self.namespace.clone());
        found.map(|it| Tenure::of(&it).ok_or_else(foreign)).transpose()
    }

    /// Makes the agents' DaemonSet, which only one lab can. If that fails, nothing is left.
    pub(super) async fn occupy(&self, daemon_set: Value) -> Result<(), ContextError> {
        let is_new = self.tenure().await?.is_none();
        if is_new {
            self.claim(objects::namespace(&self.namespace, Tenure::Passing)).await?;
        }
        match self.claim(daemon_set).await {
            Err(error) if is_new && !matches!(error, ContextError::Taken { .. }) => {
                self.remove_namespace().await.and(Err(error))
            }
            other => other,
        }
    }

    async fn claim(&self, manifest: Value) -> Result<(), ContextError> {
        match deploy::create(&self.kube, manifest).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                let (context, namespace) = (self.context.clone(), self.namespace.clone());
                Err(ContextError::Taken { context, namespace })
            }
            other => Ok(other.map(drop)?),
        }
    }

    async fn remove_namespace(&self) -> Result<(), ContextError> {
        let namespaces = Api::<Namespace>::all(self.kube.clone());
        Ok(namespaces.delete(&self.namespace, &DeleteParams::default()).await.map(drop)?)
    }

    pub(super) fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.kube.clone(), &self.namespace)
    }

    pub(super) async fn agent_pods(&self) -> kube::Result<Vec<Pod>> {
        Ok(self.pods().list(&ListParams::default().labels(AGENT_LABEL)).await?.items)
    }

    /// Removes all that a lab has made, and returns once it is gone.
    pub async fn vacate(&self, bundle: &Bundle) -> Result<(), ContextError> {
        timeout(REMOVAL, self.remove_all(bundle)).await.map_err(|_| {
            let what = format!("the namespace `{}` was not empty yet", self.namespace);
            ContextError::Overdue { seconds: REMOVAL.as_secs(), what }
        })?
    }

    async fn remove_all(&self, bundle: &Bundle) -> Result<(), ContextError> {
        let (tenure, place) = (self.tenure().await?, Place::guest(&self.namespace));
        // A failure here must not keep the privileged pods in place.
        let uncordoned = deploy::uncordon_all(&self.kube, &place).await;
        let Some(tenure) = tenure else { return Ok(uncordoned?) };
        tracing::info!("cleaning up in the namespace `{}`", self.namespace);
        self.clean_nodes(bundle).await?;
        let removed = deploy::remove_all(&self.kube, &place).await;
        let agents = Api::<DaemonSet>::namespaced(self.kube.clone(), &self.namespace);
        let ours = ListParams::default().labels(AGENT_LABEL);
        agents.delete_collection(&DeleteParams::background(), &ours).await?;
        // A namespace that still has pods is looked at again only after their grace period.
        while !self.agent_pods().await?.is_empty() {
            sleep(RECHECK).await;
        }
        if tenure == Tenure::Passing {
            self.remove_namespace().await?;
            while self.tenure().await?.is_some() {
                sleep(RECHECK).await;
            }
        }
        Ok(uncordoned.and(removed)?)
    }

    /// Undoes what a guard that was killed has noted, and removes the folder for such notes.
    async fn clean_nodes(&self, bundle: &Bundle) -> kube::Result<()> {
        const SCRIPT: &str = r#""$@" undo && { [ ! -e "$0" ] || rmdir "$0"; }"#;
        let folder = format!("/proc/1/root{}", objects::undo_folder(&self.namespace));
        let words = ["sh".into(), "-c".into(), SCRIPT.into(), folder];
        let command = [&words[..], &bundle.command()].concat();
        let pods = self.agent_pods().await?;
        let running = pods.iter().filter_map(|pod| AgentPod::new(&self.pods(), pod));
        let cleaned = join_all(running.map(async |pod| pod.run(&command).await)).await;
        cleaned.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!("{error}"));
        Ok(())
    }
}
