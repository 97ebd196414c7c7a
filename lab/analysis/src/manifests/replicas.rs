//! Replica counts: in production, and in a run.

use super::object::Object;

/// The lowest replica count at which `workload` serves in production.
pub(super) fn count_declared(workload: &Object, all: &[Object], worker_count: u8) -> u32 {
    if workload.kind() == "DaemonSet" {
        return worker_count.max(1).into();
    }
    let minimum = all.iter().find_map(|autoscaler| get_autoscaler_minimum(autoscaler, workload));
    let count = minimum.or(workload.spec()["replicas"].as_u64()).unwrap_or(1);
    count.clamp(1, i32::MAX as u64) as u32
}

fn get_autoscaler_minimum(autoscaler: &Object, workload: &Object) -> Option<u64> {
    let key = match autoscaler.kind() {
        "HorizontalPodAutoscaler" => "minReplicas",
        "ScaledObject" => "minReplicaCount",
        _ => return None,
    };
    let target = &autoscaler.spec()["scaleTargetRef"];
    let is_target = autoscaler.namespace() == workload.namespace()
        && target["name"] == workload.name()
        && target["kind"].as_str().unwrap_or("Deployment") == workload.kind();
    is_target.then(|| autoscaler.spec()[key].as_u64().unwrap_or(1))
}
