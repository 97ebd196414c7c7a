//! Why a request failed in a mesh. The proxies' logs say who answered, and the kernel says why.

use lab_model::{
    Instant, Order, PodName, Stamp,
    event::{Outcome, ProxiedRequest, Role},
};

use super::{
    Backend, Cause, Ending, MeshCause, answered, established, fault, hindrance, is_cut_off,
};
use crate::{
    Timeline,
    timeline::{Call, Logged, MeshLife},
};

/// For a request in backoff, this is the cause of its connect.
pub(super) fn cause<'a>(
    timeline: &Timeline<'a>,
    mesh: &MeshLife<'a>,
    call: &Call<'a>,
) -> Option<Cause<'a>> {
    let (backend, outcome) = (Backend::of(timeline, call), call.request.outcome);
    let far = backend.and_then(|it| received(mesh, call, it.pod));
    let near = call.proxied.map(|(&stamp, line)| (stamp, (&call.client.pod, line)));
    let answer = near.into_iter().chain(far).find(|(_, (_, line))| line.is_own_answer());

    if let Some(denial) = denial(timeline, mesh, call, answer) {
        return Some(Cause::Mesh(denial));
    }
    let passed_on =
        call.request.answered_by.is_some() || (near.is_some() && far.is_some() && answer.is_none());
    match outcome {
        Outcome::Status(status) if passed_on || mesh.mode == lab_model::MeshMode::Ambient => {
            return Some(answered(timeline, call, status));
        }
        Outcome::Denied => return None,
        _ => {}
    }
    if let Some(hit) = fault(timeline, call) {
        return Some(hit);
    }
    let replicas = timeline.scene.replicas.iter().map(|it| &it.pod);
    let mut candidates = replicas.filter(|it| backend.is_none_or(|chosen| chosen.pod == *it));
    if candidates.any(|pod| is_cut_off(timeline, call, pod)) {
        return None;
    }
    let at_backend = backend.and_then(|backend| {
        let is_own_connection = call.kept && call.proxied.is_none();
        if is_own_connection && !is_restart(timeline) {
            return established::lost(timeline, call, backend);
        }
        let sent = call.route?.0;
        sidecar_stopped(call, backend, answer)
            .or_else(|| closed_backend(timeline, call, backend, sent, answer))
            .map(Cause::Mesh)
            .or_else(|| hindrance::unanswered(timeline, call, backend))
    });
    // A pod that is leaving explains its sidecar's answer, or else the events for that are missing.
    let stays = backend.is_none_or(|it| it.life.deleted.is_none() && it.life.exited.is_empty());
    at_backend.or_else(|| {
        let answered = answer.filter(|_| stays).map(MeshCause::Answered);
        proxy_stopped(timeline, call).or(answered).map(Cause::Mesh)
    })
}

/// Why the first attempt failed, of a request that a sidecar's retry got through.
pub(super) fn first_attempt<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Option<Cause<'a>> {
    let lines = timeline.mesh.as_ref()?.received(call.client.ip, call.stamp);
    let &answer @ (stamp, (pod, _)) = lines.iter().find(|(_, (_, line))| line.is_own_answer())?;
    let backend = Backend { pod, life: timeline.pods.get(pod)? };
    let sent = stamp.beginning();
    closed_backend(timeline, call, backend, sent, Some(answer)).map(Cause::Mesh)
}

/// Its line in the log of its backend's sidecar: the first since its own sidecar took it up.
fn received<'a>(
    mesh: &MeshLife<'a>,
    call: &Call<'a>,
    pod: &PodName,
) -> Option<Logged<'a, ProxiedRequest>> {
    let (&during, near) = call.proxied?;
    let is_it = |(_, (proxy, far)): &&Logged<'a, ProxiedRequest>| {
        *proxy == pod && far.status == near.status
    };
    mesh.received(call.client.ip, during).iter().find(is_it).copied()
}

fn denial<'a>(
    timeline: &Timeline<'a>,
    mesh: &MeshLife<'a>,
    call: &Call<'a>,
    answer: Option<Logged<'a, ProxiedRequest>>,
) -> Option<MeshCause<'a>> {
    let by_sidecar = answer.filter(|(_, (_, line))| line.is_denial());
    let mut by_ztunnel = (mesh.ended(call.client.ip, call.connection).iter().rev())
        .filter(|(_, (_, line))| line.is_denial())
        .filter(|(_, (_, line))| call.route.is_some_and(|it| it.1 == line.backend));
    let (at, proxy) = by_sidecar
        .map(|(at, (proxy, _))| (at, proxy))
        .or(by_ztunnel.next().map(|&(at, (proxy, _))| (at, proxy)))?;

    let update_after = |act: Option<Stamp>| {
        timeline.listener_updates_after(act?).find(|(pod, _)| *pod == proxy).and_then(|it| it.1)
    };
    // A sidecar applies to each connection the policies of the time when that was made.
    let connected = by_sidecar.and_then(|(_, (_, line))| mesh.first_received(line.caller));
    let lifted = update_after(timeline.heal)
        .is_some_and(|it| connected.unwrap_or(at).order(&it) == Order::After);
    let enforced =
        update_after(timeline.fault()).filter(|it| !lifted && at.order(it) != Order::Before);
    Some(MeshCause::Denied { proxy, at, enforced })
}

fn closed_backend<'a>(
    timeline: &Timeline<'a>,
    call: &Call<'a>,
    Backend { pod, life }: Backend<'_, 'a>,
    sent: Stamp,
    answer: Option<Logged<'a, ProxiedRequest>>,
) -> Option<MeshCause<'a>> {
    let outage = life.outage(Stamp { latest: call.connection.latest, ..sent })?;
    let ending = Ending::behind(outage, timeline, life)?;
    let dropped = timeline.dropped(&call.client.node, pod, timeline.observed.start);
    Some(MeshCause::ClosedBackend { pod, ending, closed: outage.closed, sent, dropped, answer })
}

fn sidecar_stopped<'a>(
    call: &Call<'a>,
    Backend { pod, life }: Backend<'_, 'a>,
    answer: Option<Logged<'a, ProxiedRequest>>,
) -> Option<MeshCause<'a>> {
    let (deleted, stopped, closed) =
        (life.deleted?, life.sidecar_stopped?, life.outages.first()?.closed);
    let is_first = stopped.order(&closed) == Order::Before;
    let answer = answer.filter(|_| is_first && call.stamp.order(&stopped) != Order::Before)?;
    Some(MeshCause::SidecarStopped { pod, deleted, stopped, closed, answer })
}

/// Whether the run set out to stop ztunnels.
fn is_restart(timeline: &Timeline<'_>) -> bool {
    let stopped =
        |pod: &PodName| timeline.plan.done.contains(&crate::Condition::Exited(pod.clone()));
    timeline.scene.mesh_pods(Role::Ztunnel).iter().any(|it| stopped(&it.pod))
}

/// From a ztunnel's being told to stop, until it has gone and its node has a ready one again.
fn proxy_stopped<'a>(timeline: &Timeline<'a>, call: &Call<'a>) -> Option<MeshCause<'a>> {
    let far_end = call
        .route
        .and_then(|(_, it)| timeline.scene.replicas.iter().find(|replica| replica.ip == it.ip()));
    let ztunnels = timeline.scene.mesh_pods(Role::Ztunnel);
    [Some(call.client), far_end].into_iter().flatten().find_map(|end| {
        let proxy = &ztunnels.iter().find(|it| it.node == end.node)?.pod;
        let life = timeline.pods.get(proxy)?;
        let ending = Ending::signalled(life, Instant::default(), call.connection.latest)?;
        let successors = timeline
            .pods
            .values()
            .filter(|it| it.role == Some(Role::Ztunnel) && it.node == Some(&end.node));
        let stopped = life.terminated.first().or(life.killed.first())?;
        let ready = successors.filter_map(|it| it.last_ready).map(|it| it.latest).max();
        let over = ready.zip(life.exited.first()).map(|(ready, exit)| ready.max(exit.latest));
        let is_over = over.is_some_and(|it| it > stopped.latest && call.connection.earliest > it);
        let exited = life.exited.first().copied();
        (!is_over).then_some(MeshCause::ProxyStopped { proxy, ending, exited })
    })
}
