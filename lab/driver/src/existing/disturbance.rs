//! What a cell does that other pods of a cluster can feel.

use std::net::{Ipv4Addr, SocketAddr};

use lab_analysis::{Cell, Member, Scene};
use lab_model::{
    NetnsId, Pid,
    act::{Act, Process},
};

/// What a cell does that reaches beyond the lab's namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Disturbance {
    Load,
    Cordon,
    FreezeProxy,
    FreezeKubelet,
    Mesh,
}

impl Disturbance {
    /// From the acts of its plan, so that a new trigger cannot be overlooked.
    pub(super) fn of(cell: &Cell) -> Vec<Self> {
        if cell.mesh.is_some() {
            return vec![Self::Mesh];
        }
        let plan = cell.plan(&any_scene());
        let acts = plan.prepare.iter().chain(&plan.acts).chain(&plan.heal).chain(&plan.restore);
        let load = (cell.cluster.services > 0).then_some(Self::Load);
        acts.filter_map(Self::of_act).chain(load).collect()
    }

    fn of_act(act: &Act) -> Option<Self> {
        match act {
            Act::Drain(_) | Act::Uncordon(_) => Some(Self::Cordon),
            Act::Restrain { process: Process::KubeProxy(_), .. } => Some(Self::FreezeProxy),
            Act::Restrain { process: Process::Kubelet(_), .. } => Some(Self::FreezeKubelet),
            Act::Deny(_) | Act::Allow | Act::RollMesh(_) | Act::SetMeshImage { .. } => {
                Some(Self::Mesh)
            }
            Act::Restrain { process: Process::Pod(_), .. }
            | Act::DeletePod(_)
            | Act::CutLinks(_)
            | Act::Roll
            | Act::RollDependency
            | Act::Scale { .. }
            | Act::PreferForDeletion(_)
            | Act::Kill(_)
            | Act::Instruct { .. }
            | Act::Wait(_)
            | Act::AwaitExit(_)
            | Act::ReplaceRestarted => None,
        }
    }

    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Load => "gives every node's kube-proxy more Services to program",
            Self::Cordon => "cordons a node",
            Self::FreezeProxy => "freezes a node's kube-proxy",
            Self::FreezeKubelet => {
                "freezes a node's kubelet, through which that node's agent speaks"
            }
            Self::Mesh => "needs a mesh that the lab has installed",
        }
    }
}

/// Which kinds of act a plan has does not depend on its scene.
fn any_scene() -> Scene {
    let ip = Ipv4Addr::UNSPECIFIED.into();
    let pod = Member { pod: "pod".into(), node: "node".into(), ip, netns: NetnsId(0), pid: Pid(0) };
    Scene {
        service: SocketAddr::new(ip, 0),
        target_port: 0,
        nodes: vec![pod.node.clone()],
        unread: Vec::new(),
        replicas: vec![pod.clone()],
        clients: vec![pod.clone()],
        redis: Some(pod),
        dependencies: Vec::new(),
        program: None,
        held: Vec::new(),
        recent_backends: [].into(),
        accepted_statuses: [].into(),
        mesh: None,
    }
}
