//! The build of Istio to measure: the user's parts, and the official ones for the rest.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Read},
    path::{self, Path, PathBuf},
};

use flate2::read::GzDecoder;
use lab_image::{
    node::{AtPath, process::find},
    oci::{Digest, Image},
    pins::{self, Arch},
};
use lab_model::{MeshImage, MeshMode, MeshSettings};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{MeshError, images::Origin};
use crate::{
    cluster::{Pauses, download, store_program},
    host::Engine,
};

const DEFAULTS_VARIABLE: &str = "LAB_MESH";

/// What stands in for the keys that a cell's `mesh` leaves out.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    images: BTreeMap<MeshImage, String>,
    istioctl: Option<PathBuf>,
    values: Map<String, Value>,
}

/// Where each part of a build is to come from. Finding that out reads no image.
pub(crate) struct Origins {
    images: BTreeMap<MeshImage, Origin>,
    istioctl: Option<PathBuf>,
    /// The keys that would supply the parts that are neither given nor within reach.
    pub(crate) missing: Vec<String>,
}

/// Everything that an installation takes.
pub struct Build {
    pub(super) mode: MeshMode,
    pub(super) images: BTreeMap<MeshImage, Image>,
    pub(super) istioctl: PathBuf,
    istioctl_digest: Digest,
    pub(super) values: Value,
}

impl Defaults {
    /// From the YAML file that `LAB_MESH` names, if it names one.
    pub fn from_env() -> Result<Self, MeshError> {
        let Some(path) = env::var_os(DEFAULTS_VARIABLE).filter(|it| !it.is_empty()) else {
            return Ok(Self::default());
        };
        let parse = |text: String| serde_saphyr::from_str(&text).map_err(io::Error::other);
        let parsed = fs::read_to_string(&path).and_then(parse);
        parsed.map_err(MeshError::unusable(path.display(), DEFAULTS_VARIABLE))
    }

    /// Where a part's image may come from, the cell's word before the default.
    pub(crate) fn sources<'a>(
        &'a self,
        mesh: &'a MeshSettings,
        part: MeshImage,
    ) -> impl Iterator<Item = &'a str> {
        [&mesh.images, &self.images].into_iter().filter_map(move |it| Some(it.get(&part)?.as_str()))
    }
}

impl Origins {
    pub(crate) async fn find(
        engine: &Engine,
        mesh: &MeshSettings,
        defaults: &Defaults,
    ) -> Result<Self, MeshError> {
        let (mut images, mut missing) = (BTreeMap::new(), Vec::new());
        for &part in mesh.mode.images() {
            match Origin::find(engine, part, defaults.sources(mesh, part)).await {
                Err(MeshError::Missing(keys)) => missing.extend(keys),
                image => _ = images.insert(part, image?),
            }
        }
        let istioctl = match mesh.istioctl.as_ref().or(defaults.istioctl.as_ref()) {
            Some(given) => Some(locate(given)?),
            // Without the images, a download would only take time.
            None if !missing.is_empty() => None,
            None => official_istioctl(engine).await?,
        };
        missing.extend(istioctl.is_none().then(|| "mesh.istioctl".into()));
        Ok(Self { images, istioctl, missing })
    }
}

impl Build {
    /// Fails with [`MeshError::Missing`] if a part is neither given nor within reach.
    pub async fn gather(
        engine: &Engine,
        mesh: &MeshSettings,
        defaults: &Defaults,
    ) -> Result<Self, MeshError> {
        let Origins { images: origins, istioctl, missing } =
            Origins::find(engine, mesh, defaults).await?;
        let mut images = BTreeMap::new();
        for (part, origin) in origins {
            images.insert(part, origin.read(engine).await?);
        }
        // Only now, so that a bad file is refused rather than its cell skipped.
        let Some(istioctl) = istioctl.filter(|_| missing.is_empty()) else {
            return Err(MeshError::Missing(missing));
        };
        let program =
            fs::read(&istioctl).map_err(MeshError::unusable(istioctl.display(), "istioctl"))?;
        let mut values = defaults.values.clone().into();
        json_patch::merge(&mut values, &mesh.values.clone().into());
        Ok(Self { mode: mesh.mode, images, istioctl, istioctl_digest: Digest::of(program), values })
    }

    /// What it is made of, by content. A kept cluster matches if this is equal.
    pub(crate) fn pins(&self) -> BTreeMap<String, String> {
        let images = self.images.iter().map(|(part, it)| (part.to_string(), it.reference.clone()));
        let rest = [
            ("mode".into(), self.mode.to_string()),
            ("istioctl".into(), format!("sha256:{}", self.istioctl_digest)),
            ("values".into(), self.values.to_string()),
        ];
        images.chain(rest).map(|(key, value)| (format!("istio_{key}"), value)).collect()
    }

    /// The reference under which the nodes have each image.
    pub(crate) fn references(&self) -> BTreeMap<MeshImage, String> {
        self.images.iter().map(|(&part, it)| (part, it.reference.clone())).collect()
    }
}

/// A bare name that is no file here is looked for on `PATH`.
fn locate(program: &Path) -> Result<PathBuf, MeshError> {
    let on_path = program.to_str().filter(|_| !program.exists()).and_then(find);
    on_path.map_or_else(|| Ok(path::absolute(program).at(program)?), Ok)
}

async fn official_istioctl(engine: &Engine) -> Result<Option<PathBuf>, MeshError> {
    let folder = engine.home().cache().join("tools");
    let archive = match download(&pins::istioctl(Arch::HOST), &folder, Pauses::default()).await {
        Err(error) if error.is_unavailable() => return Ok(None),
        settled => settled?,
    };
    // It is unpacked anew each time, since only the archive has a pin to check.
    let unpack = || {
        let (mut files, mut program) =
            (tar::Archive::new(GzDecoder::new(fs::File::open(&archive)?)), Vec::new());
        let is_it = |it: &tar::Entry<'_, _>| it.path().is_ok_and(|it| it.ends_with("istioctl"));
        let found = files.entries()?.flatten().find(is_it);
        found.ok_or(io::ErrorKind::NotFound)?.read_to_end(&mut program)?;
        Ok(program)
    };
    let name = format!("istioctl-{}", pins::ISTIO_VERSION);
    Ok(Some(store_program(&folder, &name, &unpack().at(&archive)?)?))
}
