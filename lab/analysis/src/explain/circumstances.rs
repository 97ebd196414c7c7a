//! What else was true of a failed request's pod. It completes the proof and selects the remedy.

use lab_model::{Instant, NodeName, Order, Period, PodName, Stamp};

use super::{
    Cause, Ending, MeshCause,
    ending::{first_between, last_before},
    proof::{Said, ended},
};
use crate::{Timeline, remedy::find_early_hook_end, timeline::Call};

/// The state of the pod that a cause names, as the request ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Circumstances<'a> {
    pod: &'a PodName,
    node: &'a NodeName,
    /// The pod's deletion.
    pub(crate) deleted: Option<Stamp>,
    /// The stop signal to the process that had the request.
    pub(crate) signalled: Option<Ending>,
    /// The SIGKILL that followed that signal.
    pub(crate) killed: Option<Stamp>,
    /// When the client's node dropped the pod, if that was before the request began.
    dropped: Option<Stamp>,
    /// The sleep that the pod's preStop hook declares, if the stop signal came well before its end.
    pub(crate) skipped_sleep: Option<Period>,
    /// Whether `publishNotReadyAddresses` kept a terminating or starting pod in service.
    pub(crate) is_published_unready: bool,
    /// Whether the pod is new and had served no request yet.
    pub(crate) is_starting: bool,
    /// When that new pod became Ready, if it had.
    ready: Option<Stamp>,
    /// A pod that the replicas depend on, with what had stopped it.
    pub(crate) stopped_dependency: Option<(&'a PodName, Ending)>,
}

impl<'a> Circumstances<'a> {
    /// `None` for a cause that does not depend on a pod's life cycle.
    pub(crate) fn find(
        timeline: &Timeline<'a>,
        call: &Call<'a>,
        cause: &Cause<'a>,
    ) -> Option<Self> {
        let pod = match *cause.root() {
            Cause::NotListening { pod, .. } | Cause::Answered { pod: Some(pod), .. } => pod,
            Cause::Mesh(MeshCause::SidecarStopped { .. }) => return None,
            ref other => other.closing_pod()?,
        };
        let (life, node, end) =
            (timeline.pods.get(pod)?, &call.client.node, call.connection.latest);
        let process_start =
            last_before(&life.listened, call.route.map_or(end, |route| route.0.latest));
        let deleted = life.deleted.filter(|deleted| deleted.earliest <= end);
        let signal = first_between(&life.terminated, process_start, end);
        let is_starting = !life.in_scene
            && deleted.is_none()
            && timeline.find_first_success(pod).is_none_or(|success| success > call.stamp.earliest);
        let is_published =
            timeline.settings.is_some_and(|settings| settings.publishes_not_ready_addresses);
        let ready = life.ready.filter(|ready| is_starting && ready.earliest <= end);
        Some(Self {
            pod,
            node,
            deleted,
            signalled: signal.map(|signal| Ending::Terminated(signal, life.stop_signal)),
            killed: signal.and_then(|signal| first_between(&life.killed, signal.earliest, end)),
            dropped: (deleted.and_then(|_| timeline.dropped(node, pod, timeline.observed.start)))
                .filter(|dropped| dropped.order(&call.stamp) == Order::Before),
            skipped_sleep: signal
                .and(find_early_hook_end(timeline, life))
                .map(|hook| hook.declared),
            is_published_unready: is_published
                && (deleted.is_some() || (is_starting && ready.is_none())),
            is_starting,
            ready,
            stopped_dependency: timeline.scene.depended_on().find_map(|member| {
                let life = timeline.pods.get(&member.pod)?;
                let exited = first_between(&life.exited, Instant::default(), end);
                Some((&member.pod, Ending::of(timeline, life, (Instant::default(), end), exited)?))
            }),
        })
    }

    /// The facts that the proof of `cause` lacks without these circumstances.
    pub(super) fn list_facts(&self, call: &Call<'_>, cause: &Cause<'_>) -> Vec<Said> {
        let Self { pod, node, .. } = *self;
        let mut facts = Vec::new();
        if let Some((deleted, sleep)) = self.deleted.zip(self.skipped_sleep) {
            facts.push((
                deleted,
                format!("{pod} was deleted, with a preStop hook that should sleep {sleep}"),
            ));
        } else if let Some(deleted) = self.deleted.filter(|_| self.is_published_unready) {
            let text = "and `publishNotReadyAddresses` kept it ready in the EndpointSlice";
            facts.push((deleted, format!("{pod} was deleted, {text}")));
        }
        facts.extend(self.signalled.map(|signal| ended(signal, pod)));
        facts.extend(
            self.killed.map(|killed| {
                (killed, format!("{pod} got SIGKILL at the end of its grace period"))
            }),
        );
        if let Some(dropped) = self.dropped.filter(|_| call.is_pinned()) {
            facts
                .push((dropped, format!("{node} dropped {pod}, which moves only new connections")));
        }
        if matches!(cause, Cause::Answered { .. }) {
            facts.extend(self.ready.map(|ready| {
                (ready, format!("{pod} became Ready, and had served no request yet"))
            }));
            facts.extend(
                self.stopped_dependency.map(|(dependency, ending)| ended(ending, dependency)),
            );
        }
        facts
    }
}
