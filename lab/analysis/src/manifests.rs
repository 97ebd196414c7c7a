//! The user's own manifests: what is in them, which part is under test, and how they fit the lab.

mod cells;
mod choose;
mod error;
mod fit;
mod hook;
mod injection;
mod object;
mod ownership;
mod patch;
mod port;
mod protocol;
mod read;
mod references;
mod render;
mod replicas;
mod scale;
mod secrets;
mod selector;
mod services;
mod set;
mod sort;
mod spelling;
mod summary;
mod workload;

use std::{fmt, sync::Arc};

use lab_model::{Protocol, ServerSettings, event::Role};
use serde_json::Value;

use self::set::ManifestSet;
pub use self::{
    cells::gate,
    error::ManifestError,
    fit::Fitted,
    object::{Object, items, items_mut, slot},
    services::ServiceCells,
    sort::{KINDS, Kind},
};
pub(crate) use self::{
    choose::is_headless,
    hook::{is_shell, split_commands},
};
use crate::Cell;

/// Manifests, with the Service under test and the part that each workload plays.
#[derive(Clone, PartialEq)]
pub struct App {
    set: Arc<ManifestSet>,
    /// The objects that are not applied, each with the reason.
    pub skipped: Vec<String>,
    /// The objects by which traffic from outside the cluster comes in.
    pub entrances: Vec<String>,
    /// The Service that the clients call.
    pub service: Object,
    /// Its port.
    pub port: u16,
    /// Its other TCP ports, as `NUMBER (NAME)`.
    pub other_ports: Vec<String>,
    /// The port on which its pods serve.
    pub target_port: u16,
    /// The protocol that the manifests imply for the port.
    pub protocol: Protocol,
    /// The workload behind it.
    pub server: Object,
    /// The server's replica count in production: its autoscaler's minimum, or else as written.
    /// At least 1, and not capped. For a DaemonSet it is the cell's number of workers.
    pub declared_replicas: u32,
    /// The index of the container that serves, in the server's `all_containers`.
    container: usize,
    /// The workload that calls the Service, in place of the built-in clients.
    pub client: Option<Object>,
    /// The workload that the trigger aims at, unless that is the server.
    pub dependency: Option<Object>,
    /// The settings that the cell had when these were read, and those that they state.
    settings: ServerSettings,
    /// The longest first.
    secrets: Vec<String>,
}

impl App {
    /// Reads the manifests that a cell names. Fails unless a run can test the cell's Service.
    fn read(cell: &Cell) -> Result<Self, ManifestError> {
        let set = Arc::new(ManifestSet::read(&cell.server.manifests)?);
        let service = set.choose_service(cell.server.service.as_deref())?;
        Self::new(cell, &set, service, set.find_testable_backend(service)?)
    }

    fn new(
        cell: &Cell,
        set: &Arc<ManifestSet>,
        service: &Object,
        server: &Object,
    ) -> Result<Self, ManifestError> {
        let served = port::choose_port(service, server, cell.server.port.as_ref())?;
        let choose_workload =
            |key, name: Option<&str>| name.map(|name| set.choose_workload(key, name)).transpose();
        let client = choose_workload("--client", cell.clients.workload.as_deref())?;
        let dependency = choose_workload("trigger.target", cell.aimed_workload())?;
        if let Some(client) =
            client.filter(|&client| client == server || Some(client) == dependency)
        {
            return Err(
                client.fault("is the server or `trigger.target`, and so cannot be the client too")
            );
        }
        let dependency = dependency.filter(|&workload| workload != server);
        client
            .into_iter()
            .chain(dependency)
            .try_for_each(|workload| set.check_observable(workload))?;
        let declared_replicas = replicas::count_declared(server, &set.all, cell.cluster.workers);
        let container = served.container_index;
        let app = Self {
            set: Arc::clone(set),
            skipped: set.skipped.clone(),
            entrances: sort::list_entrances(&set.all, server),
            service: service.clone(),
            port: served.port,
            other_ports: served.other_ports,
            target_port: served.target_port,
            protocol: served.protocol,
            server: server.clone(),
            declared_replicas,
            container,
            client: client.cloned(),
            dependency: dependency.cloned(),
            settings: server.settings(container, declared_replicas, &set.all, &cell.server),
            secrets: secrets::of(&set.all, cell),
        };
        app.check_image_overrides()?;
        Ok(app)
    }

    fn check_image_overrides(&self) -> Result<(), ManifestError> {
        let containers = self.set.applied.iter().flat_map(Object::all_containers);
        let names: Vec<_> = containers.filter_map(|container| container["name"].as_str()).collect();
        let is_unknown = |name: &&String| !name.is_empty() && !names.contains(&name.as_str());
        self.settings.images.keys().find(is_unknown).map_or(Ok(()), |name| {
            let candidates = names.iter().map(ToString::to_string);
            Err(ManifestError::none_named("container", name, "--image", candidates))
        })
    }

    /// The container that serves. It may be a native sidecar.
    pub fn container(&self) -> &Value {
        self.server.get_container(self.container)
    }

    /// The Service's name as `--service` takes it.
    pub fn qualify_service_name(&self) -> String {
        self.set.qualify_name(&self.service)
    }

    /// Whether a sleep can be put into the preStop hook of the container that serves.
    pub fn can_sleep(&self) -> bool {
        hook::with_sleep(self.container(), 1).is_some()
    }

    /// The PodDisruptionBudgets that select the server's pods, as written.
    pub fn list_disruption_budgets(&self) -> impl Iterator<Item = &Object> {
        let budgets = self.set.list_applied("PodDisruptionBudget");
        budgets.filter(|budget| budget.selects_pods_of(&self.server))
    }

    fn role(&self, object: &Object) -> Option<Role> {
        [
            (Some(&self.server), Role::Server),
            (Some(&self.service), Role::Server),
            (self.client.as_ref(), Role::Client),
            (self.dependency.as_ref(), Role::Dependency),
        ]
        .into_iter()
        .find_map(|(it, role)| (it == Some(object)).then_some(role))
    }
}

/// Without the objects, since some are Secrets.
impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}, served by {}", self.service, self.port, self.server)
    }
}
