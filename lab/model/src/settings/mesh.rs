//! The service mesh.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The port of the tunnels between ztunnels.
pub const TUNNEL_PORT: u16 = 15008;

/// Where Istio's proxies run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MeshMode {
    /// An Envoy in each pod, which balances each request.
    Sidecar,
    /// A ztunnel on each node, which balances each connection.
    Ambient,
}

/// One of Istio's images.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum MeshImage {
    /// istiod.
    Pilot,
    /// The sidecar.
    Proxy,
    /// istio-cni.
    Cni,
    /// ztunnel.
    Ztunnel,
}

/// Istio, and the build of it to measure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MeshSettings {
    /// Where its proxies run.
    pub mode: MeshMode,
    /// In place of the official ones: an image in the engine, an archive of one, a folder with
    /// its files, or a binary.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<MeshImage, String>,
    /// The program that installs it, in place of the official one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub istioctl: Option<PathBuf>,
    /// Merged into the IstioOperator's `values`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub values: Map<String, Value>,
    /// Objects of Istio's own kinds to apply. `$(SERVICE)` stands for the Service's host name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Value>,
}

impl MeshMode {
    /// The images that it runs.
    pub fn images(self) -> &'static [MeshImage] {
        match self {
            Self::Sidecar => &[MeshImage::Pilot, MeshImage::Proxy],
            Self::Ambient => &[MeshImage::Pilot, MeshImage::Cni, MeshImage::Ztunnel],
        }
    }
}

impl MeshSettings {
    /// What is fixed when it is installed.
    pub fn installation(&self) -> Self {
        Self { manifests: Vec::new(), ..self.clone() }
    }
}

impl fmt::Display for MeshMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for MeshImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
