//! Reading a pod's status and logs.

use k8s_openapi::api::core::v1::{ContainerStateWaiting, ContainerStatus, Pod};
use kube::{Api, ResourceExt, api::LogParams};

const LOG_BYTES: i64 = 16 << 10;

pub(crate) fn is_fine(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| {
        let mut conditions = status.conditions.iter().flatten();
        status.phase.as_deref() == Some("Succeeded")
            || conditions.any(|it| it.type_ == "Ready" && it.status == "True")
    })
}

pub(crate) fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|it| [&it.init_container_statuses, &it.container_statuses])
        .flatten()
        .flatten()
}

pub(crate) fn waiting(container: &ContainerStatus) -> Option<&ContainerStateWaiting> {
    container.state.as_ref()?.waiting.as_ref()
}

pub(crate) fn waiting_reason(container: &ContainerStatus) -> Option<&str> {
    waiting(container)?.reason.as_deref()
}

/// Of its last life, if this one has said nothing yet.
pub(crate) async fn log_tail(
    pods: &Api<Pod>,
    pod: &Pod,
    container: &ContainerStatus,
    lines: i64,
) -> String {
    for previous in [false, true] {
        let wanted = LogParams {
            container: Some(container.name.clone()),
            tail_lines: Some(lines),
            limit_bytes: Some(LOG_BYTES),
            previous,
            ..LogParams::default()
        };
        if let Some(text) =
            pods.logs(&pod.name_any(), &wanted).await.ok().filter(|it| !it.is_empty())
        {
            return text;
        }
    }
    String::new()
}
