//! What the lab did to the cluster.

use lab_model::{
    PodName,
    act::{Act, Instruction, Process, Restraint},
    event::Role,
    fault::FaultKind,
};

use super::{Kind, Lane, Writer};

pub(super) fn lane(writer: &Writer<'_, '_>) -> Lane {
    let timeline = writer.timeline;
    let mut lane = Lane::new("Trigger", "what the lab did");
    for (index, &(stamp, act)) in timeline.acts.iter().enumerate() {
        let Some(label) = words(act, |pod| writer.short(pod)) else { continue };
        let text = format!("The lab's act: {}.", words(act, PodName::as_str).unwrap_or_default());
        let end = match act {
            Act::CutLinks(_) => Some(stamp.latest),
            _ => timeline.heal.filter(|_| index == 0).map(|it| it.latest),
        };
        match end {
            Some(end) => {
                lane.bands.push(writer.band(Kind::Fault, [stamp.earliest, end], label, text))
            }
            None => lane.marks.push(writer.mark(stamp, label, text)),
        }
    }
    // A record of the reference lab has only the times of most faults.
    if let Some((fault, heal)) = timeline.fault().zip(timeline.heal)
        && lane.bands.is_empty()
    {
        let times = [fault.earliest, heal.latest];
        lane.bands.push(writer.band(Kind::Fault, times, "fault", "From the fault to its heal."));
    }
    lane
}

fn words<'a>(act: &'a Act, name: impl Fn(&'a PodName) -> &'a str) -> Option<String> {
    let names = |pods: &'a [PodName]| pods.iter().map(&name).collect::<Vec<_>>().join(", ");
    Some(match act {
        Act::DeletePod(pod) => format!("delete {}", name(pod)),
        Act::CutLinks(cut) => {
            let port = cut.port.map(|it| format!(", on port {it}")).unwrap_or_default();
            match cut.kind {
                FaultKind::Rst => format!("reset connections to {}{port}", names(&cut.pods)),
                FaultKind::Blackhole => format!("drop the packets of {}{port}", names(&cut.pods)),
            }
        }
        Act::Roll => "roll out a new version".into(),
        Act::RollDependency => "roll out a new version of the target workload".into(),
        Act::Drain(node) => format!("drain {node}"),
        Act::Uncordon(node) => format!("uncordon {node}"),
        Act::Scale { role: Role::Redis, replicas } => format!("scale Redis to {replicas}"),
        Act::Scale { replicas, .. } => format!("scale to {replicas}"),
        Act::PreferForDeletion(pod) => format!("choose {} to go first", name(pod)),
        Act::Kill(pod) => format!("kill {}", name(pod)),
        Act::Restrain { process, restraint, .. } => {
            let verb = if *restraint == Restraint::Freeze { "freeze" } else { "throttle" };
            match process {
                Process::Pod(pod) => format!("{verb} {}", name(pod)),
                Process::KubeProxy(node) => format!("{verb} kube-proxy on {node}"),
                Process::Kubelet(node) => format!("{verb} kubelet on {node}"),
            }
        }
        Act::Instruct { pods, instruction } => {
            let task = match instruction {
                Instruction::RaiseFlag => "fail a health check",
                Instruction::Stall(_) => "stall",
                Instruction::CannotServe { .. } => "fail readiness",
                Instruction::Pause(length) if length.duration().is_zero() => "go on",
                Instruction::Pause(_) => "send nothing",
                Instruction::Register { .. } => "follow the endpoints",
                Instruction::Reconnect => "reconnect",
            };
            format!("tell {} to {task}", names(pods))
        }
        Act::Deny(account) => format!("apply a policy that denies the account {account}"),
        Act::Allow => "delete the policy".into(),
        Act::RollMesh(role) => format!("restart {role}"),
        Act::SetMeshImage { role, image } => {
            format!("give {role} {}", image.as_deref().unwrap_or("its first image"))
        }
        Act::ReplaceRestarted => "replace restarted pods".into(),
        Act::Wait(_) | Act::AwaitExit(_) => return None,
    })
}
