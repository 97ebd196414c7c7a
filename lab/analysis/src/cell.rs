//! A cell: one experiment, as its user writes it.

mod limits;
mod parse;
mod settings;
mod traffic;

use std::{io, sync::Arc};

use lab_model::{ClientSettings, ClusterSettings, MeshSettings, ServerSettings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::{
    limits::{file_name, require, within},
    parse::{LIMITS, nearest},
};
use crate::{
    Expect, Trigger,
    manifests::{App, ManifestError},
    yaml::Mistake,
};

/// One experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Cell {
    /// Its name, and that of its record. The default is the file's.
    #[serde(default)]
    pub name: String,
    /// What it shows, in a line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
    /// The cluster.
    #[serde(default)]
    pub cluster: ClusterSettings,
    /// The service mesh, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh: Option<MeshSettings>,
    /// The replicas.
    #[serde(default)]
    pub server: ServerSettings,
    /// The client on each node.
    #[serde(default)]
    pub clients: ClientSettings,
    /// What is done to them.
    pub trigger: Trigger,
    /// The prediction.
    #[serde(default)]
    pub expect: Expect,
    /// How many runs must count.
    #[serde(default = "default_runs")]
    pub runs: u32,
    /// How many runs that do not count come first on each cluster.
    #[serde(default)]
    pub warm_ups: u32,
    /// Over how many fresh clusters the runs are spread.
    #[serde(default = "one")]
    pub environments: u32,
    /// Whether it measures propagation for other cells' bands, and so never fails.
    #[serde(default)]
    pub calibrates: bool,
    /// What `server.manifests` hold, once they have been read. It is never recorded.
    #[serde(skip)]
    pub app: Option<Arc<App>>,
    /// What its user wrote, in a file, as flags or with `--set`. It is never recorded.
    #[serde(skip)]
    pub given: Value,
}

/// What is fixed when a cluster is made. Cells for which this is equal share one.
#[derive(Clone, Debug, PartialEq)]
pub struct Ground {
    /// The cluster, with no load.
    pub cluster: ClusterSettings,
    /// The mesh, with no manifests.
    pub mesh: Option<MeshSettings>,
}

fn one() -> u32 {
    1
}

fn default_runs() -> u32 {
    11
}

/// Why a cell cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum CellError {
    /// Its file cannot be read.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// Its text is not a cell's YAML, or has an invalid value on a known line.
    #[error(transparent)]
    Mistake(#[from] Mistake),
    /// Its manifests cannot be used.
    #[error(transparent)]
    Manifests(#[from] ManifestError),
    /// A value is out of range, or does not go with another.
    #[error("`{key}` {problem}")]
    Invalid {
        /// The value's path.
        key: &'static str,
        /// What is wrong with it.
        problem: String,
    },
}

impl Cell {
    /// The cluster that it needs.
    pub fn ground(&self) -> Ground {
        let mesh = self.mesh.as_ref().map(MeshSettings::installation);
        Ground { cluster: self.cluster.without_load(), mesh }
    }

    /// Whether its user gave a key, be it with the default's value.
    pub fn is_given(&self, section: &str, key: &str) -> bool {
        !self.given[section][key].is_null()
    }

    /// As YAML, with every default spelled out.
    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("a cell is plain data")
    }

    /// The JSON Schema of a cell's file.
    pub fn schema() -> String {
        serde_json::to_string_pretty(&schemars::schema_for!(Self)).expect("a schema is JSON")
    }
}
