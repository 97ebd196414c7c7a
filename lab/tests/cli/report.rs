//! `lab report`, and its page in a real browser.

mod browser;
mod page;

use std::{fs, path::PathBuf, process::Output};

use tempfile::TempDir;

use crate::{lab, offline::record};

/// A folder for doctored records and their report.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, bytes).unwrap();
        path.display().to_string()
    }

    fn doctored(&self, name: &str, doctor: impl FnOnce(String) -> String) -> String {
        let text = zstd::decode_all(&fs::read(record(name)).unwrap()[..]).unwrap();
        let text = doctor(String::from_utf8(text).unwrap());
        self.write(name, &zstd::encode_all(text.as_bytes(), 1).unwrap())
    }

    fn run(&self, args: &[&str]) -> Output {
        lab(&["report"]).args(args).env_clear().current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn report(&self, records: &[&str]) -> PathBuf {
        let output = self.run(records);
        assert!(output.status.success() && output.stdout == b"report.html\n", "{output:?}");
        self.0.path().join("report.html")
    }
}

#[test]
fn only_an_earlier_report_is_overwritten() {
    let (desk, idle) = (Desk::new(), record("idle-connections"));
    let first = fs::read(desk.report(&[&idle])).unwrap();
    assert_eq!(fs::read(desk.report(&[&idle])).unwrap(), first);

    let mine = desk.write("mine.html", b"<!DOCTYPE html><p>mine");
    let output = desk.run(&[&idle, "--out", &mine]);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert_eq!(fs::read(mine).unwrap(), b"<!DOCTYPE html><p>mine");
}

#[test]
fn a_record_that_cannot_be_read_keeps_no_other_out() {
    let desk = Desk::new();
    let page = desk.0.path().join("report.html");
    assert_eq!((desk.run(&["nowhere"]).status.code(), page.exists()), (Some(2), false));

    let output = desk.run(&["nowhere", &record("idle-connections")]);
    assert!(output.status.code() == Some(2) && output.stderr.starts_with(b"lab: nowhere: "));
    assert!(fs::read_to_string(page).unwrap().contains("<h1>idle-connections</h1>"));
}
