//! A summary in Markdown, for a pull request or a CI job's page.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    io::{self, Write},
    path::Path,
};

use super::Exporter;
use crate::{
    FileError,
    censoring::list_step_times,
    judge::{Decision, Explanation, Observer, Spread, Verdict},
    record::Head,
};

pub(super) struct Markdown<'w> {
    output: &'w mut dyn Write,
    /// The table's rows, and what follows the table.
    rows: Vec<u8>,
    sections: Vec<u8>,
    /// Those of the record that is being read.
    settings: Vec<String>,
}

/// Text that no renderer takes for markup, a link or a mention.
struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A renderer finds these after it has undone escapes, so an invisible joiner parts them.
        let text = self.0.to_string().replace("://", ":\u{2060}//").replace('@', "@\u{2060}");
        text.replace("www.", "www\u{2060}.").chars().try_for_each(|char| match char {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => write!(f, "\\{char}"),
            _ if char.is_control() => f.write_str(" "),
            _ => write!(f, "{char}"),
        })
    }
}

impl<'w> Markdown<'w> {
    pub(super) fn new(output: &'w mut dyn Write) -> Self {
        Self { output, rows: Vec::new(), sections: Vec::new(), settings: Vec::new() }
    }
}

impl Observer for Markdown<'_> {
    fn begin(&mut self, head: Option<&Head>, _: &str) {
        self.settings = head.map(|it| it.cell.notable_settings()).unwrap_or_default();
    }
}

impl Exporter for Markdown<'_> {
    fn end_record(&mut self, path: &Path, judged: Result<&Verdict, &FileError>) -> io::Result<()> {
        let verdict = match judged {
            Ok(verdict) => verdict,
            Err(error) => {
                let (path, error) = (Text(path.display()), Text(error));
                return writeln!(self.rows, "| {path} | | **unreadable** | | | {error} |");
            }
        };
        let Verdict { name, decision, counted, voided, why, .. } = verdict;
        let all = Explanation::of(verdict);
        let leading = all.causes.first().map_or("", |it| &it.cause);
        writeln!(
            self.rows,
            "| {} | {} | **{decision}** | {counted} | {voided} | {leading} |",
            Text(name),
            verdict.format_failure_ratio()
        )?;
        let out = &mut self.sections;
        writeln!(out, "\n## {}\n\n**{}**", Text(name), verdict.format_headline())?;
        let label = if *decision == Decision::Holds { "Predicted" } else { "Reason" };
        writeln!(out, "\n{label}: {}", Text(why))?;
        if !self.settings.is_empty() {
            writeln!(out, "\nSettings: {}", Text(self.settings.join(", ")))?;
        }
        causes(out, &all)?;
        steps(out, verdict)?;
        (verdict.void_runs.iter()).try_for_each(|void| {
            writeln!(out, "\nRun {} is void: {}", void.run, Text(void.format_reason()))
        })
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        let heading = "| Cell | Failed requests | Decision | Counted runs | Void | Leading cause |";
        writeln!(self.output, "{heading}\n|---|--:|---|--:|--:|---|")?;
        self.output.write_all(&[self.rows, self.sections].concat())?;
        self.output.flush()
    }
}

fn causes(out: &mut impl Write, all: &Explanation) -> io::Result<()> {
    if let Some(remedy) = &all.failed_hook {
        writeln!(out, "\n{remedy}")?;
    }
    if !all.causes.is_empty() || !all.masked.is_empty() {
        writeln!(out, "\n| Requests | Cause | Remedy | The first |\n|--:|---|---|---|")?;
    }
    for (groups, how) in [(&all.causes, "failed"), (&all.masked, "masked")] {
        for it in groups {
            let first = Text(format!("{}: {}", it.example.id, it.example.summary));
            writeln!(out, "| {} {how} | {} | {} | {first} |", it.requests, it.cause, it.remedy)?;
        }
    }
    Ok(())
}

fn steps(out: &mut impl Write, verdict: &Verdict) -> io::Result<()> {
    if let Some(notice) = verdict.unread_rules() {
        writeln!(out, "\nNote: {}.", Text(notice))?;
    }
    let mut steps = BTreeMap::<_, Vec<_>>::new();
    let step_times = list_step_times(&verdict.runs);
    for it in step_times.iter().flatten() {
        steps.entry((it.way, it.nth, it.step, it.node.as_ref())).or_default().push(it.latest_ns);
    }
    if !steps.is_empty() {
        let heading = "| Replica | Step, from the trigger | Runs | Median | Least | Most |";
        writeln!(out, "\n{heading}\n|---|---|--:|--:|--:|--:|")?;
    }
    for ((way, nth, step, node), times) in steps {
        let Spread { median, least, most } = Spread::of(&times);
        let spread =
            [median, least, most].map(|it| it.map_or("not seen".into(), |it| it.to_string()));
        let node = node.map_or(String::new(), |it| format!(" {}", Text(it)));
        let (step, runs) = (step.label(), times.len());
        writeln!(out, "| {way} {nth} | {step}{node} | {runs} | {} |", spread.join(" | "))?;
    }
    Ok(())
}
