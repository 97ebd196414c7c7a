//! Each node's rule commits, and the gaps that they left.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    Entry, Kind, Lane, ShortNodes, Writer, change,
    gap::{End, Gap, Race, gaps},
    readable,
};
use crate::timeline::NodeLife;

pub(super) fn lanes(writer: &Writer<'_, '_>) -> Vec<Lane> {
    let timeline = writer.timeline;
    let gaps = gaps(timeline);
    let is_alone = gaps.iter().all(|it| it.pod == gaps[0].pod);
    // A record of the reference lab may have a node's client and not its rules.
    let of_clients = timeline.scene.clients.iter().map(|it| &it.node);
    let nodes: BTreeSet<_> = timeline.nodes.keys().copied().chain(of_clients).collect();
    let short = ShortNodes::new(nodes.iter().copied());
    let steering = if timeline.mesh.is_some() { "proxy" } else { "rules" };
    let lanes = nodes.iter().map(|&node| {
        let own = gaps.iter().filter(|it| it.node == node);
        Lane {
            node: Some(node.clone()),
            bands: own.map(|it| band(writer, it, is_alone)).collect(),
            marks: timeline.nodes.get(node).map(|did| commits(writer, did)).unwrap_or_default(),
            ..Lane::new(
                format!("Node {}", short.of(node)),
                format!("its requests and its {steering}"),
            )
        }
    });
    lanes.collect()
}

fn commits(writer: &Writer<'_, '_>, did: &NodeLife<'_>) -> Vec<Entry> {
    let timeline = writer.timeline;
    let at_rest: Vec<_> =
        timeline.replicas().filter_map(|(pod, _)| timeline.backend(pod)).collect();
    let befores = [&at_rest[..]].into_iter().chain(did.commits.iter().map(|it| it.1));
    let changes = befores.zip(&did.commits).enumerate();
    let entries = changes.filter_map(|(index, (before, &(stamp, after)))| {
        let Some(change) = change(before, after, |backend| writer.format_backend(*backend, stamp))
        else {
            let text = "The node took an update that left the Service's backends the same.";
            // The first only tells how things stood.
            let minor = Entry { kind: Kind::Minor, ..writer.mark(stamp, "update", text) };
            return (index > 0).then_some(minor);
        };
        let text =
            format!("From now on the node chooses among {} of the Service's pods.", after.len());
        Some(writer.mark(stamp, change, text))
    });
    entries.collect()
}

/// The label names the pod if several closed.
fn band(writer: &Writer<'_, '_>, gap: &Gap<'_>, is_alone: bool) -> Entry {
    let Gap { node, pod, closed, .. } = *gap;
    let whose = if is_alone { String::new() } else { format!(", for {}", writer.short(pod)) };
    let label = match gap.race(writer.timeline) {
        Race::Margin(Reverse(length)) => format!("margin {}{whose}", readable(length)),
        Race::Gap(length) => format!("gap {}{whose}", readable(length)),
        Race::OpenGap(length) => format!("gap over {}{whose}", readable(length)),
    };
    let (end, ending) = match gap.end {
        End::Forestalled(dropped) => {
            let text = format!("{node} had dropped {pod} this long before the pod closed.");
            return writer.band(Kind::Margin, [dropped.latest, closed.earliest], label, text);
        }
        End::Dropped(end) => (end.latest, "until it dropped the pod"),
        End::Reopened(end) => (end.latest, "until the pod listened again"),
        End::LastConnection(last) => (last.latest, "at least until its last connection to the pod"),
        End::Unseen => (writer.timeline.observed.end, "for the rest of the run"),
    };
    let text = format!("{pod} had closed, but {node} could still choose it, {ending}.");
    writer.band(Kind::Gap, [closed.earliest, end], label, text)
}
