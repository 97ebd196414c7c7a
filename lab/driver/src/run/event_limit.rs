//! How many events one run may have. The judge needs all of a run's events in memory at once.

use std::fs;

use nix::sys::sysinfo::sysinfo;

/// An event takes about 175 bytes while its run is judged, so a run uses at most about half of the memory.
const MEMORY_PER_EVENT: u64 = 350;
/// A container's own memory limit, under cgroup v2 and v1.
const CGROUP_LIMIT_FILES: [&str; 2] =
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

pub(super) fn get_event_limit() -> usize {
    let read_limit = |path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
    let total = sysinfo().expect("sysinfo(2) fails only on a bad pointer").ram_total();
    let memory = CGROUP_LIMIT_FILES.into_iter().filter_map(read_limit).fold(total, u64::min);
    (memory / MEMORY_PER_EVENT) as usize
}
