//! Facts about the host that decide whether kind works on it. Nothing here changes anything.

use std::fs;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use lab_image::node::packages::MMDEBSTRAP;
use lab_image::node::process::find;
use serde::Serialize;

use super::traces::is_cgroup_v2;

const GIB: u64 = 1 << 30;
/// Assembling a node takes the most.
const DISK_NEEDED: u64 = 6 * GIB;

/// One fact about the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What was looked at.
    pub name: String,
    /// Whether it is as the lab needs it.
    pub ok: bool,
    /// What was found.
    pub detail: String,
    /// What to do, if it is not ok.
    pub fix: Option<String>,
}

impl Finding {
    fn new(name: &str, detail: String, fix: Option<String>) -> Self {
        Self { name: name.to_owned(), ok: fix.is_none(), detail, fix }
    }
}

/// Looks at the host.
pub fn findings() -> Vec<Finding> {
    vec![
        Finding::new("cgroups", format!("version {}", if is_cgroup_v2() { 2 } else { 1 }), None),
        inotify_limit("instances", 512),
        inotify_limit("watches", 65_536),
        free_disk(),
        means_to_assemble(),
    ]
}

/// All nodes draw on root's one allowance, and kubelet or kube-proxy crash when it runs out.
fn inotify_limit(what: &str, needed: u64) -> Finding {
    let text = fs::read_to_string(format!("/proc/sys/fs/inotify/max_user_{what}"));
    let limit: u64 = text.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
    let fix = (limit < needed).then(|| format!("sysctl -w fs.inotify.max_user_{what}={needed}"));
    Finding::new(&format!("inotify {what}"), format!("{limit} for each user"), fix)
}

fn free_disk() -> Finding {
    let xdg = etcetera::base_strategy::Xdg::new();
    let cache = xdg.map_or_else(|_| PathBuf::from("/"), |xdg| xdg.cache_dir());
    // The cache folder may not exist yet.
    let stats = cache.ancestors().find_map(|folder: &Path| nix::sys::statvfs::statvfs(folder).ok());
    let free = stats.map_or(0, |stats| stats.blocks_available() * stats.fragment_size());
    let fix = (free < DISK_NEEDED)
        .then(|| format!("free {} GiB there, or move XDG_CACHE_HOME", DISK_NEEDED / GIB));
    Finding::new("disk", format!("{} GiB free at {}", free / GIB, cache.display()), fix)
}

fn means_to_assemble() -> Finding {
    let means = [
        ("root", nix::unistd::geteuid().is_root()),
        ("apt or mmdebstrap", find("apt-get").or_else(|| find(MMDEBSTRAP.program)).is_some()),
        ("micromamba", find("micromamba").is_some()),
    ];
    let lacking: Vec<_> = means.iter().filter(|(_, have)| !have).map(|(name, _)| *name).collect();
    // It is no failure: the trial that follows shows whether a node can be had.
    let detail = match &lacking[..] {
        [] => "possible".to_owned(),
        _ => format!("needs {}; only for an engine that cannot pull", lacking.join(", ")),
    };
    Finding::new("assembling a node", detail, None)
}
