//! What the host's kernel can do, and how busy it is.

use std::{fs, path::Path};

use lab_model::{ClusterSettings, ProxyMode};

/// Why this kernel cannot run such a cluster, if it cannot.
pub fn lacking(settings: &ClusterSettings, release: &str) -> Option<String> {
    let modules = || fs::read_to_string(format!("/lib/modules/{release}/modules.dep")).unwrap_or_default();
    let has_ipvs = || Path::new("/proc/net/ip_vs").exists() || modules().contains("/ip_vs.ko");
    (settings.mode == ProxyMode::Ipvs && !has_ipvs()).then(|| format!("Linux {release} has no IPVS, built in or as a module"))
}

/// The CPU time of the whole host so far, in ticks.
#[derive(Clone, Copy, Debug)]
pub struct CpuTimes {
    idle: u64,
    total: u64,
}

impl CpuTimes {
    /// Reads them.
    pub fn now() -> Option<Self> {
        let statistics = fs::read_to_string("/proc/stat").ok()?;
        let fields = statistics.lines().next()?.split_whitespace().skip(1).map_while(|it| it.parse().ok());
        // Guest time, which follows, is in user time already.
        let ticks: Vec<u64> = fields.take(8).collect();
        // Work that was niced gives way to the cluster, so its time is as good as idle.
        let [_, nice, _, idle, waiting, ..] = ticks[..] else { return None };
        Some(Self { idle: nice + idle + waiting, total: ticks.iter().sum() })
    }

    /// The share of the time since then that was idle, in percent.
    pub fn idle_since(self) -> Option<u8> {
        let now = Self::now()?;
        let idle = now.idle.saturating_sub(self.idle) * 100;
        Some(idle.checked_div(now.total.saturating_sub(self.total))?.min(100) as u8)
    }
}
