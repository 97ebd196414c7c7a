//! Which trials there are, and what the seed makes of them.

use std::{fmt, time::Duration};

use fastrand::Rng;

use nix::sys::signal::Signal::{self, SIGKILL, SIGSTOP, SIGTERM};

use self::{Disruption::*, Phase::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Creation,
    Deployment,
    Rest,
    Preparation,
    Holding,
    Recovery,
    Removal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Disruption {
    Interrupt,
    Terminate,
    Kill,
    /// Where `Kill` would be followed by `lab down`, this is followed by `lab run`.
    KillAndRunAgain,
    KillAgent,
    StopAgent,
    /// The victim is the agent of a `lab inject` beside the run.
    SignalInjectAgent(Signal, AgentLocation),
    /// The guards, the agents and the runner.
    KillAll,
    RestartTarget,
    RestartNode,
    RestartApiServer,
    ResetWatches,
    ExpireWatches,
    FillDisk,
    CloseStdout,
    StarveCpu,
    SecondLabInSameFolders,
    SecondLabInOwnFolders,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AgentLocation {
    /// With `--pod`.
    Node,
    /// With `--pid`.
    Host,
}

/// What the cell's own trigger does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Link,
    Freeze,
    CpuLimit,
    Deletion,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Trial {
    pub(crate) number: usize,
    pub(crate) phase: Phase,
    pub(crate) disruption: Disruption,
    pub(crate) fault: Fault,
    /// The line of progress after which it strikes,
    pub(crate) cue: &'static str,
    /// and how much later.
    pub(crate) delay: Duration,
}

/// The number of trials that has every kind once.
pub(crate) const ROUND_SIZE: usize = 109;
pub(crate) const HOLD: Duration = Duration::from_secs(1);
const LASTING: [Fault; 3] = [Fault::Link, Fault::Freeze, Fault::CpuLimit];
/// The short ones come more often.
const ANY: [Fault; 6] =
    [Fault::Link, Fault::Link, Fault::CpuLimit, Fault::CpuLimit, Fault::Freeze, Fault::Deletion];

const ALWAYS: [Disruption; 7] =
    [Interrupt, Terminate, Kill, FillDisk, CloseStdout, StarveCpu, SecondLabInSameFolders];
const WITH_NODES: [Disruption; 2] = [RestartNode, RestartApiServer];
const WITH_PODS: [Disruption; 2] = [KillAgent, RestartTarget];
/// Each of these meets each lasting fault while that holds.
const AGAINST_UNDO: [Disruption; 9] =
    [Interrupt, Terminate, Kill, KillAgent, StopAgent, KillAll, RestartTarget, FillDisk, StarveCpu];

impl Trial {
    /// Without end, a round at a time. Those that share a kept cluster come first.
    pub(crate) fn all(seed: u64) -> impl Iterator<Item = Self> {
        let mut random = Rng::with_seed(seed);
        let rounds = std::iter::repeat_with(move || {
            let mut kinds = kinds();
            random.shuffle(&mut kinds);
            // A short batch must have these too.
            let is_early =
                |disruption| matches!(disruption, SignalInjectAgent(_, AgentLocation::Node));
            kinds.sort_by_key(|&(phase, disruption, _)| {
                (!phase.has_kept_cluster(), !is_early(disruption))
            });
            Vec::from_iter(kinds.into_iter().map(|kind| Self::draw(kind, &mut random)))
        });
        rounds.flatten().zip(1..).map(|(trial, number)| Self { number, ..trial })
    }

    fn draw((phase, disruption, fault): Kind, random: &mut Rng) -> Self {
        let is_signal = matches!(disruption, Interrupt | Terminate | Kill | KillAndRunAgain);
        let cues: &[_] = match (phase, disruption) {
            (_, SignalInjectAgent(..)) => &[("the gate is open", 0..1000)],
            (Creation, RestartApiServer | ResetWatches) => &[("waiting for the nodes", 0..200)],
            (Creation, _) if is_signal => &[
                ("starting a private Docker engine", 0..1000),
                ("trying a probe", 0..500),
                ("creating a", 0..8000),
                ("waiting for the nodes", 0..500),
            ],
            (Creation, _) => &[("creating a", 2000..8000)],
            (Deployment, _) => &[(": deploying", 0..1000)],
            (Rest, _) => &[("coming to rest", 0..20)],
            (Preparation, _) => &[("preparing the trigger", 0..200)],
            (Holding, _) => &[("the trigger has fired", 0..300)],
            (Recovery, _) => &[("observing the recovery", 0..150)],
            (Removal, _) if is_signal => {
                &[("removing the cluster", 0..500), ("stopping the private Docker engine", 0..20)]
            }
            (Removal, _) => &[("removing the cluster", 0..200)],
        };
        let (cue, millis) = cues[random.usize(..cues.len())].clone();
        let choices: &[_] = match phase {
            Creation | Removal => &[Fault::Link],
            Holding => &LASTING,
            _ => &ANY,
        };
        let fault = fault.unwrap_or(choices[random.usize(..choices.len())]);
        let delay = Duration::from_millis(random.u64(millis));
        Self { number: 0, phase, disruption, fault, cue, delay }
    }
}

type Kind = (Phase, Disruption, Option<Fault>);

/// Each disruption in each phase in which its victim exists.
fn kinds() -> Vec<Kind> {
    let mut kinds = Vec::new();
    let mut add = |phase, fault, disruptions: &[Disruption]| {
        kinds.extend(disruptions.iter().map(|&it| (phase, it, fault)));
    };
    let in_a_run = [&ALWAYS[..], &WITH_NODES, &WITH_PODS].concat();
    for phase in [Deployment, Rest, Preparation, Recovery] {
        add(phase, None, &in_a_run);
        // The cell's watches begin after its deployment.
        add(phase, None, &[if phase == Deployment { ResetWatches } else { ExpireWatches }]);
    }
    LASTING.into_iter().for_each(|fault| add(Holding, Some(fault), &AGAINST_UNDO));
    for location in [AgentLocation::Node, AgentLocation::Host] {
        let disruptions =
            [SIGTERM, SIGKILL, SIGSTOP].map(|signal| SignalInjectAgent(signal, location));
        add(Holding, Some(Fault::Link), &disruptions);
    }
    add(Holding, None, &WITH_NODES);
    add(Holding, None, &[ResetWatches, CloseStdout, SecondLabInSameFolders, SecondLabInOwnFolders]);
    add(Holding, Some(Fault::Deletion), &[RestartApiServer, ExpireWatches]);
    add(Creation, None, &[&ALWAYS[..], &WITH_NODES, &[KillAndRunAgain]].concat());
    add(Creation, None, &[ResetWatches, SecondLabInOwnFolders]);
    add(Removal, None, &[&ALWAYS[..], &[KillAndRunAgain]].concat());
    kinds
}

impl Phase {
    /// In the others the disrupted command makes its own, with a single node.
    pub(crate) fn has_kept_cluster(self) -> bool {
        !matches!(self, Creation | Removal)
    }
}

impl Fault {
    /// A cell with this trigger, as short as it can be.
    pub(crate) fn cell(self, workers: u8) -> String {
        let hold = format!("hold: {}ms", HOLD.as_millis());
        let trigger = match self {
            Self::Link => format!("kind: blackhole, {hold}"),
            Self::Freeze => format!("kind: freeze-process, target: kube-proxy, lead: 50ms, {hold}"),
            Self::CpuLimit => {
                format!("kind: cpu-throttle, cpuMax: {{ quota: 1ms, period: 500ms }}, {hold}")
            }
            Self::Deletion => "kind: pod-deletion".into(),
        };
        // A replica that is asked less often may stay within its quota.
        format_cell(&trigger, if self == Self::CpuLimit { "20ms" } else { "100ms" }, workers)
    }
}

pub(crate) fn format_cell(trigger: &str, request_interval: &str, workers: u8) -> String {
    format!(
        "cluster: {{ workers: {workers}, minSyncPeriod: 1ms }}\n\
         clients: {{ every: {request_interval}, timeout: 300ms }}\n\
         trigger: {{ {trigger} }}\n"
    )
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, phase, disruption, fault, cue, delay } = self;
        write!(f, "{number:3} {disruption:?} in {phase:?} of {fault:?}, {delay:?} after `{cue}`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_has_every_kind_in_an_order_that_the_seed_fixes() {
        let round = |seed| Vec::from_iter(Trial::all(seed).skip(ROUND_SIZE).take(ROUND_SIZE));
        assert_eq!(kinds().len(), ROUND_SIZE);
        for (phase, disruption, fault) in kinds() {
            let is_it = |it: &Trial| {
                (it.phase, it.disruption, it.fault)
                    == (phase, disruption, fault.unwrap_or(it.fault))
            };
            assert!(round(7).iter().any(is_it));
        }
        assert!(round(7) == round(7) && round(7) != round(8));
    }

    #[test]
    fn first_20_trials_send_each_signal_to_an_inject_agent() {
        for signal in [SIGTERM, SIGKILL, SIGSTOP] {
            let expected = SignalInjectAgent(signal, AgentLocation::Node);
            assert!(
                (0..20).all(|seed| Trial::all(seed)
                    .take(20)
                    .any(|trial| trial.disruption == expected))
            );
        }
    }
}
