//! All that is known of pods that do not come up: state, events, logs and failed connects.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, SocketAddr},
};

use k8s_openapi::api::core::v1::{self, ContainerStatus, Pod};
use kube::{Api, Client, ResourceExt, api::ListParams};
use lab_model::{
    NetnsId,
    event::{Body, Event, Outcome, PodEvent},
};

use super::kernel_calls::connect_outcome;
use crate::{
    deploy::CONTAINER_ANNOTATION,
    pod::{containers, is_fine, log_tail},
};

const LOG_LINES: i64 = 8;

/// One pod of each workload that is not ready, or of every workload if all are.
pub(super) async fn describe(kube: &Client, pods: &[Pod], seen: &[Event]) -> String {
    let own: Vec<_> =
        pods.iter().filter(|it| it.annotations().contains_key(CONTAINER_ANNOTATION)).collect();
    let (all_fine, mut shown) = (own.iter().all(|it| is_fine(it)), BTreeSet::new());
    let warnings = ListParams::default().fields("type=Warning");
    let events = Api::<v1::Event>::all(kube.clone())
        .list(&warnings)
        .await
        .map(|it| it.items)
        .unwrap_or_default();
    let (sockets, mut lines) = (Sockets::of(seen), Vec::new());
    for pod in own.into_iter().filter(|it| all_fine || !is_fine(it)) {
        if !shown.insert(pod.metadata.generate_name.clone().unwrap_or(pod.name_any())) {
            continue;
        }
        let status = pod.status.clone().unwrap_or_default();
        let readiness = if is_fine(pod) { "ready" } else { "not ready" };
        lines.push(format!(
            "pod {}: {}, {readiness}",
            pod.name_any(),
            status.phase.unwrap_or_default()
        ));
        for container in containers(pod) {
            lines.push(format!("  container {}: {}", container.name, state(container)));
            let api = Api::namespaced(kube.clone(), &pod.namespace().unwrap_or_default());
            lines.extend(
                log_tail(&api, pod, container, LOG_LINES)
                    .await
                    .lines()
                    .map(|it| format!("    | {it}")),
            );
        }
        let about_it = events.iter().filter(|it| it.involved_object.uid == pod.metadata.uid);
        lines.extend(about_it.map(|it| format!("  event {}", words(it))));
        let ip = status.pod_ip.and_then(|it| it.parse().ok());
        lines.extend(ip.into_iter().flat_map(|ip| sockets.lines(ip, is_fine(pod))));
    }
    // A controller that cannot make its pods says so in an event of its own.
    let uncreated = events.iter().filter(|it| it.reason.as_deref() == Some("FailedCreate"));
    lines.extend(uncreated.map(|it| format!("event {}", words(it))));
    // A program's output must not steer the terminal.
    lines.iter().map(|line| format!("\n  {}", line.replace(char::is_control, " "))).collect()
}

fn words(event: &v1::Event) -> String {
    let [reason, message] =
        [&event.reason, &event.message].map(|it| it.as_deref().unwrap_or_default());
    format!("{reason}: {}", message.trim())
}

fn state(container: &ContainerStatus) -> String {
    let now = container.state.clone().unwrap_or_default();
    let ended = now.terminated.or(container.last_state.clone().and_then(|it| it.terminated));
    let parts = [
        now.running.map(|_| "running".to_owned()),
        now.waiting.and_then(|it| it.reason),
        ended.map(|it| {
            format!("exited with code {} {}", it.exit_code, it.message.unwrap_or_default())
                .trim()
                .into()
        }),
        Some(format!("{} restarts", container.restart_count)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// What the kernel saw of each pod's sockets. A pod that crashes at once is known only by its address.
#[derive(Default)]
struct Sockets {
    owners: HashMap<IpAddr, NetnsId>,
    listened: BTreeSet<(NetnsId, u16)>,
    /// How the last connect to each address ended.
    called: BTreeMap<(NetnsId, SocketAddr), Outcome>,
}

impl Sockets {
    fn of(events: &[Event]) -> Self {
        let mut sockets = Self::default();
        for event in events {
            let Body::Pod { netns, what } = &event.body else { continue };
            let (flow, outcome) = match what {
                PodEvent::Listening(port) => {
                    sockets.listened.insert((*netns, *port));
                    continue;
                }
                PodEvent::ResetSent(segment) => (&segment.flow, None),
                PodEvent::Closed(flow) => (flow, None),
                PodEvent::SynSent(flow) => (flow, Some(Outcome::Timeout)),
                PodEvent::Connected(flow) => (flow, Some(Outcome::Ok)),
                PodEvent::ConnectFailed { flow, errno } => (flow, Some(connect_outcome(*errno))),
                _ => continue,
            };
            sockets.owners.insert(flow.local.ip(), *netns);
            sockets.called.extend(outcome.map(|it| ((*netns, flow.remote), it)));
        }
        sockets
    }

    fn lines(&self, ip: IpAddr, is_ready: bool) -> impl Iterator<Item = String> {
        let netns = self.owners.get(&ip).copied();
        let listened = self.listened.iter().filter(move |it| Some(it.0) == netns);
        let failed =
            self.called.iter().filter(move |(to, it)| Some(to.0) == netns && **it != Outcome::Ok);
        let lacks_listener = !is_ready && netns.is_some() && listened.clone().next().is_none();
        let hint = "  was not seen to listen; other pods cannot reach a listener on 127.0.0.1";
        let ports = listened.map(|(_, port)| format!("  listened on port {port}"));
        ports.chain(lacks_listener.then(|| hint.into())).chain(
            failed.map(|((_, address), outcome)| format!("  failed to reach {address}: {outcome}")),
        )
    }
}
