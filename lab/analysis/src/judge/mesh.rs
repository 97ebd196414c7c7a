//! What a run shows of its mesh, and the proof that the traffic went through it.

use std::collections::BTreeSet;

use lab_model::{MeshMode, PodName, Span, Stamp, TUNNEL_PORT, act::Act};
use serde::Serialize;

use super::{Findings, evidence::Void};
use crate::{Timeline, expect::Moment};

/// The mesh in one counted run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MeshFindings {
    /// Where its proxies ran.
    pub mode: MeshMode,
    /// The requests that the clients' sidecars logged.
    pub logged: usize,
    /// How often they sent those on, in all.
    pub attempts: usize,
    /// The requests that they sent on more than once.
    pub retried: usize,
    /// The clients' tunnels that opened in the run.
    pub tunnels_opened: usize,
    /// Those that closed in it.
    pub tunnels_closed: usize,
    /// For a policy, each enforcing proxy's update after its making and after its removal.
    pub policy_updates: Vec<PolicyUpdate>,
}

/// When one proxy took up a change of policy. Times are nanoseconds from that change.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PolicyUpdate {
    /// The pod that it runs in.
    pub pod: PodName,
    /// The change.
    pub after: Moment,
    /// It had not at this time. If it never did, this is the end of the run.
    pub earliest_ns: Span,
    /// It had by this time.
    pub latest_ns: Option<Span>,
}

impl MeshFindings {
    pub(super) fn new(timeline: &Timeline<'_>) -> Option<Self> {
        let (mesh, observed) = (timeline.mesh.as_ref()?, timeline.observed);
        let attempts =
            || timeline.calls.iter().filter_map(|call| Some(call.proxied?.1.attempts as usize));
        let in_run = |stamp: &Stamp| (observed.start..=observed.end).contains(&stamp.earliest);
        let changes = [Moment::Fault, Moment::Heal]
            .into_iter()
            .filter_map(|it| Some((it, timeline.moment(it, None)?)));
        let policy_updates = changes.flat_map(|(after, change)| {
            timeline.listener_updates_after(change).map(move |(pod, update)| PolicyUpdate {
                pod: pod.clone(),
                after,
                earliest_ns: update.map_or(observed.end, |it| it.earliest) - change.earliest,
                latest_ns: update.map(|it| it.latest - change.earliest),
            })
        });
        Some(Self {
            mode: mesh.mode,
            logged: attempts().count(),
            attempts: attempts().sum(),
            retried: attempts().filter(|&it| it > 1).count(),
            tunnels_opened: mesh.tunnels.iter().map(|it| it.opened).filter(in_run).count(),
            tunnels_closed: mesh.tunnels.iter().filter_map(|it| it.closed).filter(in_run).count(),
            policy_updates: policy_updates.collect(),
        })
    }

    /// What the proxies of some runs did, in a sentence.
    pub(crate) fn traffic(runs: &[Findings]) -> Option<String> {
        let all = || runs.iter().filter_map(|run| run.mesh.as_ref());
        let sum = |count: fn(&Self) -> usize| all().map(count).sum::<usize>();
        Some(match all().next()?.mode {
            MeshMode::Sidecar => format!(
                "the clients' sidecars chose the backends: {} attempts for {} requests, {} of them retried",
                sum(|it| it.attempts),
                sum(|it| it.logged),
                sum(|it| it.retried),
            ),
            MeshMode::Ambient => format!(
                "the nodes' ztunnels chose the backends: {} tunnels opened and {} closed",
                sum(|it| it.tunnels_opened),
                sum(|it| it.tunnels_closed),
            ),
        })
    }

    /// Each change of the policy in words, with the updates that followed it in some runs.
    pub(crate) fn policy_changes(runs: &[Findings]) -> Vec<(&'static str, Vec<&PolicyUpdate>)> {
        let all = || runs.iter().flat_map(|run| &run.mesh).flat_map(|it| &it.policy_updates);
        let changes =
            [("after it was applied", Moment::Fault), ("after it was deleted", Moment::Heal)].map(
                |(label, after)| (label, all().filter(|it| it.after == after).collect::<Vec<_>>()),
            );
        changes.into_iter().filter(|(_, updates)| !updates.is_empty()).collect()
    }
}

/// Each client's proxy chose its backends, and each replica got its requests from a proxy.
pub(super) fn require_passage(timeline: &Timeline<'_>) -> Result<(), Void> {
    let Some(mesh) = &timeline.mesh else { return Ok(()) };
    let outside = |why: String| Err(format!("the traffic did not go through the mesh: {why}"));
    if let Some(route) = mesh.bypassed {
        return outside(format!("kube-proxy's rules sent {} to {}", route.client, route.backend));
    }
    let all_along = Stamp {
        earliest: Default::default(),
        latest: timeline.observed.end,
        ..timeline.calls[0].stamp
    };
    for client in &timeline.scene.clients {
        let own = timeline
            .earlier_calls
            .iter()
            .chain(timeline.calls_from(&client.node))
            .filter(|it| it.client.pod == client.pod);
        let routed = own.filter_map(|call| Some((call.route?.1.ip(), call.succeeded())));
        let backends: BTreeSet<_> = routed.collect();
        if backends.is_empty() {
            return outside(format!("no proxy logged a backend for {}", client.pod));
        }
        for replica in timeline.scene.replicas.iter().filter(|it| backends.contains(&(it.ip, true)))
        {
            let is_seen = match mesh.mode {
                MeshMode::Sidecar => mesh
                    .received(client.ip, all_along)
                    .iter()
                    .any(|(_, (pod, _))| **pod == replica.pod),
                MeshMode::Ambient => (mesh.tunnels.iter())
                    .any(|it| [it.flow.local.ip(), it.flow.remote.ip()] == [client.ip, replica.ip]),
            };
            if !is_seen {
                return outside(format!("{} reached {} past its proxy", client.pod, replica.pod));
            }
        }
    }
    Ok(())
}

/// Why a rule for one port met no packet, if tunnels took the traffic past it.
pub(super) fn tunnelled_past(timeline: &Timeline<'_>) -> Option<String> {
    let tunnels = timeline.mesh.as_ref().map(|it| it.tunnels.len()).filter(|&it| it > 0)?;
    let port = timeline.plan.acts.iter().find_map(|act| match act {
        Act::CutLinks(cut) => cut.port.filter(|&it| it != TUNNEL_PORT),
        _ => None,
    })?;
    Some(format!(
        "no packet reaches a pod on port {port}, since the ambient mesh carries the traffic in \
         {tunnels} tunnels to port {TUNNEL_PORT}; aim at `port: {TUNNEL_PORT}`, or at no port"
    ))
}
