//! Input past each limit of docs/limits.md is refused by that limit, under a cap on memory.

use std::{fs, path::Path, process::Command, time::Instant};

use crate::offline::record;

/// Of address space, which is more than the memory in use.
const CAP_KIB: u32 = 512 << 10;

#[track_caller]
fn assert_refused(args: &[&str], path: &Path, why: &str) {
    let mut capped = Command::new("sh");
    capped.args(["-c", &format!(r#"ulimit -v {CAP_KIB} && exec "$@""#), "sh"]);
    let began = Instant::now();
    let output = capped.arg(env!("CARGO_BIN_EXE_lab")).args(args).arg(path).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    println!("{:>6} ms  {complaint:.200}", began.elapsed().as_millis());
    assert!(output.status.code() == Some(2) && complaint.contains(why), "{complaint:.999}");
}

#[track_caller]
fn assert_content_refused(args: &[&str], content: impl AsRef<[u8]>, why: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    assert_refused(args, file.path(), why);
}

/// Each level has ten of the last.
fn laughs(first: &str, levels: usize) -> String {
    let level = |it| format!("l{it}: &l{it} [{}], ", format!("*l{},", it - 1).repeat(10));
    format!("{{ l0: &l0 {first}, {} }}\n", String::from_iter((1..=levels).map(level)))
}

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn cells() {
    let with = |values: &str| format!("mesh: {{ mode: sidecar, values: {} }}", values.trim());
    assert_refused(&["check"], "/dev/zero".as_ref(), "limit of 64 KiB");
    for (content, why) in [
        (with(&laughs("a", 9)), "10000 values"),
        (with(&laughs(&"a".repeat(60_000), 3)), "limit of 64 KiB"),
        (with(&format!("{{ a: {} }}", nested(30_000))), "deeper than the limit of 64"),
        ("trigger: { kind: rst }\nclients: { every: 1us }".into(), "from 1ms to 1s"),
        ("trigger: { kind: rst }\nruns: 4000000000".into(), "from 1 to 1000"),
    ] {
        assert_content_refused(&["check"], content, why);
    }
}

#[test]
fn overrides() {
    let set =
        |value: String, why| assert_refused(&["check", "reset", "--set"], value.as_ref(), why);
    set(format!("runs={}", "1,".repeat(257)), "at most 256 cells");
    set(format!("{}a=1", "a.".repeat(60_000)), "invalid value");
    set(format!("mesh.values={}", laughs("a", 9)), "invalid value");
}

#[test]
fn manifests() {
    let check = &["check", "--manifests"];
    assert_refused(check, "/dev/zero".as_ref(), "limit of 16 MiB");
    for (content, why) in [
        (laughs("a", 9), "250000 values"),
        (laughs(&"a".repeat(1 << 20), 3), "limit of 16 MiB"),
        ((laughs("a", 4) + "---\n").repeat(1000), "250000 values"),
        ("- a: { b: {} }\n".repeat(1 << 20), "250000 values"),
        (nested(1 << 20), "deeper than the limit of 64"),
        ("- ".repeat(1 << 20), "deeper than the limit of 64"),
        ("kind: Service\n---\n".repeat(2001), "limit of 2000 objects"),
    ] {
        assert_content_refused(check, content, why);
    }
    for (files, content, why) in
        [(1000, laughs("a", 4), "with the files before it"), (10_000, String::new(), "10000 files")]
    {
        let folder = tempfile::tempdir().unwrap();
        (0..files)
            .for_each(|it| fs::write(folder.path().join(format!("{it}.yaml")), &content).unwrap());
        assert_refused(check, folder.path(), why);
    }
}

#[test]
fn records() {
    let text =
        String::from_utf8(zstd::decode_all(&fs::read(record("reset")).unwrap()[..]).unwrap());
    let lines: Vec<_> = text.as_ref().unwrap().split_inclusive('\n').collect();
    let request = lines.iter().find(|it| it.contains(r#""request":"#)).unwrap();
    let frame = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let (head, begun) = (frame(lines[0]), frame(&lines[..2].concat()));
    let aborted = "{\"end\":{\"aborted\":\"\"}}\n";
    for (beginning, repeated, why) in [
        (&begun, request.repeat(4000), "unpacks past the limit"),
        (&begun, " ".repeat(1 << 20), "longer than 16 MiB"),
        (&head, aborted.repeat(1000), "limit of 20000 runs"),
        (&Vec::new(), "[".repeat(1000) + "\n", "line 1: "),
    ] {
        let content = [beginning.clone(), frame(&repeated).repeat(10_000)].concat();
        assert_content_refused(&["judge"], content, why);
    }

    let sparse = tempfile::NamedTempFile::new().unwrap();
    fs::write(&sparse, "{").unwrap();
    sparse.as_file().set_len(1 << 30).unwrap();
    assert_refused(&["judge"], sparse.path(), "at most 512 MiB");
}
