//! What the API server reported.

use std::net::SocketAddr;

use super::{Lane, Writer, change};

const WATCHED: &str = "The time is when the watch event arrived.";

pub(super) fn lane(writer: &Writer<'_, '_>) -> Lane {
    let timeline = writer.timeline;
    let mut lane = Lane::new("API server", "as a watch saw it");
    for (pod, life) in &timeline.pods {
        // A pod of the scene was ready before the run.
        let ready = life.ready.filter(|_| !life.in_scene);
        let changes = [
            (ready, "ready", "passed its readiness probe"),
            (life.deleted, "terminating", "got its deletion timestamp"),
            (life.gone, "gone", "was removed from the API"),
        ];
        lane.marks.extend(changes.into_iter().filter_map(|(stamp, state, what)| {
            let label = format!("{} {state}", writer.short(pod));
            Some(writer.mark(stamp?, label, format!("{pod} {what}. {WATCHED}")))
        }));
    }
    let at_rest: Vec<_> = timeline.scene.replicas.iter().map(|it| it.ip).collect();
    let mut before = &at_rest[..];
    for &(stamp, ready) in &timeline.endpoints {
        let name =
            |ip: &_| writer.format_backend(SocketAddr::new(*ip, timeline.scene.target_port), stamp);
        if let Some(change) = change(before, ready, name) {
            let text = format!(
                "The Service's list of ready pods changed, and now has {}. {WATCHED}",
                ready.len()
            );
            lane.marks.push(writer.mark(stamp, format!("EndpointSlice {change}"), text));
        }
        before = ready;
    }
    lane
}
