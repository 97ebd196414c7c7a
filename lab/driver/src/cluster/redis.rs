//! Gets an image of Redis: the official one, or else one from Debian's package.

use std::fs;

use bollard::models::ContainerCreateBody;
use bytes::Bytes;
use futures::TryStreamExt;
use lab_image::node::{AtPath, assemble_redis};
use lab_image::oci::{Digest, Image, Layer, Process};
use lab_image::pins::{REDIS_IMAGE, packaged::DEBIAN_SUITE};

use super::resources::Throwaway;
use super::{ClusterError, Pauses, pull};
use crate::host::Engine;

/// Either has `redis-server` on its `PATH`. The reference tells which it is.
pub(super) async fn image(engine: &Engine) -> Result<Image, ClusterError> {
    let cached = engine.home().cache().join(format!("redis-{DEBIAN_SUITE}.tar"));
    let pulled = !engine.is_private()
        && !cached.exists()
        && match pull(engine, &REDIS_IMAGE, Pauses::default()).await {
            Err(error) if error.is_unavailable() => false,
            settled => settled.map(|()| true)?,
        };
    let (origin, files) = if pulled {
        (REDIS_IMAGE.tag, official_files(engine).await?)
    } else {
        if !cached.exists() {
            let scratch = engine.home().scratch()?;
            fs::rename(assemble_redis(&scratch.path).await?, &cached).at(&cached)?;
        }
        (DEBIAN_SUITE, fs::read(&cached).at(&cached)?.into())
    };
    let reference = format!("localhost/lab-redis:{origin}-{}", Digest::of(&files).short());
    Ok(Image::new(reference, files, &Process::default()))
}

/// A container's files are the same under every image store, which a saved image is not.
async fn official_files(engine: &Engine) -> Result<Bytes, ClusterError> {
    let settings = ContainerCreateBody { image: Some(REDIS_IMAGE.reference()), ..Default::default() };
    let export = |id: String| async move {
        let chunks: Vec<Bytes> = engine.docker().export_container(&id).try_collect().await?;
        Ok(chunks.concat().into())
    };
    Throwaway { engine, settings, files: Layer::default().tar() }.with(export).await
}
