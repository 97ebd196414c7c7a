//! Cells that run the user's own manifests.

use std::{path::Path, sync::Arc};

use lab_model::{Period, ServerSettings};
use serde_json::Value;

use super::{App, Object, services::parse_flags};
use crate::{
    Aim, Cell, CellError, Expect, Trigger, TriggerKind,
    cell::{file_name, require},
};

/// What every deployed service goes through.
const ROUTINE: [(&str, &str, TriggerKind); 3] = [
    ("deletion", "Delete a pod of", TriggerKind::PodDeletion),
    ("rolling-update", "Replace all pods of", TriggerKind::RollingUpdate),
    ("drain", "Drain a node of", TriggerKind::NodeDrain),
];

/// A deletion, a rolling update and a drain of `base`'s manifests, in which no request may fail.
/// One that the workload cannot go through is an error that says why.
pub fn gate(base: &Cell) -> [Result<Cell, CellError>; 3] {
    let service = &base.name;
    ROUTINE.map(|(name, about, kind)| {
        let cell = Cell {
            name: format!("{service}-{name}"),
            about: format!("{about} {service}; no request may fail"),
            trigger: Trigger { kind, ..base.trigger.clone() },
            expect: Expect::None { outcomes: Vec::new() },
            ..base.clone()
        };
        cell.validate().map(|()| cell)
    })
}

impl Cell {
    /// A cell that was put together from flags, and is named after its manifests' Service.
    pub fn from_flags(given: &Value) -> Result<Self, CellError> {
        let cell = parse_flags(given.clone())?.with_manifests(Path::new(""))?;
        Ok(Self {
            name: file_name(cell.app.as_ref().map_or(&cell.name, |app| app.service.name())),
            ..cell
        })
    }

    /// Reads the manifests that it names, if any, from `folder`.
    pub(crate) fn with_manifests(mut self, folder: &Path) -> Result<Self, CellError> {
        if self.server.manifests.is_empty() {
            return Ok(self);
        }
        let ServerSettings { manifests, load, .. } = &mut self.server;
        for path in manifests.iter_mut().chain(load).filter(|it| *it != "-") {
            *path = folder.join(&path);
        }
        let app = App::read(&self)?;
        self.with_app(app)
    }

    /// The manifests set each key of `server` and `clients` that the user has not given.
    pub(super) fn with_app(mut self, app: App) -> Result<Self, CellError> {
        let lacks = |section: &str, key: &str| self.given[section][key].is_null();
        let (server, stated) = (&mut self.server, &app.settings);
        macro_rules! take {
            ($($field:ident: $key:literal),*) => {
                $(if lacks("server", $key) { server.$field = stated.$field.clone() })*
            };
        }
        take!(replicas: "replicas", pre_stop: "preStop", grace: "grace", start_timeout: "startTimeout");
        take!(readiness_probe: "readinessProbe", liveness_probe: "livenessProbe", startup_probe: "startupProbe");
        if app.server.kind() == "DaemonSet" && lacks("server", "replicas") {
            server.replicas = app.server.replicas(self.cluster.workers);
        }

        let clients = &mut self.clients;
        if lacks("clients", "protocol") {
            clients.protocol = app.protocol;
        }
        if app.client.is_some() && lacks("clients", "every") {
            clients.every = Period::seconds(1);
        }
        clients.path.get_or_insert_with(|| "/".into());

        if self.aimed_workload().is_some() && app.dependency.is_none() {
            self.trigger.target = self.trigger.aim_at_the_servers();
        }
        self.app = Some(Arc::new(app));
        self.apply_default_traffic();
        self.validate().map(|()| self)
    }

    /// The workload of the manifests that the trigger aims at.
    pub(crate) fn aimed_workload(&self) -> Option<&str> {
        match &self.trigger.target {
            Some(Aim::Workload(name)) => Some(name),
            Some(Aim::Redis) if !self.server.manifests.is_empty() => Some("redis"),
            _ => None,
        }
    }

    /// A key that would be without effect is refused.
    pub(crate) fn validate_manifests(&self) -> Result<(), CellError> {
        let (server, default) = (&self.server, ServerSettings::default());
        macro_rules! equal {
            ($other:expr, $problem:literal, $($field:ident: $key:literal),*) => {
                $(require(concat!("server.", $key), server.$field == $other.$field, || $problem.into())?;)*
            };
        }
        if server.manifests.is_empty() {
            equal!(default, "needs `server.manifests`", service: "service", port: "port", env: "env",
                images: "images", load: "load", start_timeout: "startTimeout");
            require("clients.workload", self.clients.workload.is_none(), || {
                "needs `server.manifests`".into()
            })?;
            return require("trigger.target", self.aimed_workload().is_none(), || {
                "must be `servers`, `server`, `redis` or `kube-proxy`, or a workload of `server.manifests`".into()
            });
        }
        equal!(default, "is only for the built-in server", stack: "stack", shutdown_hold: "shutdownHold",
            lame_duck: "lameDuck", work_time: "workTime", idle_timeout: "idleTimeout", declaration: "declaration");
        require("mesh", self.mesh.is_none(), || "cannot go with `server.manifests`".into())?;
        let Some(app) = &self.app else { return Ok(()) };
        equal!(app.settings, "is for the manifests to say", readiness_probe: "readinessProbe",
            liveness_probe: "livenessProbe", startup_probe: "startupProbe");
        equal!(app.settings, "cannot be changed by `--set`; it has a flag or a key in the cell's file",
            manifests: "manifests", service: "service", port: "port", env: "env", images: "images");
        require(
            "server.preStop",
            app.can_sleep() || server.pre_stop == app.settings.pre_stop,
            || "cannot be set, since the container's hook is no command or sleep".into(),
        )?;
        let on_each_node = app.server.replicas(self.cluster.workers) == server.replicas;
        require("server.replicas", app.server.kind() != "DaemonSet" || on_each_node, || {
            "of a DaemonSet must be the number of workers".into()
        })?;
        let is_as_read = |found: &Option<Object>, name: Option<&str>| match (found, name) {
            (Some(found), Some(name)) => found.answers_to(name),
            (found, name) => found.is_none() && name.is_none(),
        };
        require("trigger.target", is_as_read(&app.dependency, self.aimed_workload()), || {
            "can name a workload only in the cell's file".into()
        })?;
        require(
            "clients.workload",
            is_as_read(&app.client, self.clients.workload.as_deref()),
            || "comes from `--client` or the cell's file".into(),
        )
    }
}
