//! The manual: its cells are valid and run, its output is real, and its links lead somewhere.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use lab_analysis::Cell;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::{json_lines, lab};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Default)]
struct Page {
    path: PathBuf,
    anchors: Vec<String>,
    links: Vec<String>,
    /// Each with its language.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (mut page, mut text) = (Self { path: path.into(), ..Self::default() }, String::new());
        let mut language = String::new();
        for event in Parser::new_ext(&fs::read_to_string(path).unwrap(), Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(language) => language.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Text(more) | Event::Code(more) => text += &more,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
                _ => {}
            }
        }
        page
    }

    fn all() -> Vec<Self> {
        let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|it| it.unwrap().path());
        let pages = docs.filter(|it| it.extension().is_some_and(|it| it == "md"));
        [Path::new(ROOT).join("README.md")]
            .into_iter()
            .chain(pages)
            .map(|it| Self::read(&it))
            .collect()
    }

    fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |it| it.0 == language).map(|it| it.1.as_str())
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        self.blocks("yaml").filter(|it| it.lines().any(|line| line.starts_with("trigger:")))
    }
}

/// As GitHub makes it of a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
    kept.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let to =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchor = || Page::read(&to).anchors.iter().any(|it| it == anchor);
            if !to.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_names_every_page() {
    let [readme, pages @ ..] = &Page::all()[..] else { panic!() };
    let names = pages.iter().map(|it| format!("docs/{}", it.path.file_name().unwrap().display()));
    let unnamed: Vec<_> = names.filter(|it| !readme.links.contains(it)).collect();
    assert!(pages.len() > 10 && unnamed.is_empty(), "{unnamed:?}");
}

#[test]
fn every_cell_is_valid() {
    let pages = Page::all();
    let cells: Vec<_> = pages.iter().flat_map(Page::cells).collect();
    assert!(cells.len() > 5);
    cells.iter().for_each(|yaml| _ = Cell::parse(yaml, "example").expect(yaml));
    Cell::read(&Path::new(ROOT).join("examples/gate.yaml")).unwrap();
}

/// A `console` block is one command, and some of the lines that it prints, in their order.
#[test]
fn output_is_what_the_command_prints() {
    let pages = Page::all();
    let blocks: Vec<_> = pages.iter().flat_map(|it| it.blocks("console")).collect();
    assert!(blocks.len() > 3);
    for block in blocks {
        let (command, shown) =
            block.strip_prefix("$ lab ").and_then(|it| it.split_once('\n')).unwrap();
        let output = lab(&Vec::from_iter(command.split(' '))).current_dir(ROOT).output().unwrap();
        let mut printed = str::from_utf8(&output.stdout).unwrap().lines();
        for line in shown.lines().filter(|it| it.trim() != "…") {
            assert!(printed.any(|it| it == line), "`lab {command}` does not print:\n{line}");
        }
    }
}

/// One run of each cell that a new user meets first, on a kept cluster in nftables mode.
pub(crate) fn run_the_first_examples(lab: impl Fn(&[&str]) -> Command, folder: &Path) {
    let mut run = lab(&["run", "--json", "--runs", "1", "--set", "cluster.mode=nftables"]);
    let pages = ["README.md", "docs/tutorial.md", "docs/cells.md"];
    for (index, page) in pages.iter().enumerate() {
        let (page, file) =
            (Page::read(&Path::new(ROOT).join(page)), format!("example-{index}.yaml"));
        fs::write(folder.join(&file), page.cells().next().unwrap()).unwrap();
        run.arg(file);
    }
    let verdicts = json_lines(&run.output().unwrap());
    let counts: Vec<_> = verdicts.iter().map(|it| [&it["counted"], &it["failed"]]).collect();
    assert_eq!(counts, pages.map(|_| [1, 0]), "{verdicts:#?}");
}
