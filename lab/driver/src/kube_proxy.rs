//! The settings that a running kube-proxy reports, which include its own defaulting.

use std::{fmt, time::Duration};

use lab_model::{ClusterSettings, Period, PeriodError, ProxyMode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where kube-proxy shows its settings to its own node, unless it was told otherwise.
const CONFIGZ_URL: &str = "http://127.0.0.1:10249/configz";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// The settings of a kube-proxy that cells can depend on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProxySettings {
    pub(crate) mode: ProxyMode,
    pub(crate) min_sync_period: Period,
    pub(crate) sync_period: Period,
}

impl fmt::Display for ProxySettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, min_sync_period, sync_period } = self;
        write!(f, "kube-proxy in {mode} mode, syncing every {min_sync_period} to {sync_period}")
    }
}

impl ProxySettings {
    /// Runs in a node's network namespace. `None` if no kube-proxy answers there.
    pub fn read_local() -> Option<Self> {
        let request =
            ureq::get(CONFIGZ_URL).config().proxy(None).timeout_global(Some(REQUEST_TIMEOUT));
        Self::parse(&request.build().call().ok()?.into_body().read_to_string().ok()?)
    }

    pub(crate) fn apply_to(self, requested: &ClusterSettings) -> ClusterSettings {
        let Self { mode, min_sync_period, sync_period } = self;
        ClusterSettings { mode, min_sync_period, sync_period, ..requested.clone() }
    }

    /// Versions differ in the case of the keys, and in whether the periods are under the mode.
    fn parse(configz: &str) -> Option<Self> {
        let all: Value = serde_json::from_str(&configz.to_lowercase()).ok()?;
        let settings = &all["kubeproxy.config.k8s.io"];
        let mode =
            Some(settings["mode"].as_str()?).filter(|it| !it.is_empty()).unwrap_or("iptables");
        let period = |key| match settings[key].as_str().or(settings[mode][key].as_str())?.parse() {
            Err(PeriodError::TooLong(_)) => Some(Period::MAX),
            parsed => parsed.ok(),
        };
        Some(Self {
            mode: serde_json::from_value(mode.into()).ok()?,
            min_sync_period: period("minsyncperiod")?,
            sync_period: period("syncperiod")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_are_found_wherever_a_version_keeps_them() {
        let parse = |it| ProxySettings::parse(&format!(r#"{{"kubeproxy.config.k8s.io":{it}}}"#));
        let expected = |mode| {
            let (min_sync_period, sync_period) = (Period::seconds(0), Period::seconds(90));
            Some(ProxySettings { mode, min_sync_period, sync_period })
        };
        let flat = r#"{"Mode":"nftables","MinSyncPeriod":"0s","SyncPeriod":"1m30s"}"#;
        assert_eq!(parse(flat), expected(ProxyMode::Nftables));
        let nested = r#"{"mode":"","iptables":{"minSyncPeriod":"0s","syncPeriod":"1m30s"}}"#;
        assert_eq!(parse(nested), expected(ProxyMode::Iptables));
        assert_eq!(parse(r#"{"mode":"kernelspace"}"#), None);
        let weekly = parse(r#"{"mode":"ipvs","minSyncPeriod":"500µs","syncPeriod":"168h0m0s"}"#);
        assert_eq!(weekly.unwrap().sync_period, Period::MAX);
    }
}
