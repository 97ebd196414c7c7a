//! Directories of records as arguments, and `compare --gate` over them.

use std::{fs, path::Path, process::Output};

use tempfile::TempDir;

use crate::{json_lines, lab, offline::record};

const GRACEFUL: &str = "graceful-deletion";
const ABRUPT: &str = "abrupt-deletion";

/// Each file is a file name and the record to copy, decompressed if the name ends in `.jsonl`.
fn create_directory(files: &[(&str, &str)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (file_name, source) in files {
        let mut bytes = fs::read(record(source)).unwrap();
        if file_name.ends_with(".jsonl") {
            bytes = zstd::decode_all(&bytes[..]).unwrap();
        }
        fs::write(directory.path().join(file_name), bytes).unwrap();
    }
    directory
}

fn run_gate(a: impl AsRef<Path>, b: impl AsRef<Path>) -> Output {
    lab(&["compare", "--gate", "--json"]).args([a.as_ref(), b.as_ref()]).output().unwrap()
}

#[test]
fn gate_result_of_a_cell_is_independent_of_other_cells() {
    let alone = run_gate(record(GRACEFUL), record(ABRUPT));
    assert_eq!(alone.status.code(), Some(1), "{alone:?}");
    let [a, b] = [GRACEFUL, ABRUPT].map(|source| {
        create_directory(&[
            ("a.jsonl.zst", source),
            ("b.jsonl.zst", GRACEFUL),
            ("c.jsonl.zst", GRACEFUL),
        ])
    });
    let together = run_gate(&a, &b);
    assert_eq!(together.status.code(), Some(1), "{together:?}");
    let (alone, together) = (json_lines(&alone), json_lines(&together));
    assert_eq!(together[0]["rows"], alone[0]["rows"]);
    let results = Vec::from_iter(together.iter().map(|line| &line["gate"]["result"]));
    assert_eq!(results, ["regression", "pass", "pass"]);
}

#[test]
fn gate_compares_names_with_a_tilde_unless_they_are_backups() {
    for (file_name, expected) in
        [("x~rc1.jsonl.zst", 1), ("y~1.jsonl.zst", 1), ("x~1.jsonl.zst", 0)]
    {
        let [a, b] = [GRACEFUL, ABRUPT]
            .map(|source| create_directory(&[("x.jsonl.zst", GRACEFUL), (file_name, source)]));
        let output = run_gate(&a, &b);
        assert_eq!(output.status.code(), Some(expected), "{file_name}");
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains(file_name), expected == 0);
    }
}

#[test]
fn gate_pairs_compressed_with_decompressed_record() {
    let a = create_directory(&[("x.jsonl.zst", GRACEFUL)]);
    assert_eq!(run_gate(&a, create_directory(&[("x.jsonl", ABRUPT)])).status.code(), Some(1));
    let ambiguous = create_directory(&[("x.jsonl", ABRUPT), ("x.jsonl.zst", GRACEFUL)]);
    assert_eq!(run_gate(&a, ambiguous).status.code(), Some(3));
}

#[test]
fn directory_argument_equals_listing_its_records_once() {
    let directory = create_directory(&[
        ("a.jsonl", ABRUPT),
        ("a.jsonl.zst", ABRUPT),
        ("a~1.jsonl.zst", GRACEFUL),
        ("b.jsonl", GRACEFUL),
    ]);
    fs::write(directory.path().join("verdicts.jsonl"), "{\"name\":\"a\"}\n").unwrap();
    let empty = tempfile::tempdir().unwrap();
    for command in [&["judge"][..], &["explain"], &["export"], &["report", "--out", "/dev/stdout"]]
    {
        let listed = lab(command).arg(directory.path()).output().unwrap();
        let files = ["a.jsonl.zst", "b.jsonl"].map(|name| directory.path().join(name));
        assert!(listed.status.success(), "{command:?}: {}", listed.stderr.escape_ascii());
        assert!(listed.stdout == lab(command).args(files).output().unwrap().stdout, "{command:?}");

        let refused = lab(command).arg(empty.path()).output().unwrap();
        assert_eq!(refused.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refused.stderr).contains("has no record"), "{refused:?}");
    }
}

#[test]
fn damaged_record_in_a_directory_is_an_error() {
    let text = zstd::decode_all(&fs::read(record(ABRUPT)).unwrap()[..]).unwrap();
    let head_length = text.iter().position(|&byte| byte == b'\n').unwrap();
    for damaged in [&text[..0], &text[..300], &text[head_length + 1..]] {
        let directory = create_directory(&[("a.jsonl.zst", GRACEFUL)]);
        fs::write(directory.path().join("b.jsonl"), damaged).unwrap();
        let judged = lab(&["judge"]).arg(directory.path()).output().unwrap();
        assert_eq!(judged.status.code(), Some(2), "{judged:?}");
    }
}

#[test]
fn text_comparison_opens_with_the_failures_of_the_worst_cell() {
    let [a, b] = [GRACEFUL, ABRUPT]
        .map(|source| create_directory(&[("a.jsonl.zst", GRACEFUL), ("b.jsonl.zst", source)]));
    let output = lab(&["compare"]).args([a.path(), b.path()]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.lines().next().unwrap().ends_with("14 of 2,797 in B: B is clearly worse"),
        "{text}"
    );
}
