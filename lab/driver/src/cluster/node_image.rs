//! Puts the node image into the engine: a base, and over it the lab's wrapper.

use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::{CommitContainerOptions, CreateImageOptions};
use futures::TryStreamExt;
use lab_image::node::{AtPath, Origin, assemble, recipe_digest};
use lab_image::oci::{Digest, PATH_VARIABLE};
use lab_image::pins::ImagePin;
use tokio_util::io::ReaderStream;

use super::pull::{has_image, pull};
use super::resources::{Throwaway, owned_by};
use super::{ClusterError, Pauses};
use crate::host::{Engine, Home};

const UPLOAD_CHUNK: usize = 1 << 20;

/// Where a node image's base comes from.
#[derive(Clone, Debug)]
pub(super) enum Base {
    Pinned(ImagePin),
    /// Packages of this version of Kubernetes.
    Packages(String),
}

/// The names of a node image. They follow from its content, so the engine is its cache.
#[derive(Clone, Debug)]
pub(super) struct NodeImage {
    recipe: Base,
 pub(super) origin: Origin,
    pub(super) base: String,
    /// The base with the wrapper: what nodes run.
    pub(super) wrapped: String,
}

impl NodeImage {
    pub(super) fn of(recipe: Base) -> Self {
        let (origin, base) = match &recipe {
            Base::Pinned(pin) => (Origin::Official, pin.reference()),
            Base::Packages(version) => (Origin::Assembled, format!("localhost/lab-node-base:{}", recipe_digest(version).short())),
        };
        let content = (&base, origin.entrypoint(), Digest::of(origin.wrapper().tar()));
        let wrapped = format!("localhost/lab-node:{}", Digest::of(format!("{content:?}")).short());
        Self { recipe, origin, base, wrapped }
    }

    pub(super) async fn has_base(&self, engine: &Engine) -> Result<bool, ClusterError> {
        Ok(has_image(engine, &self.base).await?)
    }

    /// Does whatever remains to be done for the engine to have the wrapped image.
    pub(super) async fn provide(&self, home: &Home, engine: &Engine) -> Result<(), ClusterError> {
        if has_image(engine, &self.wrapped).await? {
            return Ok(());
        }
        match &self.recipe {
            Base::Pinned(pin) => pull(engine, pin, Pauses::default()).await?,
            Base::Packages(_) if self.has_base(engine).await? => {}
            Base::Packages(version) => self.assemble_base(home, engine, version).await?,
        }
        self.wrap(engine).await
    }

    async fn assemble_base(&self, home: &Home, engine: &Engine, version: &str) -> Result<(), ClusterError> {
        let scratch = home.scratch()?;
        let archive = assemble(&scratch.path, version).await?;
        tracing::info!("loading the node image into the engine");
        let file = tokio::fs::File::open(&archive).await.at(&archive)?;
        let body = bollard::body_try_stream(ReaderStream::with_capacity(file, UPLOAD_CHUNK));
        let options = CreateImageOptions {
            from_src: Some("-".to_owned()),
            repo: Some(self.base.clone()),
            changes: vec![format!("ENV {PATH_VARIABLE}")],
            ..Default::default()
        };
        let progress = engine.docker().create_image(Some(options), Some(body), None);
        Ok(progress.try_for_each(async |_| Ok(())).await?)
    }

    async fn wrap(&self, engine: &Engine) -> Result<(), ClusterError> {
        let entrypoint = self.origin.entrypoint().iter().map(|&word| word.to_owned()).collect();
        let settings = ContainerCreateBody {
            image: Some(self.base.clone()),
            entrypoint: Some(entrypoint),
            ..Default::default()
        };
        let files = self.origin.wrapper().tar();
        let commit = |container| async move {
            let options = CommitContainerOptions {
                container: Some(container),
                repo: Some(self.wrapped.clone()),
                ..Default::default()
            };
            // Containers inherit an image's labels, and another lab may use this image too.
            let config = ContainerConfig { labels: Some(owned_by("")), ..Default::default() };
            engine.docker().commit_container(options, config).await?;
            Ok(())
        };
        Throwaway { engine, settings, files }.with(commit).await
    }
}
