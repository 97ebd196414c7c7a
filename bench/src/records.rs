//! The real records, and large ones made from one of them.
//!
//! Each request is copied with all that the kernel saw of its connection, onto another port and a
//! few microseconds later. So the share of each cause stays as it was.

use std::{
    collections::HashMap,
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use lab_analysis::record::{EXTENSION, End, Reader, Run, Writer};
use lab_model::{
    Instant, Span,
    event::{Body, Event, NodeEvent, PodEvent},
};

use crate::Bench;

const FIRST_PORT: u64 = 10_000;
const PORTS: u64 = 55_000;
/// Longer than the whole model, because the judge voids a run that overlaps an earlier run.
const REPETITION_DELAY: Span = Span::seconds(120);

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) runs: usize,
    /// To the nearest whole copy of a run's requests.
    pub(crate) events_each: usize,
}

pub(crate) fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The record that is scaled. It has no link fault, whose counters would not be.
pub(crate) fn model() -> PathBuf {
    checkout().join(format!("records/abrupt-deletion.{EXTENSION}"))
}

pub(crate) fn real_records() -> Result<Vec<PathBuf>> {
    records_in(&checkout().join("records"))
}

pub(crate) fn records_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = lab_analysis::RecordListing::read(folder);
    Ok(listing.with_context(|| format!("cannot list {}", folder.display()))?.records)
}

/// Writes the model's runs in turn, each grown to that size.
pub(crate) fn scaled(bench: &Bench, Size { runs, events_each }: Size) -> Result<PathBuf> {
    let (reader, mut random) = (Reader::new(File::open(model())?)?, fastrand::Rng::with_seed(1));
    let (mut head, mut grown_runs) = (reader.head.clone(), Vec::new());
    head.cell.runs = runs.try_into()?;
    for run in reader {
        let run = run?;
        let mut growing = |copies| copied(&run, copies, &mut random);
        let each_copy = growing(2).events.len() - run.events.len();
        let copies = (events_each + each_copy / 2) / each_copy;
        grown_runs.push(growing(copies as u64));
    }
    let path = bench.file(&format!("{runs}-of-{events_each}.{EXTENSION}"), "")?;
    let mut writer = Writer::new(File::create(&path)?, &head)?;
    for index in (0..grown_runs.len()).cycle().take(runs) {
        writer.append(&grown_runs[index])?;
        delay_run(&mut grown_runs[index], REPETITION_DELAY);
    }
    Ok(path)
}

/// Covers the instants that the model has: it has no gate, mesh or kept connection.
fn delay_run(run: &mut Run, delay: Span) {
    let advance = |instant: &mut Instant| *instant = *instant + delay;
    for Event { stamp, body } in &mut run.events {
        [&mut stamp.earliest, &mut stamp.latest].into_iter().for_each(advance);
        if let Body::Request(request) = body {
            advance(&mut request.due);
        }
    }
    if let End::Observed(observed) = &mut run.end {
        [&mut observed.start, &mut observed.end].into_iter().for_each(advance);
    }
}

fn copied(run: &Run, copies: u64, random: &mut fastrand::Rng) -> Run {
    let clients = &run.begin.as_ref().expect("it has a timeline").scene.clients;
    let (mut places, mut events) = (HashMap::new(), Vec::new());
    for event in &run.events {
        for copy in 0..copies {
            let mut event = event.clone();
            let mut move_port = |address: &mut SocketAddr| {
                let Some(client) = clients.iter().find(|it| it.ip == address.ip()) else {
                    return false;
                };
                let ports: &mut HashMap<_, _> = places.entry(client.ip).or_default();
                let next = ports.len() as u64;
                let place = *ports.entry(address.port()).or_insert(next);
                address.set_port((FIRST_PORT + (place * copies + copy) % PORTS) as u16);
                true
            };
            let is_of_a_request = match &mut event.body {
                Body::Request(request) => {
                    let client = clients.iter().find(|it| it.pod == request.client);
                    request.id = request.id * copies + copy;
                    request.port = client.zip(request.port).map(|(client, port)| {
                        let mut address = SocketAddr::new(client.ip, port);
                        move_port(&mut address);
                        address.port()
                    });
                    true
                }
                body => ends(body).into_iter().any(move_port),
            };
            if !is_of_a_request {
                events.push(event);
                break;
            }
            // Real stamps end in random digits, which cost time to decompress.
            let later = Span(copy as i64 * 100 + random.i64(0..100));
            let Event { stamp, .. } = &mut event;
            (stamp.earliest, stamp.latest) = (stamp.earliest + later, stamp.latest + later);
            events.push(event);
        }
    }
    Run { begin: run.begin.clone(), events, end: run.end.clone() }
}

/// The addresses in an event, of which one may be a client's.
fn ends(body: &mut Body) -> Vec<&mut SocketAddr> {
    let flow = match body {
        Body::Node { what: NodeEvent::Routed(route), .. } => return vec![&mut route.client],
        Body::Pod { what, .. } => match what {
            PodEvent::SynSent(flow)
            | PodEvent::Connected(flow)
            | PodEvent::ConnectFailed { flow, .. }
            | PodEvent::Closed(flow)
            | PodEvent::Retransmitted { flow, .. } => flow,
            PodEvent::ResetSent(segment) | PodEvent::ResetReceived(segment) => &mut segment.flow,
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    vec![&mut flow.local, &mut flow.remote]
}
