//! The record has every finished run, voids the interrupted one, and counts none without evidence.

use std::{fs::File, io::Read, ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const RUNS_TO_HOLD: usize = 3;

/// A record, and what `lab judge --json` makes of it.
pub(crate) struct Judged {
    pub(crate) text: String,
    pub(crate) verdict: Value,
}

/// What the lab was seen to do.
#[derive(Default)]
pub(crate) struct Witnessed {
    /// How many runs it announced as counted.
    pub(crate) finished: usize,
    /// If it was cut short, words that its last run's reason must have.
    pub(crate) reason: Option<&'static str>,
    /// The time of a strike that took evidence away.
    pub(crate) blinded: Option<Range<u64>>,
}

/// As much as can be decompressed.
pub(crate) fn text_of(record: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let _ = zstd::Decoder::new(File::open(record)?)?.read_to_end(&mut bytes);
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Judged {
    pub(crate) fn counted(&self) -> usize {
        list(&self.verdict["runs"]).len()
    }

    pub(crate) fn reasons(&self) -> Vec<&str> {
        list(&self.verdict["void_runs"]).iter().filter_map(|it| it["reason"].as_str()).collect()
    }

    pub(crate) fn require(&self, witnessed: &Witnessed) -> Result<()> {
        let (counted, voids) = (self.counted(), list(&self.verdict["void_runs"]));
        ensure!(counted >= witnessed.finished, "it has {counted} of {} runs", witnessed.finished);
        let holds = self.verdict["decision"] == "holds";
        ensure!(!holds || counted >= RUNS_TO_HOLD, "it holds on {counted} runs");
        if let Some(words) = witnessed.reason {
            let last = voids.last().filter(|it| it["run"] == counted + voids.len());
            let reason = last.and_then(|it| it["reason"].as_str()).unwrap_or_default();
            let is_told = !reason.is_empty() && reason.contains(words);
            ensure!(is_told, "the interrupted run is not void with its reason, but `{reason}`");
        }

        let lines = self.text.lines().skip(1).map_while(|it| serde_json::from_str(it).ok());
        let lines: Vec<Value> = lines.collect();
        let runs = Vec::from_iter(lines.split_inclusive(|line| line.get("end").is_some()));
        list(&self.verdict["runs"]).iter().try_for_each(|findings| {
            let number = findings["run"].as_u64().context("a run has no number")?;
            let run =
                runs.get(number as usize - 1).context("a counted run is not in the record")?;
            require_evidence(run, witnessed).with_context(|| format!("run {number} counts"))
        })
    }
}

fn require_evidence(run: &[Value], witnessed: &Witnessed) -> Result<()> {
    let [begin, lines @ .., end] = run else { anyhow::bail!("it has no events") };
    let bound = |name| end["end"]["observed"][name].as_u64().context("it was not seen through");
    let (start, end) = (bound("start")?, bound("end")?);
    let events = || lines.iter().map(|line| (&line["event"]["stamp"], &line["event"]["body"]));

    for node in list(&begin["begin"]["scene"]["nodes"]) {
        let is_heard = events().any(|(stamp, body)| {
            let is_health = body["node"]["what"].get("health").is_some();
            is_health && body["node"]["node"] == *node && stamp["latest"].as_u64() >= Some(end)
        });
        ensure!(is_heard, "the agent on {node} was not heard at its end");
    }
    for kind in ["act", "request"] {
        ensure!(events().any(|(_, body)| body.get(kind).is_some()), "it has no {kind}");
    }
    let is_relisted = events().any(|(stamp, body)| {
        let api = body.get("api");
        api.is_some_and(|it| stamp["source"] == "list" || it.get("watch_broke").is_some())
    });
    ensure!(!is_relisted, "a watch broke in it, and its changes are timed");
    let is_blind = witnessed.blinded.as_ref().is_some_and(|it| start < it.start && it.end < end);
    ensure!(!is_blind, "it lost an agent or a watch");
    Ok(())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn real() -> Judged {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../records/abrupt-deletion.jsonl.zst");
        let verdict = json!({ "decision": "extend", "runs": [{ "run": 1 }], "void_runs": [] });
        let text = text_of(path.as_ref()).unwrap();
        let first_end = text.lines().position(|it| it.starts_with(r#"{"end""#)).unwrap();
        Judged { text: Vec::from_iter(text.lines().take(first_end + 1)).join("\n"), verdict }
    }

    #[track_caller]
    fn assert_red(judged: &Judged, witnessed: Witnessed, words: &str) {
        let violation = format!("{:#}", judged.require(&witnessed).unwrap_err());
        assert!(violation.contains(words), "{violation}");
    }

    #[test]
    fn a_lost_run_and_an_unexplained_end_are_violations() {
        let mut judged = real();
        judged.require(&Witnessed { finished: 1, ..Witnessed::default() }).unwrap();
        assert_red(&judged, Witnessed { finished: 2, ..Witnessed::default() }, "1 of 2");

        let cut = |words| Witnessed { reason: Some(words), ..Witnessed::default() };
        assert_red(&judged, cut(""), "not void");
        judged.verdict["void_runs"] = json!([{ "run": 2, "reason": "interrupted" }]);
        judged.require(&cut("interrupted")).unwrap();
        assert_red(&judged, cut("cut short"), "not void");
    }

    #[test]
    fn a_run_that_counts_without_its_evidence_is_a_violation() {
        let Judged { text, verdict } = real();
        for (from, to, words) in [
            (r#""health":"#, r#""other":"#, "was not heard"),
            (r#""request":"#, r#""other":"#, "no request"),
            (r#""source":"watch""#, r#""source":"list""#, "a watch broke"),
            (r#"{"observed":"#, r#"{"aborted":"#, "not seen through"),
        ] {
            let doctored = Judged { text: text.replace(from, to), verdict: verdict.clone() };
            assert_red(&doctored, Witnessed::default(), words);
        }
        let end: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
        let start = end["end"]["observed"]["start"].as_u64().unwrap();
        let blinded = Witnessed { blinded: Some(start + 1..start + 2), ..Witnessed::default() };
        let mut judged = Judged { text, verdict };
        assert_red(&judged, blinded, "lost an agent");
        judged.verdict["decision"] = "holds".into();
        assert_red(&judged, Witnessed::default(), "holds on 1");
    }
}
