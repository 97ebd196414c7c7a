//! Whatever cell the runner records for an existing cluster, the judge reads it back.

use std::fs::File;

use lab_analysis::{
    band::Band,
    catalog,
    judge::{Judge, judge_record},
    record::{Head, Reader, Writer},
};
use lab_model::{Period, ProxyMode, Span};
use lab_mutation::seeded;
use proptest::{option, prelude::*, sample::select};

use super::*;

const RECORD: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../records/idle-connections.jsonl.zst");

fn generate_period() -> impl Strategy<Value = Period> {
    prop_oneof![select(&[0, 1, 1000, 86_400_000]), 0..100_000_u64, 0..86_400_000_u64]
        .prop_map(Period::millis)
}

fn generate_dataplane() -> impl Strategy<Value = Dataplane> {
    let mode = select(&[ProxyMode::Iptables, ProxyMode::Nftables, ProxyMode::Ipvs]);
    let proxy = (mode, generate_period(), generate_period()).prop_map(
        |(mode, min_sync_period, sync_period)| ProxySettings { mode, min_sync_period, sync_period },
    );
    (option::weighted(0.9, proxy), proptest::bool::weighted(0.9))
        .prop_map(|(proxy, are_rules_read)| Dataplane { proxy, are_rules_read })
}

#[test]
fn record_of_any_existing_cluster_opens_and_is_judged() {
    let mut sample = Reader::new(File::open(RECORD).unwrap()).unwrap();
    let run = sample.next().unwrap().unwrap();
    let cells = catalog::cells();
    let cases = (prop_oneof![1..4_usize, 4..5000_usize], generate_dataplane(), 0..cells.len());
    proptest!(seeded(24), |((node_count, dataplane, index_with_run) in cases)| {
        let terms = Terms {
            version: "v1.34.3".into(),
            nodes: node_count,
            workers: node_count,
            control_planes: 1,
            disturbs_nodes: true,
            is_unsealed: true,
        };
        for (index, cell) in cells.iter().enumerate() {
            let Ok(cell) = terms.fit(cell, &dataplane) else { continue };
            let cell = cell.calibrated(Band::up_to(Span::seconds(2)));
            let head = Head { cell: cell.redacted(), ..sample.head.clone() };
            let (mut record, mut judge) = (Vec::new(), Judge::new(cell));
            let mut writer = Writer::new(&mut record, &head).unwrap();
            if index % 16 == index_with_run % 16 {
                writer.append(&run).unwrap();
                _ = judge.add(&run);
            }
            let verdict = judge_record(&record[..], String::new());
            prop_assert_eq!(verdict.map_err(|error| error.to_string()), Ok(judge.verdict(String::new())));
        }
    });
}
