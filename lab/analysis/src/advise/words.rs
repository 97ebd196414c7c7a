//! Advice, for a terminal.

use std::fmt::{self, Formatter};

use lab_model::{ClusterSettings, Span};

use super::{Advice, Conclusion, Experiment, Problem, advice::CONFIDENCE};
use crate::{
    manifests::is_shell,
    number::format_count,
    remedy::{Action, Reaction, Shutdown},
};

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { workload, pre_stop, grace, .. } = self;
        match &self.conclusion {
            Conclusion::Safe { .. } if self.patch.is_some() => writeln!(
                f,
                "{workload}: set a preStop sleep of {pre_stop}, with a grace period of {grace}"
            )?,
            Conclusion::Safe { .. } => {
                writeln!(f, "{workload}: its settings suffice (preStop {pre_stop}, grace {grace})")?
            }
            Conclusion::NoSleepHelps(action) => {
                let reason = match action {
                    Action::FixHook | Action::DelayHook => "its preStop hook must change",
                    _ => "no preStop sleep can help",
                };
                writeln!(f, "{workload}: not safe, and {reason}")?;
                self.obstacles.iter().try_for_each(|obstacle| write!(f, "{obstacle}"))?;
                if self.obstacles.iter().any(|obstacle| obstacle.remedy.action.is_for_keep_alive())
                {
                    writeln!(f, "  If no caller uses keep-alive, --connections 0 tests that.")?;
                }
                if self.patch.is_some() {
                    let caveat =
                        if self.clean_trials == 0 { ", and no run has confirmed it" } else { "" };
                    writeln!(
                        f,
                        "\nNew connections need this patch too. It does not solve the above{caveat}"
                    )?;
                }
            }
            Conclusion::Inconclusive(why) => writeln!(f, "{workload}: no advice, since {why}")?,
        }
        if let Some(remedy) = &self.remedy {
            writeln!(f, "  {remedy}")?;
        }
        if let Some(patch) = self.patch_yaml() {
            writeln!(f)?;
            patch.lines().try_for_each(|line| writeln!(f, "    {line}"))?;
        }
        writeln!(f, "\nEvidence")?;
        if let Some(notice) =
            self.experiments.iter().find_map(|experiment| experiment.accepted_statuses.as_ref())
        {
            writeln!(
                f,
                "  No request got a success status: {notice}. If that is wrong, give --accept."
            )?;
        }
        self.evidence(f)?;
        if let Some(warning) = self.describe_signal_handling() {
            writeln!(f, "\nWhat no sleep solves\n  {warning}")?;
        }
        self.bound(f)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) if self.requests == 0 => writeln!(f, "  {cause}\n    {}", self.remedy),
            Some(cause) => {
                writeln!(
                    f,
                    "  {} {cause}\n    {}",
                    format_count(self.requests, "request"),
                    self.remedy
                )
            }
            None => writeln!(f, "  {}", self.remedy),
        }
    }
}

impl Advice {
    fn shutdowns(&self) -> impl Iterator<Item = &Shutdown> + Clone {
        self.experiments.iter().flat_map(|it| &it.shutdowns)
    }

    fn evidence(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let range = |time: fn(&Shutdown) -> Option<Span>| {
            let times = self.shutdowns().filter_map(time);
            Some(format!("{:.0} to {:.0}", times.clone().min()?, times.max()?))
        };
        if let Some(dropped) = range(|it| it.dropped) {
            let last = if self.deregistration_delay.is_some() {
                "The proxy and every node"
            } else {
                "The last node"
            };
            writeln!(f, "  {last} dropped a pod {dropped} after its deletion.")?;
        }
        let closed = range(|it| Some(Span(it.closed?.0 - it.signalled?.0)));
        if let (Some(Reaction::Exits), Some(closed), Some(exited)) =
            (self.reaction, closed, range(|shutdown| Some(shutdown.exited? - shutdown.signalled?)))
        {
            writeln!(
                f,
                "  It stopped listening {closed} after its stop signal, and exited after {exited}."
            )?;
        }
        writeln!(f, "\n  trigger          sleep   grace  runs  requests  failed  least margin")?;
        for it @ Experiment { pre_stop, grace, runs, requests, .. } in &self.experiments {
            let trigger = serde_json::json!(it.trigger);
            let margin = it.get_least_margin().map_or("-".into(), |it| format!("{it:+.0}"));
            writeln!(
                f,
                "  {:15}{:>7}{:>8}{runs:>6}{requests:>10}{:>8}{margin:>14}",
                trigger.as_str().unwrap_or_default(),
                pre_stop.to_string(),
                grace.to_string(),
                it.count_failures(),
            )?;
        }
        writeln!(f, "  The margin is how long a pod went on serving after it was dropped.")
    }

    fn describe_signal_handling(&self) -> Option<String> {
        let program =
            self.experiments.first().and_then(|it| it.program.as_deref()).unwrap_or("unknown");
        let killed = "so each shutdown lasts the whole grace period, and SIGKILL cuts whatever is in progress";
        match self.reaction {
            Some(Reaction::Ignores) if is_shell(program) => Some(format!(
                "PID 1 is the shell `{program}`, which passes no signal on, {killed}. Start the server with `exec`, or without a shell; then ask again."
            )),
            Some(Reaction::Ignores) => Some(format!(
                "PID 1, `{program}`, went on listening after its stop signal, {killed}. Handle SIGTERM, since PID 1 has no default action for it; then ask again."
            )),
            Some(Reaction::Lingers) => Some(format!(
                "`{program}` stopped serving but did not exit, {killed}. Have it close its idle connections, and exit."
            )),
            _ => None,
        }
    }

    fn bound(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(rate) = self.rules_out else { return Ok(()) };
        writeln!(f, "\nBound")?;
        writeln!(
            f,
            "  {} clean trials of these settings rule out, with {:.0}% confidence, that more than {:.0}% of trials lose a request; --runs adds trials.",
            self.clean_trials,
            CONFIDENCE * 100.0,
            (rate * 100.0).ceil(),
        )?;
        let ClusterSettings { mode, workers, services, churn, .. } = self.cluster;
        let nodes = u16::from(workers) + 1;
        if self.existing_cluster {
            writeln!(
                f,
                "  This was {nodes} nodes of an existing cluster, under its load at the time."
            )?;
            writeln!(f, "  Its other nodes, and a busier hour, may be slower: add a reserve.")?;
        } else {
            writeln!(
                f,
                "  This was {nodes} nodes on one machine, in {mode} mode, with {services} other Services and {churn} changes a second."
            )?;
            writeln!(
                f,
                "  A larger cluster propagates more slowly: add a reserve, or load this one with --services and --churn."
            )?;
        }
        if !self.obstacles.is_empty() {
            writeln!(f, "  The trials cover new connections only.")?;
        } else if self.connections == 0 {
            writeln!(f, "  Each request had a new connection; --connections tries kept ones.")?;
        }
        if let Some(delay) = self.deregistration_delay {
            writeln!(f, "  It covers a proxy that follows the endpoints at most {delay} late.")?;
        }
        if !self.unmeasured.is_empty() {
            writeln!(
                f,
                "  It covers in-cluster callers only. Traffic through {} was not measured, and learns of a deletion later: use --via proxy --deregistration-delay.",
                self.unmeasured.join(" and "),
            )?;
        }
        Ok(())
    }
}
