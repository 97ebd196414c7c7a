//! The licences and notices of all that is compiled into `lab`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, cargo};

/// Each program's manifest, package and target.
const PROGRAMS: [(&str, &str, &str); 2] =
    [("Cargo.toml", "lab", "host-tuple"), ("lab-ebpf/Cargo.toml", "lab-ebpf", crate::ebpf::TARGET)];
const NOTICE_NAMES: [&str; 5] = ["licen", "unlicense", "copying", "copyright", "notice"];
const PREAMBLE: &str = "\
lab contains the Rust standard library (MIT OR Apache-2.0, by The Rust Project Contributors) and
the packages below. Their own licence files follow the list. For a package that is published with
none, the list names its authors, and LICENSE-APACHE and LICENSE-MIT have the terms.

";

pub(super) fn metadata(manifest: &str) -> Result<Value> {
    let mut metadata = cargo(["metadata", "--locked", "--format-version=1", "--manifest-path"]);
    Ok(serde_json::from_str(&metadata.arg(manifest).read()?)?)
}

pub(super) fn text() -> Result<String> {
    let (mut list, mut holders) = (PREAMBLE.to_owned(), BTreeMap::<_, BTreeSet<_>>::new());
    for (name, package) in linked_packages()? {
        let field = |key| package[key].as_str().with_context(|| format!("{name} has no {key}"));
        let (licence, manifest) = (field("license")?, Path::new(field("manifest_path")?));
        let notices = notices_in(manifest.parent().context("no folder")?)?;
        write!(list, "{name}: {licence}")?;
        if notices.is_empty() {
            let is_covered = licence.split(" OR ").any(|it| ["MIT", "Apache-2.0"].contains(&it));
            ensure!(is_covered, "{name} is under {licence}, and has no file with that licence");
            let authors = package["authors"].as_array().into_iter().flatten();
            write!(list, ", by {}", Vec::from_iter(authors.filter_map(Value::as_str)).join(", "))?;
        }
        writeln!(list)?;
        for notice in notices {
            holders.entry(notice).or_default().insert(name.clone());
        }
    }
    for (notice, names) in holders {
        write!(list, "\n{:=<100}\n{}\n\n{notice}\n", "", Vec::from_iter(names).join("\n"))?;
    }
    Ok(list)
}

/// By name and version. Build scripts and macros leave none of their own code in a program.
fn linked_packages() -> Result<BTreeMap<String, Value>> {
    let mut linked = BTreeMap::new();
    for (manifest, program, target) in PROGRAMS {
        let tree = cargo(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"])
            .args(["--manifest-path", manifest, "--package", program, "--target", target])
            .read()?;
        for package in metadata(manifest)?["packages"].as_array().context("no packages")? {
            let field = |key| package[key].as_str().unwrap_or_default();
            let name = format!("{} v{}", field("name"), field("version"));
            if !package["source"].is_null() && tree.lines().any(|line| line == name) {
                linked.insert(name, package.clone());
            }
        }
    }
    Ok(linked)
}

/// In subfolders too, where a package keeps the sources that it took from others.
fn notices_in(folder: &Path) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if path.is_dir() {
            notices.extend(notices_in(&path)?);
        } else if NOTICE_NAMES.iter().any(|it| name.starts_with(it)) && !name.ends_with(".rs") {
            notices.push(String::from_utf8_lossy(&fs::read(&path)?).trim_matches('\n').into());
        }
    }
    Ok(notices)
}
