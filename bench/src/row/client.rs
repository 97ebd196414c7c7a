//! What the built-in client spends on a request, and how well it keeps its schedule.

use std::{
    io::{ErrorKind, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use lab_model::{
    ServerSettings,
    event::{Body, Event, Outcome},
    protocol::CLIENT_SOCKET,
};
use serde_json::{Value, json};

use super::Row;
use crate::{
    Bench,
    figure::{Figure, Samples, Target},
    network::{Host, Network, SERVER, at},
    process::{Running, cpu_so_far, program},
};

pub(super) const ROW: Row = Row {
    name: "client",
    about: "the client at 1,000 requests a second",
    needs: &["fortio", "ip"],
    measure,
};

const RATE: u32 = 1000;
const START_UP: Duration = Duration::from_millis(500);
/// An agent reads its clients this often.
const TICK: Duration = Duration::from_millis(40);
const TICKS: u32 = 75;

fn measure(bench: &mut Bench) -> Result<()> {
    let network = Network::new();
    let mut server = bench.lab("server replica");
    server.arg(json!([ServerSettings::default(), null]).to_string());
    let _server = network.server.enter(|| Running::start(&mut server))?;
    for (name, kept) in [("4 kept connections", 4), ("a new connection each", 0)] {
        let client = &network.client;
        let rounds = bench.rounds(3, || Ok((own(bench, client, kept)?, fortio(client, kept)?)))?;
        let costs = rounds.iter().map(|((cpu, _), _)| *cpu);
        let figure = Figure::new(format!("{name}: CPU for a request, µs"), costs);
        let figure = figure.beside("fortio", rounds.iter().map(|it| it.1));
        bench.report(figure.target(Target::TimesLess(2.0)));
        let late = rounds.iter().map(|((_, lateness), _)| lateness.quantile(0.99));
        bench.report(Figure::new("p99 of lateness, ms", late).target(Target::AtMost(1.0)));
    }
    Ok(())
}

/// The CPU for a request in µs, while `tick` passes the time.
fn steady_cost(client: &Running, mut tick: impl FnMut() -> Result<()>) -> Result<f64> {
    let (began, before) = (std::time::Instant::now(), cpu_so_far(client.pid)?);
    (0..TICKS).try_for_each(|_| tick().map(|()| thread::sleep(TICK)))?;
    let share = (cpu_so_far(client.pid)? - before).div_duration_f64(began.elapsed());
    Ok(share * 1e6 / f64::from(RATE))
}

/// The cost, and each request's lateness in ms.
fn own(bench: &Bench, host: &Host, kept: u16) -> Result<(f64, Samples)> {
    let settings = json!({ "every": "1ms", "connections": kept });
    let mut command = bench.lab("client client");
    command.arg(json!([at(SERVER), "http", settings]).to_string());
    let client = host.enter(|| Running::start(&mut command))?;
    thread::sleep(START_UP);
    let address = SocketAddr::from_abstract_name(CLIENT_SOCKET)?;
    let (mut line, mut text) = (host.enter(|| UnixStream::connect_addr(&address))?, Vec::new());
    line.write_all(b"{}\n")?;
    line.set_nonblocking(true)?;
    let cost = steady_cost(&client, || match line.read_to_end(&mut text) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
        other => bail!("the client has hung up: {other:?}"),
    })?;
    let mut lateness = Vec::new();
    for event in serde_json::Deserializer::from_slice(&text).into_iter().map_while(Result::ok) {
        let Event { stamp, body: Body::Request(request) } = event else { continue };
        ensure!(request.outcome == Outcome::Ok, "a request ended with {}", request.outcome);
        lateness.push((stamp.earliest - request.due).as_millis());
    }
    require_rate(lateness.len() as f64 / (TICK * TICKS).as_secs_f64())?;
    Ok((cost, Samples::of(lateness)))
}

/// Its fast client, which keeps only a histogram. One thread of Go's costs it least.
fn fortio(host: &Host, kept: u16) -> Result<f64> {
    let (keep, url) = (kept > 0, format!("http://{}/work", at(SERVER)));
    let flags = format!("-quiet -json - -uniform -c 4 -qps {RATE} -t 4s -keepalive={keep}");
    let mut command = program(&format!("fortio load {flags} {url}"));
    let fortio = host.enter(|| Running::start(command.env("GOMAXPROCS", "1")))?;
    thread::sleep(START_UP);
    let cost = steady_cost(&fortio, || Ok(()))?;
    let result: Value = serde_json::from_str(&fortio.end(&[0])?.stdout)?;
    require_rate(result["RetCodes"]["200"].as_f64().context("fortio was never served")? / 4.0)?;
    Ok(cost)
}

fn require_rate(served: f64) -> Result<()> {
    ensure!(served > 0.95 * f64::from(RATE), "only {served:.0} requests a second were served");
    Ok(())
}
