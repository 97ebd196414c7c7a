//! The course of one trial, and what the trials of a batch share.

use std::{fs, os::unix::process::ExitStatusExt, path::Path, process::ExitStatus, thread};

use anyhow::{Context, Result, ensure};

use crate::{
    arena::Arena,
    check::{
        faults::{Lookout, is_in_force},
        leftovers::{leftovers, require_no_stopped_agent},
        record::{Judged, Witnessed, text_of},
        secrets::{exposed, require_no_credential},
    },
    inject::disrupt_injection,
    process::{entries, read},
    runner::Runner,
    strike::strike,
    trial::{Disruption, Fault, HOLD, Phase, Trial},
    uplink::Uplink,
    wait::{self, now_ns},
};

/// What the lab says when its first run has counted, and when any has.
const FIRST_RUN: &str = ": run 1 of ";
const COUNTED: &str = " requests failed";

pub(crate) struct Batch<'a> {
    arena: &'a Arena,
    uplink: Uplink,
    /// The packets that were sent there on purpose, or have been reported.
    known_packets: u64,
    /// Whether the checks have been seen to go red on a real cluster.
    is_proven: bool,
    /// The trials since which no run has counted.
    unconfirmed: Vec<usize>,
    /// The name of the lab's cgroup, once it has had one.
    name: Option<String>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(arena: &'a Arena) -> Result<Self> {
        let (uplink, unconfirmed) = (Uplink::new()?, Vec::new());
        Ok(Self { arena, uplink, known_packets: 0, is_proven: false, unconfirmed, name: None })
    }

    /// Gives a summary, or the violation. After one, the next trial starts from nothing.
    pub(crate) fn conduct(&mut self, trial: &Trial) -> Result<String> {
        let outcome = self.try_out(trial);
        if outcome.is_err() {
            self.unconfirmed.clear();
            self.known_packets = self.uplink.packets()?;
            self.arena.clear().with_context(|| format!("{outcome:?}, and then"))?;
        }
        outcome
    }

    pub(crate) fn finish(mut self) -> Result<String> {
        self.confirm("last")?;
        self.take_down()?;
        let packets = self.uplink.packets()?;
        Ok(format!("the uplink counted {packets} packets, {} on purpose", u8::from(self.is_proven)))
    }

    fn try_out(&mut self, trial: &Trial) -> Result<String> {
        let (lab, number) = (&self.arena.lab, trial.number);
        match (trial.phase.has_kept_cluster(), lab.has_kept_cluster()) {
            (true, false) => self.bring_up(number)?,
            (false, true) => {
                self.confirm(&format!("{number}-before"))?;
                self.take_down()?;
            }
            _ => {}
        }
        let summary = match trial.disruption {
            Disruption::SignalInjectAgent(_, location) => {
                disrupt_injection(self.arena, &self.uplink, trial, location)?
            }
            _ => self.disrupt(trial)?,
        };
        self.unconfirmed.push(number);
        match trial.disruption {
            Disruption::SecondLabInOwnFolders => self.part_from_neighbour(trial.phase)?,
            Disruption::KillAndRunAgain => self.confirm(&format!("{number}-after"))?,
            _ => {}
        }
        if !trial.phase.has_kept_cluster() {
            self.take_down()?;
        }
        self.require_sealed().map(|()| summary)
    }

    fn disrupt(&mut self, trial: &Trial) -> Result<String> {
        let Trial { number, phase, disruption, fault, .. } = *trial;
        let (lab, is_kept) = (&self.arena.lab, phase.has_kept_cluster());
        let (folder, runs) = (self.arena.folder(&number.to_string())?, if is_kept { 3 } else { 1 });
        let lookout = Lookout::on(lab, fault);
        let mut runner = start_run(self.arena, &self.uplink, fault, (is_kept, runs), &folder)?;
        let before = || format!("before the strike, after trials {:?}", self.unconfirmed);
        if !matches!(phase, Phase::Creation | Phase::Deployment) {
            runner.await_line(FIRST_RUN).with_context(before)?;
        }
        runner.await_line(trial.cue).with_context(before)?;
        thread::sleep(trial.delay);
        self.name = lab.name().or(self.name.take());
        let open = exposed(&lab.state());
        ensure!(open.is_empty(), "other users can open {open:?}");
        if phase == Phase::Holding && fault != Fault::Deletion {
            // The red half of the lookout. If this hold was missed, the next run has another.
            let look = || Ok(is_in_force(lab, fault).then_some(()));
            wait::until(HOLD * 30, "the cell's own fault had not been seen", look)?;
        }

        let began = now_ns();
        let aftermath = strike(self.arena, trial, &mut runner)?;
        let struck = began..now_ns();
        let status = runner.finish()?;
        drop(aftermath);
        require_no_stopped_agent(lab)?;
        let ending = if disruption == Disruption::KillAll && fault != Fault::Link {
            let was_left = is_in_force(lab, fault);
            read(&mut lab.command(&["up", &self.arena.cell(fault, 1)?]))?;
            ensure!(!is_in_force(lab, fault), "the next command left the fault in force");
            format!("left to the next command: {was_left}")
        } else {
            format!("longest fault {:.1?}", lookout.require_ended()?)
        };

        let finished = runner.log().matches(COUNTED).count();
        if finished > 0 {
            self.unconfirmed.clear();
        }
        require_exit(disruption, status, finished == runs).with_context(|| runner.last_words())?;
        let witnessed = Witnessed {
            finished,
            reason: (finished < runs).then(|| disruption.reason()),
            blinded: disruption.blinds().then_some(struck),
        };
        let Some(judged) = collect(self.arena, &folder)? else {
            ensure!(finished == 0, "{finished} runs finished, and there is no record");
            return Ok(format!("{status}, no record, {ending}"));
        };
        // A run may be written and not yet announced.
        let reason = witnessed.reason.filter(|_| judged.counted() < runs);
        judged.require(&Witnessed { reason, ..witnessed }).context("the record")?;
        Ok(format!(
            "{status}, {ending}, {} counted, void: {:?}",
            judged.counted(),
            judged.reasons()
        ))
    }

    /// An undisturbed `lab run`, unless one has counted since the last trial.
    fn confirm(&mut self, name: &str) -> Result<()> {
        if self.unconfirmed.is_empty() {
            return Ok(());
        }
        let (folder, is_kept) = (self.arena.folder(name)?, self.arena.lab.has_kept_cluster());
        let mut runner = start_run(self.arena, &self.uplink, Fault::Link, (is_kept, 1), &folder)?;
        let after = format!("after trials {:?}", std::mem::take(&mut self.unconfirmed));
        runner.await_line(FIRST_RUN).context(after)?;
        ensure!(is_verdict(runner.finish()?), "the next run broke: {}", runner.last_words());
        let judged = collect(self.arena, &folder)?.context("the next run left no record")?;
        judged.require(&Witnessed { finished: 1, ..Witnessed::default() })
    }

    fn bring_up(&mut self, number: usize) -> Result<()> {
        let (lab, folder) = (&self.arena.lab, self.arena.folder(&format!("{number}-up"))?);
        let cell = self.arena.cell(Fault::Link, 1)?;
        let mut runner = Runner::start(lab, &self.uplink, &["up", &cell], &folder)?;
        runner.await_line("the cluster is up")?;
        runner.succeed()?;
        collect(self.arena, &folder)?;
        self.require_sealed()?;
        if !std::mem::replace(&mut self.is_proven, true) {
            Uplink::restart_worker(lab)?;
            self.require_sealed()?;
            self.uplink.prove(lab)?;
            self.known_packets += 1;
            ensure!(!leftovers(lab, lab.name().as_deref()).is_empty(), "a cluster went unseen");
            let kubeconfig = lab.state().join("cluster/kubeconfig");
            let scan = require_no_credential(&kubeconfig, &fs::read_to_string(&kubeconfig)?);
            ensure!(scan.is_err(), "the kubeconfig's credentials went unseen");
        }
        Ok(())
    }

    fn take_down(&self) -> Result<()> {
        let lab = &self.arena.lab;
        read(&mut lab.command(&["down"]))?;
        let left = leftovers(lab, self.name.as_deref());
        ensure!(left.is_empty(), "`lab down` left {left:?}");
        self.require_sealed()
    }

    /// Each lab's `lab down` removes its own nodes from the shared engine, and no others.
    fn part_from_neighbour(&self, phase: Phase) -> Result<()> {
        let Arena { lab, neighbour, .. } = self.arena;
        let both = lab.nodes()?;
        // Without a kept cluster the first lab has removed its own, and has left the neighbour's.
        let expected = if phase.has_kept_cluster() { 3 } else { 1 };
        ensure!(both.len() == expected, "with the second lab, the nodes are {both:?}");
        if !phase.has_kept_cluster() {
            read(&mut lab.command(&["down"]))?;
            ensure!(lab.nodes()? == both, "`lab down` touched the second lab");
        }
        read(&mut lab.command_of(neighbour, &["down"])?)?;
        let (left, name) = (lab.nodes()?, lab.name().unwrap_or_default());
        let ours = Vec::from_iter(both.into_iter().filter(|it| it.0.starts_with(&name)));
        ensure!(left == ours, "the second lab's `lab down` left {left:?}, not {ours:?}");
        Ok(())
    }

    fn require_sealed(&self) -> Result<()> {
        let leaked = self.uplink.packets()? - self.known_packets;
        ensure!(leaked == 0, "{leaked} packets left by the uplink");
        Ok(())
    }
}

fn start_run<'a>(
    arena: &'a Arena,
    uplink: &'a Uplink,
    fault: Fault,
    (is_kept, runs): (bool, usize),
    folder: &Path,
) -> Result<Runner<'a>> {
    let (cell, runs) = (arena.cell(fault, is_kept.into())?, runs.to_string());
    let records = arena.records();
    // A trial that failed may have left some.
    let _ = fs::remove_dir_all(&records);
    let args = ["run", &cell, "--runs", &runs, "--out", &records.to_string_lossy()];
    Runner::start(&arena.lab, uplink, &args, folder)
}

/// Moves what the lab wrote beside its log, searches all that for credentials, and has it judged.
fn collect(arena: &Arena, folder: &Path) -> Result<Option<Judged>> {
    for file in entries(&arena.records()) {
        fs::copy(&file, folder.join(file.file_name().unwrap_or_default()))?;
        fs::remove_file(file)?;
    }
    let mut judged = None;
    for file in entries(folder) {
        let is_record = file.extension().is_some_and(|it| it == "zst");
        let text = if is_record {
            text_of(&file)?
        } else {
            String::from_utf8_lossy(&fs::read(&file)?).into()
        };
        require_no_credential(&file, &text)?;
        if is_record {
            let output = arena.lab.command(&["judge", "--json"]).arg(&file).output()?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(is_verdict(output.status), "the record does not open: {complaint}");
            judged = Some(Judged { text, verdict: serde_json::from_slice(&output.stdout)? });
        }
    }
    Ok(judged)
}

fn is_verdict(status: ExitStatus) -> bool {
    matches!(status.code(), Some(0 | 1 | 3))
}

fn require_exit(disruption: Disruption, status: ExitStatus, is_complete: bool) -> Result<()> {
    use Disruption::*;
    let is_right = match disruption {
        Interrupt | Terminate => status.code() == Some(130) || (is_complete && is_verdict(status)),
        Kill | KillAndRunAgain | KillAll => status.signal().is_some() || is_complete,
        CloseStdout | SecondLabInSameFolders | SecondLabInOwnFolders | StarveCpu => {
            is_complete && is_verdict(status)
        }
        _ => is_verdict(status) || status.code() == Some(4),
    };
    ensure!(is_right, "the lab ended with {status}");
    Ok(())
}

impl Disruption {
    /// Words of the reason for which a run that it cuts short is void.
    fn reason(self) -> &'static str {
        match self {
            Self::Interrupt | Self::Terminate => "interrupted",
            Self::Kill | Self::KillAndRunAgain | Self::FillDisk => "cut short",
            Self::KillAgent => "went silent",
            Self::StopAgent => "a signal had stopped it",
            _ => "",
        }
    }

    /// Whether no run that it falls into may count.
    fn blinds(self) -> bool {
        matches!(
            self,
            Self::KillAgent
                | Self::StopAgent
                | Self::KillAll
                | Self::RestartApiServer
                | Self::ResetWatches
                | Self::ExpireWatches
        )
    }
}
