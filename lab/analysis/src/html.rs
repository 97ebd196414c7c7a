//! The report: one HTML file that needs nothing else.
//!
//! Words, tables and the waterfall are rendered here. Only the timeline is drawn by a script.

mod bundles;
mod causes;
mod chart;
mod evidence;
mod mesh;
mod overview;
mod record;
mod requests;
mod run;
mod summary;
mod timeline;
mod waterfall;
mod words;

use std::{io::Read, path::Path};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::record::Record;
use crate::{FileError, judge::Verdict};

const STYLE: &str = concat!(
    include_str!("html/assets/theme.css"),
    include_str!("html/assets/page.css"),
    include_str!("html/assets/timeline.css"),
);

const SCRIPT: &str = concat!(
    include_str!("html/assets/dom.js"),
    include_str!("html/assets/time.js"),
    include_str!("html/assets/events.js"),
    include_str!("html/assets/requests.js"),
    include_str!("html/assets/lane.js"),
    include_str!("html/assets/legend.js"),
    include_str!("html/assets/chart.js"),
    include_str!("html/assets/input.js"),
    include_str!("html/assets/main.js"),
);

/// The browser itself then keeps the page from loading anything.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

const SIGNATURE: &str = r#"<meta name="generator" content="lab report">"#;

/// A page, to which records are added one at a time.
#[derive(Debug, Default)]
pub struct Report {
    chapters: Vec<Chapter>,
}

/// One record's part of the page.
#[derive(Debug)]
struct Chapter {
    name: String,
    /// Its row in the overview.
    row: Markup,
    body: Markup,
}

/// Whether a file begins as a report does.
pub fn is_report(file: impl Read) -> bool {
    let mut head = Vec::new();
    file.take(200).read_to_end(&mut head).is_ok()
        && String::from_utf8_lossy(&head).contains(SIGNATURE)
}

impl Report {
    /// Judges a record of either lab, and adds it.
    pub fn add(&mut self, path: &Path) -> Result<(), FileError> {
        self.add_record(&Record::read(path)?);
        Ok(())
    }

    /// Adds a cell that left no record, such as one that was skipped.
    pub fn add_unrecorded(&mut self, verdict: Verdict) {
        self.add_record(&Record::unrecorded(verdict));
    }

    fn add_record(&mut self, record: &Record) {
        let id = format!("record-{}", self.chapters.len() + 1);
        let body = html! {
            article id=(id) {
                (summary::section(record))
                (causes::section(record))
                (timeline::section(record))
                (waterfall::section(record))
                (mesh::section(record))
                (evidence::section(record))
            }
        };
        let row = overview::row(record, &id);
        self.chapters.push(Chapter { name: record.verdict.name.clone(), row, body });
    }

    /// The whole file.
    pub fn render(&self) -> String {
        let title = match &self.chapters[..] {
            [only] => only.name.clone(),
            all => words::count(all.len(), "experiment"),
        };
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    (PreEscaped(SIGNATURE))
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (title) " · lab" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    main {
                        @if self.chapters.len() > 1 {
                            (overview::section(&title, self.chapters.iter().map(|it| &it.row)))
                        }
                        @for chapter in &self.chapters { (chapter.body) }
                    }
                    footer.quiet {
                        "Written by lab " (env!("CARGO_PKG_VERSION")) ", which stops pods and cuts "
                        "links in a real Kubernetes cluster, and watches from the kernel."
                    }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string()
    }
}
