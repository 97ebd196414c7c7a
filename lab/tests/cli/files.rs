//! Files that commands write: no failure and no name collision loses existing contents.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::{Command, Output},
};

use crate::{lab, offline::record};

fn build_report_command(output_path: impl AsRef<Path>) -> Command {
    let mut command = lab(&["report", &record("idle-connections"), "--out"]);
    command.arg(output_path.as_ref());
    command
}

/// Runs `script` in `directory`, where `write_report` writes `report.html`.
fn run_script(shell: &[&str], directory: &Path, script: &str) -> Output {
    let script = format!("write_report() {{ \"$0\" report \"$RECORD\"; }}\n{script}");
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).args(["-ec", &script, env!("CARGO_BIN_EXE_lab")]);
    command.env("RECORD", record("idle-connections")).current_dir(directory).output().unwrap()
}

#[test]
fn failed_write_keeps_previous_report() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("report.html");
    assert!(build_report_command(&path).output().unwrap().status.success());
    let previous = fs::read(&path).unwrap();
    let output = run_script(&["sh"], directory.path(), "trap '' XFSZ; ulimit -f 8; write_report");
    assert!(fs::read(&path).unwrap() == previous);
    assert_eq!(output.status.code(), Some(4), "{output:?}");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
#[ignore = "needs root"]
fn bind_mounted_report_is_written_in_place_unless_disk_is_full() {
    let directory = tempfile::tempdir().unwrap();
    let script = "mkdir disk; mount -t tmpfs -o size=1m none disk
        write_report; mv report.html expected; head -c 1000 expected | tee previous >disk/file
        touch report.html; mount --bind disk/file report.html
        head -c 2m /dev/zero >disk/filler || :
        if write_report; then exit 1; fi; cmp previous report.html
        rm disk/filler; write_report; cmp expected report.html";
    let output = run_script(&["unshare", "--mount", "sh"], directory.path(), script);
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn report_follows_symlink_and_keeps_mode() {
    let directory = tempfile::tempdir().unwrap();
    let [link, target] = ["report.html", "target.html"].map(|name| directory.path().join(name));
    symlink("target.html", &link).unwrap();
    let write_and_get_mode = || {
        assert!(run_script(&["sh"], directory.path(), "umask 022; write_report").status.success());
        assert!(link.is_symlink());
        target.metadata().unwrap().permissions().mode() & 0o777
    };
    assert_eq!(write_and_get_mode(), 0o644);
    fs::set_permissions(&target, Permissions::from_mode(0o660)).unwrap();
    assert_eq!(write_and_get_mode(), 0o660);
}

#[test]
fn report_to_dev_stdout_is_exactly_the_page() {
    let directory = tempfile::tempdir().unwrap();
    let [named, redirected] = ["named", "redirected"].map(|name| directory.path().join(name));
    build_report_command(&named).output().unwrap();
    let piped = build_report_command("/dev/stdout").output().unwrap().stdout;
    build_report_command("/dev/stdout")
        .stdout(File::create(&redirected).unwrap())
        .output()
        .unwrap();
    let expected = fs::read(named).unwrap();
    assert!(piped == expected && fs::read(redirected).unwrap() == expected);
}

#[test]
fn man_refuses_foreign_page_and_backs_up_edited_page() {
    let directory = tempfile::tempdir().unwrap();
    let run_man = || lab(&["man"]).arg(directory.path()).output().unwrap().status.code();
    let count_files = || fs::read_dir(&directory).unwrap().count();
    let read_page = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let path = directory.path().join("lab.1");

    fs::write(&path, ".TH lab 1\nanother program").unwrap();
    assert_eq!((run_man(), count_files()), (Some(2), 1));
    assert_eq!(read_page("lab.1"), ".TH lab 1\nanother program");

    fs::remove_file(&path).unwrap();
    assert_eq!(run_man(), Some(0));
    let (page_count, generated) = (count_files(), read_page("lab.1"));
    let edited = format!("{generated}a note\n");
    fs::write(&path, &edited).unwrap();
    assert_eq!((run_man(), count_files()), (Some(0), page_count + 1));
    assert_eq!([read_page("lab.1"), read_page("lab~1.1")], [generated, edited]);
}
