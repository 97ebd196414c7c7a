//! The replicas, and what Kubernetes does with them.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Declaration, Period};

/// A built-in server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stack {
    /// HTTP/1.1 and h2c, with a declaration.
    #[default]
    Http,
    /// gRPC's health service.
    Grpc,
}

/// One of kubelet's probes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KubeletProbe {
    /// The time between two, in whole seconds.
    pub period: Period,
    /// How many must fail in a row.
    pub threshold: u32,
    /// When one is given up, in whole seconds.
    pub timeout: Period,
}

/// Kubernetes's own defaults.
impl Default for KubeletProbe {
    fn default() -> Self {
        Self { period: Period::seconds(10), threshold: 3, timeout: Period::seconds(1) }
    }
}

/// A port, as Kubernetes refers to one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a port's number or name")]
pub enum Port {
    /// By its number.
    Number(u16),
    /// By its name.
    Name(String),
}

/// One path, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a path, or a list of paths")]
enum Paths {
    One(PathBuf),
    Several(Vec<PathBuf>),
}

fn paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::Several(paths) => paths,
    })
}

/// The replicas behind the Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerSettings {
    /// Files or folders with the user's own manifests, which take the built-in server's place.
    #[serde(deserialize_with = "paths", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Paths")]
    pub manifests: Vec<PathBuf>,
    /// The Service in those, if they have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// Its port, if it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,
    /// Variables to set in the container that serves. Their values are not recorded.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Other images for the containers of these names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
    /// Archives from `docker save`, whose images come before the engine's.
    #[serde(deserialize_with = "paths", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Paths")]
    pub load: Vec<PathBuf>,
    /// How long the manifests' pods may take to get ready. The default follows from their probes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_timeout: Option<Period>,
    /// The built-in server that they run.
    pub stack: Stack,
    /// How many there are.
    pub replicas: u16,
    /// The preStop sleep, in whole seconds. Zero means no hook.
    pub pre_stop: Period,
    /// How long a replica goes on serving after SIGTERM.
    pub shutdown_hold: Period,
    /// The termination grace period, in whole seconds.
    pub grace: Period,
    /// Whether a replica that is not ready asks its clients to reconnect.
    pub lame_duck: bool,
    /// How long the HTTP stack works on each request.
    #[serde(skip_serializing_if = "super::is_default")]
    pub work_time: Period,
    /// How long it keeps a connection that has no request. The default is 6 s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<Period>,
    /// The readiness probe. If it is left out, its period is 1 s.
    pub readiness_probe: KubeletProbe,
    /// The liveness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<KubeletProbe>,
    /// The startup probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_probe: Option<KubeletProbe>,
    /// How the HTTP stack checks its health and shuts down.
    pub declaration: Declaration,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            manifests: Vec::new(),
            service: None,
            port: None,
            env: BTreeMap::new(),
            images: BTreeMap::new(),
            load: Vec::new(),
            start_timeout: None,
            stack: Stack::default(),
            replicas: 2,
            pre_stop: Period::default(),
            shutdown_hold: Period::default(),
            grace: Period::seconds(30),
            lame_duck: true,
            work_time: Period::default(),
            idle_timeout: None,
            readiness_probe: KubeletProbe { period: Period::seconds(1), ..KubeletProbe::default() },
            liveness_probe: None,
            startup_probe: None,
            declaration: Declaration::default(),
        }
    }
}
