//! The flags that describe the user's own service, and the cells that they make.

use std::{collections::BTreeMap, path::PathBuf};

use clap::builder::PossibleValuesParser;
use lab_analysis::{
    Cell,
    lint::{self, Verdict},
    manifests::{App, ServiceCells},
};
use lab_model::Period;
use serde_json::{Value, json};

use crate::exit::Failure;

const RUNS: u32 = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Your own service")]
#[group(requires = "manifests")]
pub(crate) struct Own {
    /// A file, a directory, a Helm chart, a kustomization, or `-` for standard input
    #[arg(long, value_name = "PATH")]
    pub(crate) manifests: Vec<PathBuf>,
    /// Take only this Service [default: each in turn]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    service: Option<String>,
    /// Its port [default: the first that is not for metrics or administration]
    #[arg(long, value_name = "NUMBER|NAME")]
    port: Option<String>,
    /// Set a variable in the container that serves
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Run another image in that container, or in the one named
    #[arg(long, value_name = "[CONTAINER=]IMAGE")]
    image: Vec<String>,
    /// Take images from an archive that `docker save` wrote
    #[arg(long, value_name = "FILE")]
    load: Vec<PathBuf>,
    /// What the clients speak [default: by the port's appProtocol, name, probe or number, else http1]
    #[arg(long, value_parser = PossibleValuesParser::new(["http1", "h2c", "grpc", "tcp"]))]
    protocol: Option<String>,
    /// Send every request on one of N keep-alive connections for each client, or with 0 on a new one [default: half on new connections, half on keep-alive; for tcp, 0]
    #[arg(long, value_name = "N")]
    connections: Option<u16>,
    /// The HTTP method [default: GET]
    #[arg(long)]
    method: Option<String>,
    /// The path and query [default: /]
    #[arg(long)]
    path: Option<String>,
    /// Add a header
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// What each request carries
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
    /// The statuses that count as served [default: 200 to 399]
    #[arg(long, value_name = "STATUS,…", value_delimiter = ',')]
    accept: Vec<u16>,
    /// A workload in the manifests that calls the Service, in place of the built-in clients
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// How requests find a pod: by kube-proxy, or by a pooling proxy that follows the endpoints
    #[arg(long, value_parser = PossibleValuesParser::new(["service", "proxy"]))]
    via: Option<String>,
    /// How late that proxy learns of a change
    #[arg(long, value_name = "TIME", required_if_eq("via", "proxy"))]
    deregistration_delay: Option<Period>,
    /// Load kube-proxy with this many other Services
    #[arg(long, value_name = "N")]
    services: Option<u16>,
    /// Change their endpoints this many times a second
    #[arg(long, value_name = "RATE")]
    churn: Option<f64>,
}

impl Own {
    /// Each Service of the manifests, with a pod deletion for each of its workloads.
    pub(crate) fn list_services(&self) -> Result<Vec<ServiceCells>, Failure> {
        let images = self.image.iter().map(|it| it.split_once('=').unwrap_or(("", it)));
        let port = self.port.as_ref().map(|it| it.parse::<u16>().map_or(json!(it), Value::from));
        let mut given = json!({
            "runs": RUNS,
            "trigger": { "kind": "pod-deletion" },
            "cluster": { "services": self.services.or(self.churn.map(|_| 1)), "churn": self.churn },
            "server": {
                "manifests": Vec::from_iter(self.manifests.iter().map(|it| it.to_string_lossy())),
                "service": self.service,
                "port": port,
                "env": pairs(&self.env, '=', "--env takes NAME=VALUE")?,
                "images": BTreeMap::from_iter(images),
                "load": Vec::from_iter(self.load.iter().map(|it| it.to_string_lossy())),
            },
            "clients": {
                "protocol": self.protocol,
                "connections": self.connections,
                "method": self.method.as_ref().map(|it| it.to_uppercase()),
                "path": self.path,
                "headers": pairs(&self.header, ':', "--header takes 'NAME: VALUE'")?,
                "body": self.body,
                "accept": self.accept,
                "workload": self.client,
                "via": self.via,
                "deregistrationDelay": self.deregistration_delay,
            },
        });
        let sections = given.as_object_mut().into_iter().flatten();
        for section in sections.filter_map(|(_, it)| it.as_object_mut()) {
            section.retain(|_, value| !value.is_null());
        }
        ServiceCells::from_flags(&given).map_err(Failure::bad_input)
    }

    /// The cell of each Service that a run can test, and the other Services. Fails if there is no cell.
    pub(crate) fn partition_services(&self) -> Result<(Vec<Cell>, Vec<ServiceCells>), Failure> {
        let (testable, mut untestable): (Vec<_>, Vec<_>) =
            self.list_services()?.into_iter().partition(|service| service.untestable.is_none());
        if testable.is_empty() {
            return Err(explain_untestable(&untestable));
        }
        for service in untestable.extract_if(.., |service| service.is_redundant) {
            tracing::info!(
                "skipping the headless Service {}: another Service has its pods",
                service.name
            );
        }
        Ok((testable.into_iter().flat_map(|service| service.cells).collect(), untestable))
    }
}

/// The complaint does not repeat the argument, which may be a secret.
fn pairs<'a>(
    arguments: &'a [String],
    between: char,
    form: &str,
) -> Result<BTreeMap<&'a str, &'a str>, Failure> {
    let split = |argument: &'a String| {
        let (name, value) = argument.split_once(between).filter(|it| !it.0.is_empty())?;
        Some((name, if between == ':' { value.trim() } else { value }))
    };
    arguments.iter().map(|it| split(it).ok_or_else(|| Failure::bad_input(form))).collect()
}

pub(crate) fn explain_untestable(services: &[ServiceCells]) -> Failure {
    let reasons = services.iter().filter_map(|service| service.untestable.as_deref());
    Failure::bad_input(format!("no Service can be tested:\n{}", Vec::from_iter(reasons).join("\n")))
}

/// Fails if a pod of the cell's manifests needs an object that they lack.
pub(crate) fn require_references(cell: &Cell) -> Result<(), Failure> {
    let missing = Vec::from_iter(cell.app.iter().flat_map(|app| app.list_missing_references(cell)));
    if missing.is_empty() {
        return Ok(());
    }
    Err(Failure::bad_input(format!(
        "the manifests lack objects that their pods need; add them with another `--manifests`:\n  {}",
        missing.join("\n  ")
    )))
}

pub(crate) fn describe_target(cell: &Cell, app: &App) -> String {
    let protocol = json!(cell.clients.protocol);
    let protocol = protocol.as_str().unwrap_or_default();
    let mut text =
        format!("{} port {} ({protocol}), served by {}", app.service, app.port, app.server);
    if cell.server.port.is_none() && !app.other_ports.is_empty() {
        text += &format!("; `--port` chooses another: {}", app.other_ports.join(", "));
    }
    text
}

pub(crate) fn log_skipped_objects(cell: &Cell) {
    let skipped = cell.app.iter().flat_map(|app| &app.skipped);
    skipped.for_each(|object| tracing::info!("skipping {object}"));
}

/// Logs what was made of each cell's manifests, without repeating that for adjacent cells.
pub(crate) fn log_manifests(cells: &[Cell]) {
    for same_manifests in cells.chunk_by(|a, b| a.server.manifests == b.server.manifests) {
        log_skipped_objects(&same_manifests[0]);
        for cell in same_manifests.chunk_by(|a, b| a.app == b.app).map(|same_app| &same_app[0]) {
            let Some(app) = &cell.app else { continue };
            tracing::info!("calling {}", describe_target(cell, app));
            tracing::info!(
                "replicas: {} of {} declared",
                cell.server.replicas,
                app.declared_replicas
            );
            for finding in
                lint::check(cell).iter().filter(|finding| finding.verdict == Verdict::Fails)
            {
                tracing::warn!("lint {}: {}", finding.rule, finding.why);
            }
        }
    }
}
