//! Reading kube-proxy's settings back from a cluster that the lab has made.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::try_join_all;
use lab_image::bundle::Bundle;

use super::{Cluster, ClusterError, Node};
use crate::kube_proxy::ProxySettings;

/// kube-proxy has no readiness probe, so its pod is Ready before its port is open.
const STARTUP_RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(240);

impl Cluster {
    /// Fails unless every node's kube-proxy answers, and all have the same settings.
    pub(crate) async fn read_proxy_settings(
        &self,
        bundle: &Bundle,
    ) -> Result<ProxySettings, ClusterError> {
        let command = bundle.command();
        let command = Vec::from_iter(command.iter().map(String::as_str).chain(["proxy-settings"]));
        let read_node = async |node: &Node| {
            let json = (async || node.run(&command).await)
                .retry(STARTUP_RETRIES)
                .when(|error| matches!(error, ClusterError::Command { .. }))
                .sleep(tokio::time::sleep)
                .await?;
            serde_json::from_str::<ProxySettings>(&json)
                .map_err(|error| ClusterError::ProxySettings(format!("{}: {error}", node.name)))
        };
        let all = try_join_all(self.nodes().iter().map(read_node)).await?;
        match self.nodes().iter().zip(&all).find(|(_, settings)| **settings != all[0]) {
            None => Ok(all[0]),
            Some((node, settings)) => Err(ClusterError::ProxySettings(format!(
                "{} runs {}, but {} runs {settings}",
                self.nodes()[0].name,
                all[0],
                node.name
            ))),
        }
    }
}
