//! The table and plots of docs/propagation.md, from the records of a matrix of modes and Services.

mod plot;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use lab_analysis::{
    judge::Findings,
    judge_file,
    record::{Reader, Run},
};
use lab_model::{
    NodeName, Span,
    event::{Body, NodeEvent},
};

use self::plot::Points;
use crate::{figure::Samples, records::records_in};

const FROM_SLICE: &str = "from the EndpointSlice";
const DROP: &str = "probes: deletion to drop";
const ADD: &str = "probes: Ready to add";
const METRIC: &str = "kube-proxy's metric";

/// Prints each quantity's median and range, and writes the plots beside the records.
pub(crate) fn draw(folder: &Path) -> Result<()> {
    let [mut by_node, mut by_method, mut others] = [(); 3].map(|()| Points::new());
    for path in records_in(folder)? {
        read(&path, [&mut by_node, &mut by_method, &mut others])
            .with_context(|| path.display().to_string())?;
    }
    ensure!(!by_node.is_empty(), "{} has no record of a deletion", folder.display());
    for ((mode, what, services), values) in by_node.iter().chain(&by_method).chain(&others) {
        let (count, samples) = (values.len(), Samples::of(values.clone()));
        println!("{mode:9} {what:27} {services:5} Services: {samples}, of {count}");
    }
    let title = "From the call that deletes a pod to each node's dropping it, ms";
    fs::write(folder.join("nodes.svg"), plot::svg(title, &by_node))?;
    let title = "What the probes saw, and the mean that kube-proxy reported for the same run, ms";
    Ok(fs::write(folder.join("metric.svg"), plot::svg(title, &by_method))?)
}

fn read(path: &Path, [by_node, by_method, others]: [&mut Points; 3]) -> Result<()> {
    let record = Reader::new(File::open(path)?)?;
    let cluster = record.head.cell.cluster.clone();
    let runs = record.collect::<Result<Vec<_>, _>>()?;
    let add = |points: &mut Points, what: &str, value: f64| {
        let key = (cluster.mode.to_string(), what.to_owned(), cluster.services);
        points.entry(key).or_default().push(value);
    };
    for Findings { run, steps, propagation, arrivals, .. } in judge_file(path)?.runs {
        let listed = steps.first().and_then(|it| it.endpoint_slice_ns);
        for drop in propagation {
            let (dropped, listed) = drop.latest_ns.zip(listed).context("a drop was never seen")?;
            // Without the cluster's name.
            let node = drop.node.as_str().splitn(3, '-').last().unwrap_or_default();
            add(by_node, node, dropped.as_millis());
            add(by_method, DROP, dropped.as_millis());
            add(others, FROM_SLICE, dropped.as_millis() - listed.as_millis());
        }
        for arrival in arrivals {
            for node in &arrival.nodes {
                // Omitting a censored time would bias the median low.
                let (added, ready) = (node.latest_ns.zip(arrival.ready_ns)).with_context(|| {
                    format!("run {run} ended before {} added {}", node.node, arrival.pod)
                })?;
                add(by_method, ADD, added.as_millis() - ready.as_millis());
            }
        }
        for readings in metric(&runs[run - 1]).into_values() {
            let [(counted, before), .., (count, after)] = readings[..] else { continue };
            let changes = count.saturating_sub(counted) as f64;
            add(others, "changes that it timed", changes);
            if changes > 0.0 {
                add(by_method, METRIC, (after.as_millis() - before.as_millis()) / changes);
            }
        }
    }
    Ok(())
}

/// Each node's counts and sums, as read before and after a run.
fn metric(run: &Run) -> BTreeMap<&NodeName, Vec<(u64, Span)>> {
    let mut readings = BTreeMap::<_, Vec<_>>::new();
    for event in &run.events {
        if let Body::Node { node, what: NodeEvent::ProgrammingMetric { count, sum } } = &event.body
        {
            readings.entry(node).or_default().push((*count, *sum));
        }
    }
    readings
}
