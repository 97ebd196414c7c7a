//! The cells and suites that are built in.

use lab_model::{Latch, Period, ProxyMode, Span};

use crate::Cell;

const EACH_MODE: &str = include_str!("../catalog/each-mode.yaml");
const HTTP: &str = include_str!("../catalog/http.yaml");
const GRPC: &str = include_str!("../catalog/grpc.yaml");
const REDIS: &str = include_str!("../catalog/redis.yaml");
const INCIDENTS: &str = include_str!("../catalog/incidents.yaml");
const SIDECAR: &str = include_str!("../catalog/sidecar.yaml");
const AMBIENT: &str = include_str!("../catalog/ambient.yaml");

/// A cell whose runs take longer has a variant with short timers.
const SLOW: Span = Span::seconds(20);

/// Cells that are run together.
#[derive(Clone, Copy, Debug)]
pub struct Suite {
    /// Its name.
    pub name: &'static str,
    /// What it holds, in a line.
    pub about: &'static str,
    /// Its cells.
    pub cells: fn() -> Vec<Cell>,
}

/// Every suite.
pub const SUITES: &[Suite] = &[
    Suite { name: "quick", about: "Two deletions and two link faults, 3 runs each", cells: quick },
    Suite { name: "http", about: "The HTTP server's life cycle and links", cells: http },
    Suite { name: "grpc", about: "The gRPC server's life cycle", cells: || parse(GRPC) },
    Suite { name: "redis", about: "Replicas that need Redis", cells: || parse(REDIS) },
    Suite {
        name: "short",
        about: "The slow cells of those three, with short timers",
        cells: short,
    },
    Suite { name: "sidecar", about: "Istio with a proxy in each pod", cells: || parse(SIDECAR) },
    Suite { name: "ambient", about: "Istio with a ztunnel on each node", cells: || parse(AMBIENT) },
    Suite {
        name: "incidents",
        about: "Known failures, each followed by its fix",
        cells: || parse(INCIDENTS),
    },
    Suite { name: "all", about: "Every cell", cells },
];

/// Every cell.
pub fn cells() -> Vec<Cell> {
    let full = full_length();
    let short: Vec<_> = full.iter().filter_map(with_short_timers).collect();
    [full, short, parse(SIDECAR), parse(AMBIENT), parse(INCIDENTS)].concat()
}

/// The cell of that name, or the cells of that suite.
pub fn find(name: &str) -> Option<Vec<Cell>> {
    match SUITES.iter().find(|suite| suite.name == name) {
        Some(suite) => Some((suite.cells)()),
        None => cells().into_iter().find(|cell| cell.name == name).map(|cell| vec![cell]),
    }
}

/// The name that a mistyped one was most likely meant to be.
pub fn nearest(name: &str) -> Option<String> {
    let names = cells()
        .into_iter()
        .map(|cell| cell.name)
        .chain(SUITES.iter().map(|suite| suite.name.into()));
    crate::cell::nearest(name, names)
}

fn parse(documents: &str) -> Vec<Cell> {
    documents
        .split("---\n")
        .map(|yaml| Cell::parse(yaml, "").expect("a test parses the catalog"))
        .collect()
}

fn quick() -> Vec<Cell> {
    let is_quick = |cell: &Cell| {
        ["abrupt-deletion", "graceful-deletion", "reset", "blackhole"].contains(&&*cell.name)
    };
    http().into_iter().filter(is_quick).map(|cell| Cell { runs: 3, ..cell }).collect()
}

fn http() -> Vec<Cell> {
    let in_each_mode = parse(EACH_MODE).into_iter().flat_map(|cell| {
        let others = [ProxyMode::Nftables, ProxyMode::Ipvs].map(|mode| {
            let mut other = Cell {
                name: format!("{}-{mode}", cell.name),
                about: format!("The same under {mode}"),
                ..cell.clone()
            };
            other.cluster.mode = mode;
            other
        });
        [cell].into_iter().chain(others)
    });
    in_each_mode.chain(parse(HTTP)).collect()
}

fn full_length() -> Vec<Cell> {
    [http(), parse(GRPC), parse(REDIS)].concat()
}

fn short() -> Vec<Cell> {
    full_length().iter().filter_map(with_short_timers).collect()
}

/// Checks ten times as often, probes each second, and a fifth of each wait.
fn with_short_timers(slow: &Cell) -> Option<Cell> {
    // With neither, its timers are the control plane's, which a cell cannot set.
    let has_timers =
        slow.server.liveness_probe.is_some() || slow.server.pre_stop > Period::default();
    if slow.run_estimate() <= SLOW || !has_timers {
        return None;
    }
    let mut cell = Cell {
        name: format!("{}-short", slow.name),
        about: format!("{}, with short timers", slow.name),
        ..slow.clone()
    };
    let fifth =
        |period: &mut Period| *period = Period::seconds(period.duration().as_secs().div_ceil(5));
    let tenth =
        |period: &mut Period| *period = Period::millis(period.duration().as_millis() as u64 / 10);
    let server = &mut cell.server;
    cell.trigger.hold.iter_mut().for_each(fifth);
    if server.pre_stop > Period::default() {
        [&mut server.pre_stop, &mut server.grace].into_iter().for_each(fifth);
    }
    for probe in server.liveness_probe.iter_mut().chain([&mut server.readiness_probe]) {
        probe.period = Period::seconds(1);
    }
    if server.stack == lab_model::Stack::Http {
        let declaration = &mut server.declaration;
        [&mut declaration.poll.interval, &mut declaration.poll.timeout].into_iter().for_each(tenth);
        for redis in declaration.redis.iter_mut() {
            [&mut redis.connect_timeout, &mut redis.request_timeout].into_iter().for_each(tenth);
        }
        if let Latch::Window { fail_after, .. } = &mut declaration.liveness {
            tenth(fail_after);
        }
    }
    Some(cell)
}
