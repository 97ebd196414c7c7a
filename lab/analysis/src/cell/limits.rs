//! The limits of a cell's values, and which go together.

use std::{fmt::Display, ops::RangeInclusive};

use http::{
    HeaderName, HeaderValue, Method,
    header::HOST,
    uri::{Authority, PathAndQuery},
};
use lab_model::{
    ClientSettings, ClusterSettings, Declaration, Latch, MeshSettings, Period, Placement, Protocol,
    ServerSettings, Stack, Via,
};

use super::{Cell, CellError};

const MAX_NAME_LENGTH: usize = 100;
/// A client needs a socket for each open request.
const MAX_OPEN_REQUESTS: i64 = 10_000;
const SECOND: Period = Period::seconds(1);
const HOUR: Period = Period::seconds(3600);

type Checked = Result<(), CellError>;

impl Cell {
    /// Checks the limits, and that the values go together.
    pub fn validate(&self) -> Checked {
        self.validate_name()?;
        within("runs", self.runs, 1..=1000)?;
        within("warmUps", self.warm_ups, 0..=10)?;
        within("environments", self.environments, 1..=self.runs)?;
        cluster(&self.cluster.with_proxy_defaults())?;
        self.mesh.iter().try_for_each(mesh)?;
        server(&self.server)?;
        declaration(&self.server.declaration)?;
        clients(&self.clients, self.server.stack)?;
        self.validate_manifests()?;
        self.validate_trigger()?;
        self.validate_expect()
    }

    /// Checks only what reading a record relies on. A recorded cell has the values that the runner
    /// found or derived, and the limits on what a user may request do not apply to those.
    pub(crate) fn validate_recorded(&self) -> Checked {
        self.validate_name()?;
        within("runs", self.runs, 1..=u32::MAX)?;
        self.validate_expect()
    }

    fn validate_name(&self) -> Checked {
        let name = &self.name;
        let is_file_name = name.starts_with(char::is_alphanumeric) && *name == file_name(name);
        require("name", is_file_name && name.len() <= MAX_NAME_LENGTH, || {
            format!(
                "must be at most {MAX_NAME_LENGTH} letters, digits, `-`, `_` and `.`, with a letter or digit first"
            )
        })
    }
}

fn cluster(cluster: &ClusterSettings) -> Checked {
    within("cluster.workers", cluster.workers, 0..=8)?;
    let is_version = |text: &String| {
        text.split('.')
            .map(|it| it.bytes().all(|it| it.is_ascii_digit()) && !it.is_empty())
            .eq([true; 3])
    };
    require("cluster.kubernetes", cluster.kubernetes.as_ref().is_none_or(is_version), || {
        "must be a whole version, such as 1.34.3".into()
    })?;
    within(
        "cluster.minSyncPeriod",
        cluster.min_sync_period,
        Period::default()..=Period::seconds(60),
    )?;
    within("cluster.syncPeriod", cluster.sync_period, SECOND..=HOUR)?;
    require(
        "cluster.syncPeriod",
        cluster.sync_period.span() >= cluster.min_sync_period.span() + SECOND.span(),
        || "must be a second more than `minSyncPeriod`, or kube-proxy is never at rest".into(),
    )?;
    within("cluster.proxyMillicores", cluster.proxy_millicores, 0..=8000)?;
    for (key, timer) in [
        ("cluster.nodeGrace", cluster.node_grace),
        ("cluster.synSentTimeout", cluster.syn_sent_timeout),
    ] {
        timer.into_iter().try_for_each(|it| whole_seconds(key, it, Period::seconds(4)))?;
    }
    within("cluster.services", cluster.services, 0..=10_000)?;
    within("cluster.churn", cluster.churn, 0.0..=100.0)?;
    require(
        "cluster.churn",
        cluster.churn == 0.0 || (cluster.services > 0 && cluster.churn >= 0.01),
        || "must be 0, or at least 0.01 with `cluster.services` to change".into(),
    )
}

fn mesh(mesh: &MeshSettings) -> Checked {
    let is_istios = |manifest: &serde_json::Value| {
        let text = |path| manifest.pointer(path).and_then(|it| it.as_str());
        text("/apiVersion").is_some_and(|it| it.contains(".istio.io/"))
            && text("/kind").and(text("/metadata/name")).is_some()
    };
    require("mesh.manifests", mesh.manifests.iter().all(is_istios), || {
        "takes objects with an `apiVersion` under istio.io, a `kind` and a `metadata.name`".into()
    })
}

fn server(server: &ServerSettings) -> Checked {
    within("server.replicas", server.replicas, 1..=50)?;
    whole_seconds("server.grace", server.grace, SECOND)?;
    whole_seconds("server.preStop", server.pre_stop, Period::default())?;
    for (key, probe) in [
        ("server.readinessProbe", Some(&server.readiness_probe)),
        ("server.livenessProbe", server.liveness_probe.as_ref()),
        ("server.startupProbe", server.startup_probe.as_ref()),
    ] {
        let Some(probe) = probe else { continue };
        whole_seconds(key, probe.period, SECOND)?;
        whole_seconds(key, probe.timeout, SECOND)?;
        require(key, (1..=1000).contains(&probe.threshold), || {
            "needs a threshold from 1 to 1000".into()
        })?;
    }
    let idle = Period::millis(10)..=HOUR;
    server
        .idle_timeout
        .iter()
        .try_for_each(|&it| within("server.idleTimeout", it, idle.clone()))?;
    let default = ServerSettings::default();
    for (key, is_given) in [
        ("server.declaration", server.declaration != default.declaration),
        ("server.workTime", server.work_time != default.work_time),
        ("server.idleTimeout", server.idle_timeout != default.idle_timeout),
        ("server.lameDuck", server.lame_duck != default.lame_duck),
    ] {
        require(key, !is_given || server.stack == Stack::Http, || {
            "is only for the `http` stack".into()
        })?;
    }
    Ok(())
}

fn declaration(declaration: &Declaration) -> Checked {
    let tick = Period::millis(10)..=HOUR;
    within("server.declaration.poll.interval", declaration.poll.interval, tick.clone())?;
    within("server.declaration.poll.timeout", declaration.poll.timeout, tick.clone())?;
    within("server.declaration.poll.jitter", declaration.poll.jitter, 0.0..=0.99)?;
    for (key, latch) in [
        ("server.declaration.readiness", declaration.readiness),
        ("server.declaration.liveness", declaration.liveness),
    ] {
        if let Latch::Debounce { fail_after, recover_after } = latch {
            within(key, fail_after, 1..=1000)?;
            within(key, recover_after, 1..=1000)?;
        }
    }
    declaration
        .watchdog
        .iter()
        .try_for_each(|it| within("server.declaration.watchdog.tick", it.tick, tick.clone()))
}

fn clients(clients: &ClientSettings, stack: Stack) -> Checked {
    within("clients.every", clients.every, Period::millis(1)..=SECOND)?;
    within("clients.timeout", clients.timeout, Period::millis(10)..=Period::seconds(120))?;
    require(
        "clients.timeout",
        clients.timeout.span().0 / clients.every.span().0 <= MAX_OPEN_REQUESTS,
        || format!("must be at most {MAX_OPEN_REQUESTS} times `clients.every`"),
    )?;
    within("clients.connections", clients.connections, 0..=1000)?;
    within("clients.newConnectionShare", clients.new_connection_share, 0.0..=1.0)?;
    let is_plain = clients.protocol == Protocol::Http1 && clients.connections == 0;
    require("clients", stack == Stack::Http || is_plain, || {
        "has no `protocol` or `connections` for gRPC, which keeps one channel".into()
    })?;
    request(clients)?;
    connections(clients, stack)
}

fn request(clients: &ClientSettings) -> Checked {
    let is_method = |it: &String| *it == it.to_uppercase() && it.parse::<Method>().is_ok();
    require("clients.method", clients.method.iter().all(is_method), || {
        "must be a method in capitals, such as POST".into()
    })?;
    let is_path = |it: &String| it.starts_with('/') && it.parse::<PathAndQuery>().is_ok();
    require("clients.path", clients.path.iter().all(is_path), || {
        "must begin with `/`, and have `%20` for a space".into()
    })?;
    for (name, value) in &clients.headers {
        let is_valid = match name.parse::<HeaderName>() {
            Ok(name) if name == HOST => value.parse::<Authority>().is_ok(),
            other => other.is_ok() && value.parse::<HeaderValue>().is_ok(),
        };
        require("clients.headers", is_valid, || {
            // A mistyped name may include the value.
            let prefix = name.split(['=', ' ']).next().unwrap_or_default();
            format!("has `{prefix}`, whose name or value is not valid")
        })?;
    }
    clients.accept.iter().try_for_each(|&status| within("clients.accept", status, 100..=599))
}

fn connections(clients: &ClientSettings, stack: Stack) -> Checked {
    let protocol = if stack == Stack::Grpc { Protocol::Grpc } else { clients.protocol };
    let is_http = matches!(protocol, Protocol::Http1 | Protocol::H2c);
    let (is_direct, is_new) = (clients.via == Via::Service, clients.connections == 0);
    for (key, is_given, suits, needs) in [
        ("clients.method", clients.method.is_some(), is_http, "HTTP"),
        ("clients.accept", !clients.accept.is_empty(), is_http, "HTTP"),
        ("clients.body", !clients.body.is_empty(), protocol != Protocol::Grpc, "HTTP or TCP"),
        ("clients.headers", !clients.headers.is_empty(), protocol != Protocol::Tcp, "HTTP or gRPC"),
        (
            "clients.healthService",
            !clients.health_service.is_empty(),
            protocol == Protocol::Grpc,
            "gRPC",
        ),
        (
            "clients.idleTimeout",
            clients.idle_timeout.is_some(),
            protocol == Protocol::Http1,
            "HTTP/1.1",
        ),
        (
            "clients.keepalive",
            clients.keepalive.is_some(),
            matches!(protocol, Protocol::H2c | Protocol::Grpc)
                && clients.keepalive > Some(Period::default()),
            "h2c or gRPC, and a length",
        ),
        (
            "clients.sourcePort",
            clients.source_port.is_some(),
            is_new && stack == Stack::Http && clients.timeout < clients.every,
            "one connection at a time: `connections: 0`, and a `timeout` below `every`",
        ),
        (
            "clients.deregistrationDelay",
            clients.deregistration_delay > Period::default(),
            !is_direct,
            "`via: proxy`",
        ),
        (
            "clients.workload",
            clients.workload.is_some(),
            is_direct && is_new && clients.from == Placement::EveryNode,
            "no `via`, `from` or `connections`",
        ),
    ] {
        require(key, !is_given || suits, || format!("needs {needs}"))?;
    }
    within(
        "clients.deregistrationDelay",
        clients.deregistration_delay,
        Period::default()..=Period::seconds(600),
    )
}

fn whole_seconds(key: &'static str, period: Period, least: Period) -> Checked {
    require(key, period.duration().subsec_nanos() == 0, || {
        format!("has {period}, but Kubernetes takes whole seconds")
    })?;
    within(key, period, least..=HOUR)
}

/// The text with `-` for each character that a cell's name cannot have.
pub(crate) fn file_name(text: &str) -> String {
    text.replace(|it: char| !it.is_alphanumeric() && !"-_.".contains(it), "-")
}

pub(crate) fn require(key: &'static str, holds: bool, problem: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(CellError::Invalid { key, problem: problem() }) }
}

pub(crate) fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Checked {
    require(key, range.contains(&value), || {
        format!("is {value}, but must be from {} to {}", range.start(), range.end())
    })
}
