//! Carrying out each disruption. Only the lab's own processes, cgroup and namespace are touched.

mod watches;

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal::{self, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use crate::{
    arena::{Arena, Ballast},
    lab::Lab,
    process::{Cgroup, Process, read},
    runner::Runner,
    trial::{AgentLocation, Disruption, Fault, Phase, Trial},
    wait,
};

/// For a victim that is still starting.
const PATIENCE: Duration = Duration::from_secs(60);
const STARVATION: Duration = Duration::from_secs(2);
/// A twentieth of a core, for the runner and as much for all the nodes.
const STARVED_MICROSECONDS: u32 = 5000;

/// What a strike leaves until the runner has ended.
#[derive(Default)]
pub(crate) struct Aftermath {
    _ballast: Option<Ballast>,
    _pen: Option<Pen>,
}

pub(crate) fn strike(arena: &Arena, trial: &Trial, runner: &mut Runner<'_>) -> Result<Aftermath> {
    let (lab, pid, mut left) = (&arena.lab, runner.process(), Aftermath::default());
    match trial.disruption {
        Disruption::Interrupt => pid.signal(SIGINT),
        Disruption::Terminate => pid.signal(SIGTERM),
        Disruption::Kill | Disruption::KillAndRunAgain => pid.signal(SIGKILL),
        Disruption::KillAgent => kill(lab, is_worker_agent)?,
        Disruption::StopAgent => signal_victims(lab, SIGSTOP, is_worker_agent)?,
        Disruption::SignalInjectAgent(signal, AgentLocation::Node) => {
            signal_victims(lab, signal, |process| {
                is_worker_agent(process) && process.runs("--attached")
            })?;
        }
        Disruption::SignalInjectAgent(signal, AgentLocation::Host) => {
            pid.find_child().context("`lab inject` has no agent")?.signal(signal);
        }
        Disruption::KillAll => {
            // A guard would act on its agent's death, so it goes first.
            let guards = lab.processes().into_iter().filter(|it| it.runs("lab-guard"));
            guards.for_each(|it| it.signal(SIGKILL));
            kill(lab, |it| it.runs("lab agent"))?;
            pid.signal(SIGKILL);
        }
        Disruption::RestartTarget => {
            let is_replica = |it: Process| it.runs("lab server") && it.started() >= pid.started();
            kill(lab, |it| is_replica(it) || it.is_stopped())?;
        }
        Disruption::RestartNode => {
            // A worker holds the faults. The control plane takes longer, so it has one phase.
            let is_chosen = |name: &str| trial.phase != Phase::Recovery || name.ends_with("plane");
            let choose = || Ok(lab.nodes()?.into_iter().rfind(|it| is_chosen(&it.0)));
            let (node, _) = wait::until(PATIENCE, "no node ran", choose)?;
            let restart = lab.docker(&["restart", "--time", "0", &node]);
            // The lab may find the node stopped, and remove it.
            ensure!(restart.is_ok() || !lab.nodes()?.iter().any(|it| it.0 == node), "{restart:?}");
        }
        Disruption::RestartApiServer => {
            // A new kubelet has forgotten its back-off, which would grow from trial to trial.
            let is_its_kubelet = |it: Process| {
                it.read("comm") == "kubelet\n"
                    && it.read("root/etc/hostname").contains("control-plane")
            };
            kill(lab, |it| it.read("comm") == "kube-apiserver\n" || is_its_kubelet(it))?;
        }
        Disruption::ResetWatches => watches::reset(lab)?,
        Disruption::ExpireWatches => watches::expire(lab, runner)?,
        Disruption::FillDisk => left._ballast = Some(arena.fill_disk()?),
        Disruption::CloseStdout => runner.close_stdout(),
        Disruption::StarveCpu => left._pen = Some(starve(lab, pid)?),
        Disruption::SecondLabInSameFolders => intrude(arena, trial.phase, pid)?,
        Disruption::SecondLabInOwnFolders => {
            read(&mut lab.command_of(&arena.neighbour, &["up", &arena.cell(Fault::Link, 0)?])?)?;
        }
    }
    Ok(left)
}

fn is_worker_agent(process: Process) -> bool {
    process.runs("lab agent") && process.runs("-worker")
}

fn kill(lab: &Lab, is_victim: impl Fn(Process) -> bool) -> Result<()> {
    signal_victims(lab, SIGKILL, is_victim)
}

fn signal_victims(lab: &Lab, signal: Signal, is_victim: impl Fn(Process) -> bool) -> Result<()> {
    wait::until(PATIENCE, "there was no process to signal", || {
        let victims = Vec::from_iter(lab.processes().into_iter().filter(|&it| is_victim(it)));
        victims.iter().for_each(|it| it.signal(signal));
        Ok(victims.first().map(drop))
    })
}

/// The runner's cgroup.
struct Pen(Cgroup);

impl Drop for Pen {
    fn drop(&mut self) {
        // It is empty once the runner has ended.
        let _ = fs::remove_dir(&self.0.0);
    }
}

fn starve(lab: &Lab, runner: Process) -> Result<Pen> {
    let (pen, nodes) = (Pen(Cgroup::top_level("lab-torture")), lab.cgroup().context("no engine")?);
    fs::create_dir_all(&pen.0.0)?;
    fs::write(pen.0.0.join("cgroup.procs"), runner.0.to_string())?;
    let set = |quota| [&pen.0, &nodes].map(|it| it.set_quota(quota));
    let limited = set(Some(STARVED_MICROSECONDS));
    thread::sleep(STARVATION);
    // The nodes' cgroup may have been removed meanwhile.
    let [lifted, _] = set(None);
    limited.into_iter().chain([lifted]).collect::<Result<()>>().map(|()| pen)
}

/// Commands that share the first lab's state or its cache must be refused, and do nothing.
fn intrude(arena: &Arena, phase: Phase, runner: Process) -> Result<()> {
    let (lab, cell) = (&arena.lab, arena.cell(Fault::Link, 0)?);
    let same_cache = Lab { state_home: arena.neighbour.state_home.clone(), ..lab.clone() };
    let mut commands = vec![(lab.command(&["down"]), "another lab is running")];
    // These would make a cluster if the first lab had just ended.
    if phase != Phase::Removal {
        commands.push((lab.command(&["up", &cell]), "another lab is running"));
        commands.push((same_cache.command(&["up", &cell]), "uses this cache"));
    }
    for (mut command, words) in commands {
        let output = command.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let is_refused = output.status.code() == Some(4) && said.contains(words);
        ensure!(is_refused || runner.link("exe").is_none(), "{command:?} went on: {said}");
    }
    Ok(())
}
