//! A trial that signals an agent of `lab inject`, while a run supplies the pods and their traffic.

use std::{fs, ops::Range, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal::SIGINT;
use serde_json::Value;

use crate::{
    arena::Arena,
    check::{faults::is_in_force, leftovers::require_no_stopped_agent},
    runner::Runner,
    strike::strike,
    trial::{AgentLocation, Fault, Trial, format_cell},
    uplink::Uplink,
    wait::{self, now_ns},
};

/// Its fault is in the replicas, on a port that nothing uses.
const HARMLESS_TRIGGER: &str = "kind: rst, port: 9, hold: 3min";
/// Longer than the trial, so the gate cannot be what ends the fault.
const INJECT: &str = "inject blackhole --peer 10.244.0.0/16 --for 3min --json";
/// From the signal to the exit of `lab inject`. Under the 30 s after which a slow agent is given up.
const MAX_REACTION_TIME: Duration = Duration::from_secs(15);

pub(crate) fn disrupt_injection(
    arena: &Arena,
    uplink: &Uplink,
    trial: &Trial,
    location: AgentLocation,
) -> Result<String> {
    let cell = arena.write_cell("traffic", &format_cell(HARMLESS_TRIGGER, "100ms", 1))?;
    let directory = arena.folder(&format!("{}-traffic", trial.number))?;
    let args = ["run", &cell, "--out", &directory.to_string_lossy()];
    let mut traffic = Runner::start(&arena.lab, uplink, &args, &directory)?;
    traffic.await_line("the trigger has fired")?;
    let summary = run_injection(arena, uplink, trial, location)?;
    traffic.process().signal(SIGINT);
    let status = traffic.finish()?;
    ensure!(status.code() == Some(130), "the run beside `lab inject` ended with {status}");
    Ok(summary)
}

fn run_injection(
    arena: &Arena,
    uplink: &Uplink,
    trial: &Trial,
    location: AgentLocation,
) -> Result<String> {
    let (lab, directory) = (&arena.lab, arena.folder(&trial.number.to_string())?);
    let targets = match location {
        AgentLocation::Node => " --pod lab/lab/role=client".into(),
        AgentLocation::Host => {
            let clients = lab.processes().into_iter().filter(|process| process.runs("lab client"));
            String::from_iter(clients.map(|client| format!(" --pid {}", client.0)))
        }
    };
    let line = format!("{INJECT}{targets}");
    let mut inject = Runner::start(lab, uplink, &Vec::from_iter(line.split(' ')), &directory)?;
    inject.await_line(trial.cue)?;
    thread::sleep(trial.delay);
    let last_in_force = wait::until(MAX_REACTION_TIME, "the fault had not been seen", || {
        let start = now_ns();
        Ok(is_in_force(lab, Fault::Link).then_some(start))
    })?;

    let signal_time = now_ns();
    strike(arena, trial, &mut inject)?;
    let status = inject.finish()?;
    let exit_time = now_ns();
    let reaction_time = Duration::from_nanos(exit_time - signal_time);
    ensure!(status.code() == Some(4), "`lab inject` ended with {status}: {}", inject.last_words());
    ensure!(reaction_time < MAX_REACTION_TIME, "`lab inject` ended after {reaction_time:.1?}");
    // One SYN can time out on a busy machine, but a fault that remains lasts for minutes.
    wait::until(MAX_REACTION_TIME, "the fault was still in force", || {
        Ok((!is_in_force(lab, Fault::Link)).then_some(()))
    })?;
    require_no_stopped_agent(lab)?;
    let report = serde_json::from_slice(&fs::read(directory.join("stdout"))?)?;
    check_report(&report, last_in_force..exit_time).with_context(|| report.to_string())?;
    Ok(format!("{status}, {reaction_time:.1?} after the signal"))
}

fn check_report(report: &Value, possible_end: Range<u64>) -> Result<()> {
    let end = report["gate"]["end"].as_u64().context("the gate has no end")?;
    ensure!(possible_end.contains(&end), "the gate's end is outside {possible_end:?}");
    ensure!(report["ledger"]["agree"] == false, "the ledger agrees without the agent's counts");
    let targets = report["targets"].as_array().context("there are no targets")?;
    ensure!(targets.iter().all(|target| target["healed"] == true), "a target is not healed");
    ensure!(targets.iter().any(|target| target["hit"].is_null()), "every target has a count");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_false_claim_in_a_report_is_a_violation() {
        let report = json!({
            "gate": { "end": 5 },
            "ledger": { "agree": false },
            "targets": [{ "healed": true, "hit": null }],
        });
        assert!(check_report(&report, 1..9).is_ok());
        for (pointer, value) in [
            ("/gate/end", json!(9)),
            ("/ledger/agree", json!(true)),
            ("/targets/0/healed", json!(false)),
            ("/targets/0/hit", json!(0)),
        ] {
            let mut mutated = report.clone();
            *mutated.pointer_mut(pointer).unwrap() = value;
            assert!(check_report(&mutated, 1..9).is_err(), "{pointer}");
        }
    }
}
