//! Real records with damaged lines, through all that reads a record or an agent's frame.

use std::{collections::BTreeMap, io, path::Path};

use lab_analysis::{
    compare::{Comparison, GateResult, Side},
    export::{Format, export},
    html::Report,
    judge::Explanation,
    judge_file,
};
use lab_model::{
    Period, Pid,
    act::Restraint,
    fault::{FaultKind, LinkFault},
    protocol::{self, Command, Target},
};
use lab_mutation::{change, seeded};
use proptest::{collection::vec, prelude::*, sample::Index};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::bytes;

const RECORDS: [&str; 5] =
    ["abrupt-deletion", "reset", "grpc-deletion", "sidecar-deny-http", "ambient-reset"];
/// Most of a record is these, and its run counts without most of them.
const BULK: [&str; 4] = ["syn_sent", "connected", "closed", "routed"];

/// A record's head and first run.
struct Sample {
    lines: Vec<String>,
    /// The places of the lines of each kind, so that a rare kind is damaged as often as any.
    kinds: Vec<Vec<usize>>,
}

impl Sample {
    fn of(name: &str) -> Self {
        let text = String::from_utf8(zstd::decode_all(&bytes(name)[..]).unwrap()).unwrap();
        let (mut lines, mut kinds) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (number, line) in text.lines().enumerate() {
            let what = line.split_once(r#""what":{""#).or(line.split_once(r#""body":{""#));
            let kind = what.map_or(&line[2..], |it| it.1).split('"').next().unwrap();
            if !BULK.contains(&kind) || number % 400 < 40 {
                kinds.entry(kind).or_default().push(lines.len());
                lines.push(line.to_owned());
            }
            if kind == "end" {
                break;
            }
        }
        Self { lines, kinds: kinds.into_values().collect() }
    }

    fn pick(&self, (kind, line): (Index, Index)) -> usize {
        *line.get(kind.get::<Vec<_>>(&self.kinds))
    }
}

/// Gives how many runs count, unless the record is refused.
fn read_in_every_way(lines: &[String], path: &Path) -> Option<usize> {
    std::fs::write(path, zstd::encode_all((lines.join("\n") + "\n").as_bytes(), 1).unwrap())
        .unwrap();
    let verdict = judge_file(path).ok()?;
    let comparison = Comparison::new(Side::of(&verdict), Side::of(&verdict), 0.0);
    assert_ne!(comparison.gate.result, GateResult::Regression);
    let text = format!("{verdict}{}{comparison}{}", Explanation::of(&verdict), json!(verdict));
    assert!(text.contains(&verdict.name));
    let mut report = Report::default();
    report.add(path).unwrap();
    assert!(report.render().ends_with("</html>"));
    for format in [Format::Markdown, Format::Perfetto, Format::Requests, Format::Propagation] {
        export(format, [path], &mut io::sink(), |_, error| panic!("{error}")).unwrap();
    }
    Some(verdict.counted)
}

#[test]
fn a_record_with_wrong_values_is_judged_or_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for sample in RECORDS.map(Sample::of) {
        assert_eq!(read_in_every_way(&sample.lines, file.path()), Some(1));
        proptest!(seeded(12), |(changes in vec((any::<(Index, Index)>(), change()), 1..24))| {
            let mut lines = sample.lines.clone();
            for (place, change) in changes {
                let at = sample.pick(place);
                let mut tree: Value = lines[at].parse().unwrap();
                change.apply(&mut tree);
                // One line that is refused would keep all the others from the judge.
                let is_head = || serde_json::from_value::<lab_analysis::record::Head>(tree.clone());
                let is_line = || serde_json::from_value::<lab_analysis::record::Line>(tree.clone());
                if is_line().is_ok() || is_head().is_ok() {
                    lines[at] = tree.to_string();
                }
            }
            prop_assert!(read_in_every_way(&lines, file.path()) <= Some(1));
        });
    }
}

#[test]
fn record_whose_cell_is_past_every_limit_is_judged_or_refused() {
    let (file, sample) = (tempfile::NamedTempFile::new().unwrap(), Sample::of("idle-connections"));
    let parse_head = |head: &Value| lab_analysis::record::Head::deserialize(head);
    let cells = lab_analysis::catalog::cells();
    proptest!(seeded(100), |(cell in any::<Index>(), changes in vec(change(), 1..60))| {
        let mut head: Value = sample.lines[0].parse().unwrap();
        head["cell"] = json!(cell.get(&cells));
        for change in changes {
            let mut changed = head.clone();
            change.apply(&mut changed["cell"]);
            if parse_head(&changed).is_ok_and(|changed| !changed.cell.name.is_empty()) {
                head = changed;
            }
        }
        let lines = [&[head.to_string()], &sample.lines[1..]].concat();
        prop_assert!(read_in_every_way(&lines, file.path()) <= Some(1));
    });
}

#[test]
fn a_record_with_damaged_text_is_judged_or_refused_by_its_line() {
    let sample = Sample::of("reset");
    let each_kind: Vec<_> = sample.kinds.iter().map(|it| it[0]).collect();
    let in_order = (0..sample.lines.len()).filter(|it| each_kind.contains(it));
    let text: String = in_order.map(|it| sample.lines[it].clone() + "\n").collect();
    proptest!(seeded(1000), |(text in lab_mutation::bytes(vec![text.clone().into()]))| {
        let packed = zstd::encode_all(&text[..], 1).unwrap();
        if let Err(error) = lab_analysis::judge::judge_record(&packed[..], String::new()) {
            let error = error.to_string();
            prop_assert!(["line ", "its ", "not a record"].iter().any(|it| error.starts_with(it)));
        }
    });
}

/// Whatever is read as a frame is written as the same frame.
fn read_again<T: DeserializeOwned + Serialize>(frame: &[u8]) -> bool {
    let Ok(first) = serde_json::from_slice::<T>(frame) else { return false };
    let again: T = serde_json::from_str(&serde_json::to_string(&first).unwrap()).unwrap();
    assert_eq!(json!(first), json!(again));
    true
}

#[test]
fn a_damaged_frame_of_an_agent_is_refused_or_read_whole() {
    let (target, hold) = (Target::Process(Pid(7)), Period::millis(1500));
    let commands = [
        Command::Arm(Vec::new(), LinkFault::new(FaultKind::Rst, [std::net::IpAddr::from([10; 4])])),
        Command::Restrain { target, restraint: Restraint::Freeze, hold },
    ];
    let mut frames = Vec::from(commands.map(|it| json!(it).to_string().into_bytes()));
    // A record's line with an event is the frame that brought it.
    for sample in RECORDS.map(Sample::of) {
        let each_kind = sample.kinds.iter().map(|it| &sample.lines[it[0]]);
        frames.extend(
            each_kind.filter(|it| it.starts_with(r#"{"event""#)).map(|it| it.clone().into()),
        );
    }
    let read = |frame: &[u8]| read_again::<protocol::Report>(frame) || read_again::<Command>(frame);
    assert!(frames.iter().all(|it| read(it)));
    proptest!(seeded(5000), |(frame in lab_mutation::bytes(frames))| {
        read(&frame);
    });
}
