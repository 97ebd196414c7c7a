//! What the kernel saw of each pod.

use lab_model::{PodName, Stamp, event::Role};

use super::{Entry, Kind, Lane, Writer};
use crate::timeline::PodLife;

/// The replicas of the scene come first, and the trigger's target before the others.
pub(super) fn lanes(writer: &Writer<'_, '_>) -> Vec<Lane> {
    let timeline = writer.timeline;
    let mut pods: Vec<_> = timeline.pods.iter().map(|(&pod, life)| (pod, life)).collect();
    let is_replica = |pod: &PodName| timeline.scene.replicas.iter().any(|it| it.pod == *pod);
    pods.sort_by_key(|(pod, _)| (timeline.plan.target.as_ref() != Some(pod), !is_replica(pod)));
    let lanes = pods.into_iter().map(|(pod, life)| {
        let is_new = !life.in_scene && life.role == Some(Role::Server);
        let is_client = timeline.scene.clients.iter().any(|it| it.pod == *pod);
        let role = match (is_client, is_new) {
            (true, _) => "Client",
            (_, true) => "New pod",
            _ => "Pod",
        };
        let title = format!("{role} {}", writer.short(pod));
        let bands = if is_replica(pod) || is_new { serving(writer, pod, life) } else { Vec::new() };
        Lane { bands, marks: marks(writer, pod, life), ..Lane::new(title, pod) }
    });
    lanes.collect()
}

fn serving(writer: &Writer<'_, '_>, pod: &PodName, life: &PodLife<'_>) -> Vec<Entry> {
    let observed = writer.timeline.observed;
    let up =
        |times| writer.band(Kind::Up, times, "listening", format!("{pod} had its listener open."));
    let mut since = if life.in_scene {
        Some(observed.start)
    } else {
        life.listened.first().map(|it| it.latest)
    };
    let mut bands = Vec::new();
    for outage in &life.outages {
        bands.extend(since.map(|since| up([since, outage.closed.earliest])));
        since = outage.reopened.map(|it| it.latest);
        let until = outage.reopened.map_or(observed.end, |it| it.earliest);
        let text = format!("{pod} took no new connection.");
        bands.push(writer.band(Kind::Down, [outage.closed.latest, until], "not listening", text));
    }
    bands.extend(since.map(|since| up([since, observed.end])));
    bands
}

fn marks(writer: &Writer<'_, '_>, pod: &PodName, life: &PodLife<'_>) -> Vec<Entry> {
    let closed = life.outages.iter().map(|it| it.closed).collect();
    // Other connections close with each request.
    let held = &writer.timeline.scene.held;
    let kept = life.closes().filter(|(_, flow)| held.iter().any(|it| it.client == flow.local));
    let kept = kept.map(|(stamp, _)| stamp).collect();
    let updates = writer.timeline.listener_updates.as_ref().and_then(|it| it.get(pod));
    let updates = updates.cloned().unwrap_or_default();
    let tunnels = writer.timeline.mesh.iter().flat_map(|it| &it.tunnels);
    let tunnels = tunnels.filter(|it| Some(it.flow.local.ip()) == life.ip);
    let in_run = |it: &Stamp| it.earliest >= writer.timeline.observed.start;
    let tunnels_opened = tunnels.clone().map(|it| it.opened).filter(in_run).collect();
    let tunnels_closed = tunnels.filter_map(|it| it.closed).collect();
    let stop_signal = life.stop_signal.to_string();
    let kinds = [
        (&life.terminated, stop_signal.as_str(), "was asked to stop"),
        (&life.killed, "SIGKILL", "was killed"),
        (&closed, "listener closed", "stopped taking new connections"),
        (&life.exited, "exited", "saw its main process end"),
        (&life.listened, "listener opened", "began to take new connections"),
        (&kept, "connection closed", "lost a connection that it had kept from before the run"),
        (&updates, "policy updated", "had its proxy take up a change of policy"),
        (&tunnels_opened, "tunnel opened", "got a tunnel to a replica"),
        (&tunnels_closed, "tunnel closed", "lost a tunnel to a replica"),
    ];
    let marks = kinds.into_iter().flat_map(|(stamps, label, what)| {
        stamps.iter().map(move |&stamp| writer.mark(stamp, label, format!("{pod} {what}.")))
    });
    marks.collect()
}
