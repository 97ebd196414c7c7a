//! Records as files: whole, cut short, damaged, or something else entirely.

use std::io::Cursor;

use lab_analysis::{
    judge::judge_record,
    record::{End, Reader, Writer, watch},
};
use lab_model::{Instant, Span, protocol::Kernel};
use proptest::prelude::*;
use serde_json::Value;

use crate::{Record, bytes, seeded};

fn complaint(text: &str) -> String {
    let compressed = zstd::encode_all(text.as_bytes(), 1).unwrap();
    judge_record(&compressed[..], String::new()).unwrap_err().to_string()
}

/// The record's bytes, and its length after the head and after each run.
fn rewritten(record: &Record) -> (Vec<u8>, Vec<usize>) {
    let with_runs = |count: usize| {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, &record.head).unwrap();
        record.runs[..count].iter().for_each(|run| writer.append(run).unwrap());
        bytes
    };
    (
        with_runs(record.runs.len()),
        (0..=record.runs.len()).map(|count| with_runs(count).len()).collect(),
    )
}

#[test]
fn writing_again_loses_nothing() {
    for name in crate::QUICK {
        let [original, copy] = [bytes(name), rewritten(&Record::open(name)).0]
            .map(|bytes| String::from_utf8(zstd::decode_all(&bytes[..]).unwrap()).unwrap());
        assert_eq!(original.lines().count(), copy.lines().count(), "{name}");
        for (original, copy) in original.lines().zip(copy.lines()).filter(|(a, b)| a != b) {
            assert_eq!(parse_without_zero_counters(original), parse_without_zero_counters(copy));
        }
    }
}

/// The writer omits some of a tally's counters when they are zero.
fn parse_without_zero_counters(line: &str) -> Value {
    let mut line: Value = serde_json::from_str(line).unwrap();
    if let Some(Value::Object(counters)) = line.pointer_mut("/event/body/pod/what/tallied/witness")
    {
        counters.retain(|_, count| *count != 0);
    }
    line
}

#[test]
fn a_record_cut_short_keeps_every_finished_run() {
    let record = Record::open("abrupt-deletion");
    let (bytes, ends) = rewritten(&record);
    proptest!(seeded(40), |(length in ends[0]..=bytes.len())| {
        let finished = ends.iter().filter(|&&end| end <= length).count() - 1;
        let runs: Vec<_> = Reader::new(&bytes[..length]).unwrap().map(Result::unwrap).collect();
        prop_assert!(runs[..finished] == record.runs[..finished]);
        let mut ahead = Vec::new();
        Reader::new(&bytes[..length]).unwrap().for_each_run(|run| ahead.push(run.clone())).unwrap();
        prop_assert!(ahead == runs);
        let last_is_cut = matches!(&runs[finished..], [.., last] if matches!(last.end, End::Aborted(_)));
        prop_assert_eq!(last_is_cut, !ends.contains(&length));
    });
}

#[test]
fn a_run_that_was_announced_and_never_came_is_void() {
    let record = Record::open("reset");
    let mut file = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut file, &record.head).unwrap();
    writer.announce().and_then(|()| writer.append(&record.runs[0])).unwrap();
    writer.announce().unwrap();
    let verdict = judge_record(&file.get_ref()[..], String::new()).unwrap();
    assert_eq!((verdict.counted, verdict.voided), (1, 1));
    assert!(verdict.void_runs[0].reason.contains("the lab was killed"));
}

#[test]
fn a_damaged_byte_never_gives_another_verdict_that_holds() {
    let whole = bytes("reset");
    let verdict = judge_record(&whole[..], String::new()).unwrap();
    proptest!(seeded(40), |(at in 0..whole.len(), bits in 1..=u8::MAX)| {
        let mut damaged = whole.clone();
        damaged[at] ^= bits;
        if let Ok(other) = judge_record(&damaged[..], String::new()) {
            prop_assert!(other == verdict || other.voided > verdict.voided);
        }
    });
}

#[test]
fn other_files_are_refused_with_the_cause() {
    let text = String::from_utf8(zstd::decode_all(&bytes("reset")[..]).unwrap()).unwrap();
    let head = text.lines().next().unwrap();
    assert!(
        judge_record(&b"text"[..], String::new()).unwrap_err().to_string().contains("not a record")
    );
    assert!(complaint("").contains("no head"));
    assert!(complaint(r#"{"format":"lab.record/9"}"#).contains("`lab.record/9`"));
    assert!(
        complaint(&format!("{head}\n{{\"evnt\":1}}\n"))
            .starts_with("line 2: unknown variant `evnt`")
    );
    let mut lines: Vec<_> = text.lines().collect();
    lines[4999] = "{";
    assert!(complaint(&lines.join("\n")).starts_with("line 5000: "));
    assert!(
        complaint(&format!("{head}\n{}", " ".repeat(17 << 20)))
            .contains("line 2: longer than 16 MiB")
    );
}

#[test]
fn truncated_decompressed_record_keeps_finished_runs_and_does_not_pass() {
    let text = zstd::decode_all(&bytes("idle-connections")[..]).unwrap();
    let head_length = text.iter().position(|&byte| byte == b'\n').unwrap();
    proptest!(seeded(40), |(length in head_length..text.len() - 1)| {
        let lines = text[..=length].split_inclusive(|&byte| byte == b'\n');
        let end_lines = lines.filter(|line| line.starts_with(b"{\"end\"") && line.ends_with(b"\n"));
        let verdict = judge_record(&text[..length], String::new()).unwrap();
        prop_assert_eq!(verdict.counted, end_lines.count());
        prop_assert!(verdict.incomplete.is_some());
    });
}

#[test]
fn decompressed_watch_record_has_the_same_entries() {
    let kernel = Kernel { release: "6.1".into(), boot_id: "boot".into(), now: Instant(1) };
    let (mut compressed, entry) = (Vec::new(), watch::Entry::Tick(Span::seconds(1)));
    watch::Writer::new(&mut compressed, &kernel)
        .unwrap()
        .append(std::slice::from_ref(&entry))
        .unwrap();
    let text = zstd::decode_all(&compressed[..]).unwrap();
    assert_eq!(watch::Reader::new(&text[..]).unwrap().entry().unwrap(), Some(entry));
}

#[test]
fn utf16_record_with_a_trailing_blank_line_gives_the_same_verdict() {
    let compressed = bytes("idle-connections");
    let text = String::from_utf8(zstd::decode_all(&compressed[..]).unwrap()).unwrap();
    let saved = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    let [actual, expected] =
        [utf16, compressed].map(|file| judge_record(&file[..], String::new()).unwrap().to_string());
    assert_eq!(actual, expected);
}
