//! Carrying out each kind of act.

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api,
    api::{DeleteParams, EvictParams, Patch, PatchParams},
    runtime::wait::await_condition,
};
use lab_analysis::{Condition, Member, Scene};
use lab_model::{
    Instant, NodeName, PodName, Source, Span, Stamp,
    act::{Act, LinkCut, Process},
    event::Role,
    fault::{Gate, LinkFault},
    protocol::{Command, Target},
};
use serde_json::json;
use tokio::time::timeout;

use super::{RunError, stage::Stage};
use crate::{cluster::track_effect_start, deploy, mesh};

/// From choosing the gate's start to that start. Every agent must hear of it in between.
const GATE_LEAD: Span = Span::millis(100);
/// For the watch to show what the API server has just confirmed.
const WATCH_LAG: Span = Span::seconds(30);
/// For a rollout to reach the next pod.
const ROLLOUT: Span = Span::seconds(120);
/// For a disruption budget to count the pods that are ready.
const BUDGET_LAG: Span = Span::seconds(10);
const EVICTION_PAUSE: Span = Span::millis(500);
const TOO_MANY_REQUESTS: u16 = 429;
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

impl Stage<'_> {
    /// Returns once the act has begun to take effect. One that lasts ends by itself, or by
    /// [`Command::Heal`].
    pub(super) async fn perform(&mut self, act: &Act, scene: &Scene) -> Result<Stamp, RunError> {
        let (stamp, effect_start) = track_effect_start(self.start_act(act, scene)).await;
        stamp.map(|stamp| Stamp { earliest: stamp.earliest.max(effect_start), ..stamp })
    }

    async fn start_act(&mut self, act: &Act, scene: &Scene) -> Result<Stamp, RunError> {
        let began = Instant::now();
        match act {
            Act::CutLinks(cut) => return self.cut(cut, scene).await,
            Act::DeletePod(pod) => return self.delete(pod).await,
            Act::Roll => self.roll_workload(Role::Server, began).await?,
            Act::RollDependency => self.roll_workload(Role::Dependency, began).await?,
            Act::Drain(node) => self.drain(node, scene).await?,
            Act::Uncordon(node) => self.uncordon(node).await?,
            Act::Scale { role, replicas } => {
                self.instance.change(&self.kube, *role, json!({ "replicas": replicas })).await?;
                self.world.want(*role, *replicas);
            }
            Act::PreferForDeletion(pod) => {
                let patch =
                    Patch::Merge(json!({ "metadata": { "annotations": { DELETION_COST: "-1" } } }));
                self.pods(pod)
                    .patch_metadata(pod.in_api(), &PatchParams::default(), &patch)
                    .await?;
            }
            Act::Kill(pod) => {
                let (node, target) = self.locate(&Process::Pod(pod.clone()))?;
                self.agents.tell(&node, &Command::Kill(target)).await?;
            }
            Act::Restrain { process, restraint, hold } => {
                let (node, target) = self.locate(process)?;
                self.agents
                    .tell(&node, &Command::Restrain { target, restraint: *restraint, hold: *hold })
                    .await?;
            }
            Act::Instruct { pods, instruction } => {
                self.tell_each(pods, scene, |member| Command::Instruct(member.netns, *instruction))
                    .await?;
            }
            Act::Deny(account) => {
                self.world.expect_policy(began);
                mesh::deny(&self.kube, account).await?;
            }
            Act::Allow => {
                self.world.expect_policy(began);
                mesh::allow(&self.kube).await?;
            }
            Act::RollMesh(role) => mesh::roll(&self.kube, *role).await?,
            Act::SetMeshImage { role, image } => self.swap_image(*role, image.is_some()).await?,
            Act::Wait(period) => self.pass(period.span()).await?,
            Act::AwaitExit(pod) => {
                let exited = [Condition::Exited(pod.clone())];
                self.require(ROLLOUT + self.world.grace, |world| world.has_met(&exited, began))
                    .await?;
            }
            Act::ReplaceRestarted => {
                for pod in self.world.restarted() {
                    self.delete(&pod).await?;
                }
            }
        }
        Ok(Stamp::since(began, Source::Runner))
    }

    /// Leaves a connection to the API server open, so that no handshake counts as propagation.
    pub(super) async fn warm_connection(&self) -> Result<(), RunError> {
        Ok(self.kube.apiserver_version().await.map(drop)?)
    }

    /// The pods of this one's namespace.
    fn pods(&self, pod: &PodName) -> Api<Pod> {
        let namespace = match self.world.role(pod) {
            _ if self.world.is_of_mesh(pod) => mesh::SYSTEM,
            role => self.instance.namespace(role.unwrap_or(Role::Server)),
        };
        Api::namespaced(self.kube.clone(), namespace)
    }

    async fn delete(&mut self, pod: &PodName) -> Result<Stamp, RunError> {
        let began = Instant::now();
        self.pods(pod).delete(pod.in_api(), &DeleteParams::default()).await?;
        let stamp = Stamp::since(began, Source::Runner);
        // Until then the cluster would still look as if it were at rest.
        self.require(WATCH_LAG, |world| world.is_leaving(pod)).await?;
        Ok(stamp)
    }

    async fn roll_workload(&self, role: Role, version: Instant) -> Result<(), RunError> {
        let annotations = json!({ "lab/version": version.0.to_string() });
        let spec = json!({ "template": { "metadata": { "annotations": annotations } } });
        Ok(self.instance.change(&self.kube, role, spec).await?)
    }

    async fn swap_image(&mut self, role: Role, to_other: bool) -> Result<(), RunError> {
        let Some(swap) = &self.instance.images.mesh_swap else { return Ok(()) };
        let (before, image) =
            (self.world.pods_of(role), if to_other { &swap.other } else { &swap.installed });
        mesh::set_image(&self.kube, role, image).await?;
        // Between two nodes of a rollout the cluster would look as if it were at rest.
        for pod in before.iter().filter(|_| !to_other && swap.other != swap.installed) {
            self.require(ROLLOUT, |world| world.is_leaving(pod)).await?;
        }
        Ok(())
    }

    async fn drain(&mut self, node: &NodeName, scene: &Scene) -> Result<(), RunError> {
        deploy::cordon(&self.kube, &self.instance.place, node).await?;
        for replica in scene.replicas.iter().filter(|it| it.node == *node) {
            self.evict(&replica.pod).await?;
        }
        Ok(())
    }

    /// Like `kubectl drain`, this asks again for as long as a disruption budget says no.
    async fn evict(&mut self, pod: &PodName) -> Result<(), RunError> {
        let began = Instant::now();
        loop {
            match self.pods(pod).evict(pod.in_api(), &EvictParams::default()).await {
                Err(kube::Error::Api(status)) if status.code == TOO_MANY_REQUESTS => {}
                other => return Ok(other.map(drop)?),
            }
            // While a pod is being replaced, the budget may yet change its mind.
            let patience = if self.world.scene().is_ok() { BUDGET_LAG } else { ROLLOUT };
            if self.world.since_endpoints_changed().min(Instant::now() - began) > patience {
                let why = format!(
                    "a disruption budget never lets {pod} be evicted, so no node could be drained"
                );
                return Err(RunError::Unusable(why));
            }
            self.pass(EVICTION_PAUSE).await?;
        }
    }

    /// Until a controller has removed the cordon's taint, the scheduler still avoids the node.
    async fn uncordon(&self, node: &NodeName) -> Result<(), RunError> {
        deploy::uncordon(&self.kube, &self.instance.place, node).await?;
        let is_untainted = |node: Option<&Node>| {
            let mut taints =
                node.into_iter().flat_map(|it| &it.spec).flat_map(|it| &it.taints).flatten();
            taints.all(|taint| taint.key != CORDON_TAINT)
        };
        let waited = WATCH_LAG.to_wait();
        match timeout(
            waited,
            await_condition(Api::all(self.kube.clone()), node.as_str(), is_untainted),
        )
        .await
        {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(kube::Error::Service(error.into()).into()),
            Err(_) => Err(RunError::Overdue {
                what: format!("{node} was not seen to lose its cordon"),
                waited,
            }),
        }
    }

    async fn cut(&mut self, cut: &LinkCut, scene: &Scene) -> Result<Stamp, RunError> {
        let peers: Vec<_> =
            scene.members().filter(|it| cut.peers.contains(&it.pod)).map(|it| it.ip).collect();
        let fault = LinkFault { port: cut.port, ..LinkFault::new(cut.kind, peers) };
        let arm = |member: &Member| Command::Arm(vec![member.netns], fault.clone());
        self.tell_each(&cut.pods, scene, arm).await?;

        let start = Instant::now() + GATE_LEAD + self.agents.delay();
        let gate = Gate { start, end: start + cut.hold.span() };
        self.agents.tell_all(&Command::SetGate(gate)).await?;
        self.pass(gate.start - Instant::now()).await?;
        Ok(Stamp::between(gate.start, gate.end, Source::Runner))
    }

    async fn tell_each(
        &self,
        pods: &[PodName],
        scene: &Scene,
        command: impl Fn(&Member) -> Command,
    ) -> Result<(), RunError> {
        let members = scene.members().filter(|it| pods.contains(&it.pod));
        let telling =
            members.map(async |member| self.agents.tell(&member.node, &command(member)).await);
        join_all(telling).await.into_iter().collect()
    }

    /// A pod's process is found by its container, since a process id may have been reused.
    fn locate(&self, process: &Process) -> Result<(NodeName, Target), RunError> {
        match process {
            Process::Pod(pod) => {
                self.world.container(pod).ok_or_else(|| RunError::NotRunning(pod.clone()))
            }
            Process::KubeProxy(node) => Ok((node.clone(), Target::Program("kube-proxy".into()))),
            Process::Kubelet(node) => Ok((node.clone(), Target::Program("kubelet".into()))),
        }
    }
}
