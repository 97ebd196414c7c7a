//! What a shell expects of any program: pipes, colours, folders, completions and man pages.

use std::{fs, io, process::Command};

use crate::{lab, offline::record};

fn text(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Calls `each` with every command that needs no cluster, in an empty home.
fn each_offline_command(each: impl Fn(&mut Command)) {
    let (record, home, here) =
        (&record("graceful-deletion"), tempfile::tempdir(), tempfile::tempdir());
    let (home, here) = (home.unwrap(), here.unwrap());
    let exports = ["markdown", "junit", "perfetto", "requests", "propagation"];
    let exports = exports.map(|format| vec!["export", record, "--format", format]);
    let others = [
        &["--help"][..],
        &["--version"],
        &["list"],
        &["schema"],
        &["show", "reset"],
        &["check", "quick"],
        &["completions", "zsh"],
        &["judge", record],
        &["explain", record],
        &["compare", record, record],
        &["report", record],
    ];
    for args in others.into_iter().chain(exports.iter().map(Vec::as_slice)) {
        each(lab(args).env_clear().env("HOME", home.path()).current_dir(&here));
    }
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    each_offline_command(|command| {
        let (_, writer) = io::pipe().unwrap();
        let output = command.stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
    });
}

#[test]
fn a_full_disk_is_one() {
    let full = || fs::File::create("/dev/full").unwrap();
    for args in [&["list"][..], &["export", "--format", "requests", &record("reset")]] {
        assert_eq!(lab(args).stdout(full()).output().unwrap().status.code(), Some(4));
    }
}

#[test]
fn only_help_has_colour_and_no_color_takes_it_away() {
    let coloured =
        |command: &mut Command| text(command.env("CLICOLOR_FORCE", "1")).contains('\x1b');
    assert!(coloured(lab(&["--help"]).env_remove("NO_COLOR")));
    each_offline_command(|command| assert!(!coloured(command.env("NO_COLOR", "1")), "{command:?}"));
}

#[test]
fn a_record_cannot_steer_the_terminal() {
    let text_of = zstd::decode_all(&fs::read(record("abrupt-deletion")).unwrap()[..]).unwrap();
    let foreign = String::from_utf8(text_of).unwrap().replace("-worker2", r"-\u001b[2J");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, zstd::encode_all(foreign.as_bytes(), 1).unwrap()).unwrap();
    let verdict = text(lab(&["judge"]).arg(file.path()));
    assert!(verdict.contains("[2J") && !verdict.contains('\x1b'), "{verdict}");
}

#[test]
fn state_and_caches_go_where_xdg_says() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let variables = [("HOME", "home"), ("XDG_CACHE_HOME", "cache"), ("XDG_STATE_HOME", "state")];
    // It looks for the private engine there, and starts none.
    let mut watch = lab(&["watch", "--container", "none"]);
    let output = watch.envs(variables.map(|(name, folder)| (name, at(folder)))).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(at("cache/lab").is_dir() && at("state/lab").is_dir() && !at("home").exists());
}

#[test]
fn bash_completes_the_commands_and_flags_that_help_shows() {
    let script = text(&mut lab(&["completions", "bash"]));
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lab.bash"), script).unwrap();
    let complete = |words: &str| {
        let call = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _lab lab "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}""#;
        let line =
            format!(". ./lab.bash; COMP_WORDS=(lab {words}); {call}; echo ${{COMPREPLY[*]}}");
        text(Command::new("bash").args(["-c", &line]).current_dir(&folder))
    };
    assert_eq!(complete("a"), "advise\n");
    assert_eq!(complete("run --mani"), "--manifests\n");
    assert_eq!(complete("export --format j"), "junit\n");
}

#[test]
fn each_command_has_a_man_page() {
    let folder = tempfile::tempdir().unwrap();
    text(lab(&["man"]).arg(folder.path().join("man1")));
    let page = |name| fs::read_to_string(folder.path().join("man1").join(name));
    assert!(page("lab.1").unwrap().contains("Exit codes"));
    assert!(page("lab-run.1").unwrap().contains(r"\-\-manifests"));
    assert!(page("lab-agent.1").is_err());
}

#[test]
fn the_version_names_the_pins() {
    let version = text(&mut lab(&["--version"]));
    assert!(version.starts_with(&text(&mut lab(&["-V"]))));
    assert!(version.contains(lab_image::pins::NODE_IMAGE.sha256));
    assert!(version.contains(lab_image::pins::ISTIO_VERSION));
}
