//! From a line of a proxy's log to an event.

use std::{
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use lab_model::{
    Instant, MeshMode, Source, Span, Stamp,
    event::{ProxiedConnection, ProxiedRequest, ProxyEvent, Route},
    fault::Direction,
    protocol::Proxy,
};
use serde::Deserialize;

const LONGEST_LINE: usize = 500;

/// The driver gives Envoy the format that has these keys.
#[derive(Deserialize)]
struct EnvoyLine {
    start: String,
    millis: u32,
    cluster: Option<String>,
    local: SocketAddr,
    caller: SocketAddr,
    backend: Option<SocketAddr>,
    attempts: Option<u32>,
    status: u16,
    flags: String,
    details: Option<String>,
}

#[derive(Deserialize)]
struct ZtunnelLine {
    time: String,
    message: String,
    direction: Direction,
    #[serde(rename = "src.addr")]
    caller: SocketAddr,
    #[serde(rename = "dst.addr")]
    next_hop: SocketAddr,
    #[serde(rename = "dst.hbone_addr")]
    tunnelled_to: Option<SocketAddr>,
    #[serde(rename = "dst.service")]
    service: Option<String>,
    error: Option<String>,
}

/// `None` for traffic that is not the Service's. What is not understood is kept as text.
pub(super) fn read(line: &str, proxy: &Proxy) -> Option<(Stamp, ProxyEvent)> {
    let understood = match proxy.mode {
        MeshMode::Sidecar => serde_json::from_str(line).map(|it| request(it, proxy)),
        MeshMode::Ambient => serde_json::from_str(line).map(|it| connection(it, proxy)),
    };
    understood.unwrap_or_else(|_| {
        let text = &line[..line.floor_char_boundary(LONGEST_LINE)];
        Some((Stamp::now(Source::List), ProxyEvent::Said(text.into())))
    })
}

fn request(line: EnvoyLine, proxy: &Proxy) -> Option<(Stamp, ProxyEvent)> {
    let direction = match line.cluster {
        _ if line.local == proxy.service => Direction::Outbound,
        Some(cluster) if cluster.starts_with("inbound|") => Direction::Inbound,
        _ => return None,
    };
    let began = on_kernel_clock(&line.start)?;
    // Envoy rounds a duration down.
    let ended = began + Span::millis(i64::from(line.millis) + 1);
    let request = ProxiedRequest {
        direction,
        caller: line.caller,
        backend: line.backend,
        attempts: line.attempts.unwrap_or(0),
        status: line.status,
        flags: line.flags.trim_matches('-').into(),
        details: line.details.unwrap_or_default(),
    };
    Some((Stamp::between(began, ended, Source::Proxy), ProxyEvent::Request(Box::new(request))))
}

fn connection(line: ZtunnelLine, proxy: &Proxy) -> Option<(Stamp, ProxyEvent)> {
    let ZtunnelLine { direction, caller, error, .. } = line;
    let backend = line.tunnelled_to.unwrap_or(line.next_hop);
    let is_routed = direction == Direction::Outbound && line.service.as_ref() == Some(&proxy.host);
    let event = match &*line.message {
        "connection opened" if is_routed => {
            ProxyEvent::Routed(Route { client: caller, service: proxy.service, backend })
        }
        "connection opened" => return None,
        _ => {
            let connection = ProxiedConnection { direction, caller, backend, error };
            ProxyEvent::ConnectionEnded(Box::new(connection))
        }
    };
    Some((Stamp::at(on_kernel_clock(&line.time)?, Source::Proxy), event))
}

/// Both clocks run at one rate, so they differ by a constant until someone sets the time.
fn on_kernel_clock(time: &str) -> Option<Instant> {
    let then = humantime::parse_rfc3339(time).ok()?;
    // The thread may be preempted between two readings, so the closest of a few is taken.
    let readings = (0..3).map(|_| (Instant::now(), SystemTime::now(), Instant::now()));
    let (_, now, after) = readings.min_by_key(|&(before, _, after)| after - before)?;
    let ago = now.duration_since(then).unwrap_or(Duration::ZERO);
    Some(after - Span(ago.as_nanos().try_into().ok()?))
}
