//! The user's own images: from an archive, the engine, or a registry.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    path::PathBuf,
};

use bollard::{
    auth::DockerCredentials,
    query_parameters::{ExportImageOptions, InspectImageOptions},
};
use docker_credential::DockerCredential;
use futures::{TryStreamExt, future::try_join_all};
use lab_image::{
    node::AtPath,
    oci::{Digest, tags},
};
use tokio_util::io::StreamReader;

use super::{Cluster, ClusterError, FetchError, Node, Pauses, pull};
use crate::host::Engine;

const HUB: &str = "docker.io";
/// The name under which Docker keeps the credentials for its own registry.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// Why one of the user's images cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum GuestError {
    /// An archive cannot be read.
    #[error("{} is no uncompressed archive from `docker save`", path.display())]
    Archive {
        /// The archive.
        path: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// It would take a registry, and none can be reached.
    #[error(
        "no archive has the image {0}, and the lab's private engine reaches no registry; \
         `--load FILE` takes an archive from `docker save`, and `--image` another image"
    )]
    NoUplink(String),
    /// The pull failed.
    #[error(
        "the engine lacks an image; check its name and `docker login`, or use `--load` or `--image`"
    )]
    Pull(#[from] FetchError),
}

/// Where each of the user's images is.
#[derive(Debug, Default)]
pub struct Guests {
    archives: BTreeSet<PathBuf>,
    /// Those that the engine has, each with its id there.
    pub in_engine: BTreeMap<String, String>,
}

impl Guests {
    /// Finds each image in an archive or the engine, or else has the engine pull it.
    pub async fn gather(
        engine: &Engine,
        images: &BTreeSet<String>,
        archives: &[PathBuf],
        pauses: Pauses,
    ) -> Result<Self, GuestError> {
        let (mut guests, mut archived) = (Self::default(), BTreeMap::new());
        for path in archives {
            let tags = File::open(path)
                .and_then(tags)
                .map_err(|source| GuestError::Archive { path: path.clone(), source })?;
            archived.extend(tags.iter().map(|tag| (full_name(tag), path)));
        }
        for image in images {
            match archived.get(&full_name(image)) {
                Some(&path) => _ = guests.archives.insert(path.clone()),
                None => {
                    _ = guests.in_engine.insert(image.clone(), obtain(engine, image, pauses).await?)
                }
            }
        }
        Ok(guests)
    }

    /// What the nodes call an image. One from the engine is named by its content, since an
    /// export loses the digest by which manifests may refer to it.
    pub(crate) fn name_in_nodes(&self, image: &str) -> String {
        let by_content = |id| format!("localhost/lab-guest:{}", Digest::of(id).short());
        self.in_engine.get(image).map_or_else(|| image.into(), by_content)
    }

    /// Puts them into the nodes that run pods. `loaded` is what those have already.
    pub(crate) async fn load(
        &self,
        cluster: &Cluster,
        loaded: &mut BTreeSet<PathBuf>,
    ) -> Result<(), ClusterError> {
        for path in self.archives.iter().filter(|path| loaded.insert((*path).clone())) {
            tracing::info!("loading {}", path.display());
            let load = async |node: &Node| {
                node.import_from(tokio::fs::File::open(path).await.at(path)?, &[]).await
            };
            try_join_all(cluster.workers().iter().map(load)).await?;
        }
        for image in self.in_engine.keys() {
            let name = self.name_in_nodes(image);
            if loaded.insert(name.clone().into()) {
                tracing::info!("loading {image}");
                let load = async |node: &Node| {
                    let export = cluster
                        .engine()
                        .docker()
                        .export_image(&full_name(image), None::<ExportImageOptions>);
                    let archive = StreamReader::new(Box::pin(export.map_err(io::Error::other)));
                    node.import_from(archive, &["--index-name", &name]).await
                };
                try_join_all(cluster.workers().iter().map(load)).await?;
            }
        }
        Ok(())
    }
}

/// Gives the image's id.
async fn obtain(engine: &Engine, image: &str, pauses: Pauses) -> Result<String, GuestError> {
    let name = full_name(image);
    let id =
        async || engine.docker().inspect_image(&name, None::<InspectImageOptions>).await.ok()?.id;
    if let Some(id) = id().await {
        return Ok(id);
    }
    if engine.is_private() {
        return Err(GuestError::NoUplink(image.into()));
    }
    tracing::info!("pulling {image}");
    pull::pull_as(engine, &name, credentials(&name), pauses).await?;
    Ok(id().await.unwrap_or(name))
}

/// From Docker's own configuration and its credential helpers. Most images need none.
fn credentials(full_name: &str) -> Option<DockerCredentials> {
    let server = full_name.split('/').next().filter(|it| *it != HUB).unwrap_or(HUB_LOGIN);
    let found = docker_credential::get_credential(server).ok()?;
    let login = DockerCredentials { serveraddress: Some(server.into()), ..Default::default() };
    Some(match found {
        DockerCredential::IdentityToken(token) => {
            DockerCredentials { identitytoken: Some(token), ..login }
        }
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..login }
        }
    })
}

/// With the registry, and the tag unless it has a digest.
fn full_name(image: &str) -> String {
    let (registry, path) = match image.split_once('/') {
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => (HUB, image),
    };
    let library = if registry == HUB && !path.contains('/') { "library/" } else { "" };
    let tag = if path.contains(':') { "" } else { ":latest" };
    format!("{registry}/{library}{path}{tag}")
}
