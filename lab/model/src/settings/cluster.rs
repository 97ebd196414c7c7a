//! The cluster.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Period;

/// How kube-proxy programs a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProxyMode {
    /// iptables rules.
    #[default]
    Iptables,
    /// Native nftables rules.
    Nftables,
    /// IPVS virtual servers.
    Ipvs,
}

impl fmt::Display for ProxyMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The cluster, and the load on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterSettings {
    /// kube-proxy's mode.
    pub mode: ProxyMode,
    /// The number of nodes beside the control plane.
    pub workers: u8,
    /// The version of Kubernetes, such as `1.34.3`. The default is the pinned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
    /// The least time between two syncs of kube-proxy.
    pub min_sync_period: Period,
    /// The most time between two.
    pub sync_period: Period,
    /// kube-proxy's CPU request, in thousandths of a core.
    pub proxy_millicores: u16,
    /// How long a node may be silent before it counts as lost. The default is Kubernetes's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_grace: Option<Period>,
    /// How long conntrack keeps the entry of an unanswered SYN. The default is the kernel's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syn_sent_timeout: Option<Period>,
    /// How many other Services there are, each with two endpoints.
    pub services: u16,
    /// How many times a second the endpoints of one of those change.
    pub churn: f64,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            mode: ProxyMode::default(),
            workers: 2,
            kubernetes: None,
            min_sync_period: Period::seconds(1),
            sync_period: Period::seconds(30),
            // With no request, kube-proxy starves beside the API server.
            proxy_millicores: 500,
            node_grace: None,
            syn_sent_timeout: None,
            services: 0,
            churn: 0.0,
        }
    }
}

impl ClusterSettings {
    /// The settings as kube-proxy reads them from a configuration file, where a `minSyncPeriod` of
    /// zero means 1 s in every mode but IPVS (`SetDefaults_KubeProxyConfiguration`).
    pub fn with_proxy_defaults(&self) -> Self {
        let is_unset = self.min_sync_period == Period::default() && self.mode != ProxyMode::Ipvs;
        let min_sync_period = if is_unset { Period::seconds(1) } else { self.min_sync_period };
        Self { min_sync_period, ..self.clone() }
    }

    /// What is fixed when a cluster is made. Cells for which this is equal share one.
    pub fn without_load(&self) -> Self {
        Self { services: 0, churn: 0.0, ..self.clone() }
    }
}
