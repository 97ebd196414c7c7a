//! Has the engine pull images.

use bollard::auth::DockerCredentials;
use bollard::errors::Error;
use bollard::query_parameters::{CreateImageOptions, InspectImageOptions};
use futures::TryStreamExt;
use lab_image::pins::ImagePin;

use super::error::optional;
use super::{FetchError, Pauses};
use crate::host::Engine;

/// Makes sure that `engine` has the image that `pin` names. The engine checks the digests.
pub async fn pull(engine: &Engine, pin: &ImagePin, pauses: Pauses) -> Result<(), FetchError> {
    let reference = pin.reference();
    if has_image(engine, &reference).await.map_err(|error| classify(&reference, error))? {
        return Ok(());
    }
    tracing::info!("pulling {}:{}", pin.repository, pin.tag);
    pull_as(engine, &reference, None, pauses).await
}

pub(super) async fn pull_as(
    engine: &Engine,
    reference: &str,
    credentials: Option<DockerCredentials>,
    pauses: Pauses,
) -> Result<(), FetchError> {
    let classify = |error| classify(reference, error);
    let attempt = || async {
        let options =
            CreateImageOptions { from_image: Some(reference.into()), ..Default::default() };
        let progress = engine.docker().create_image(Some(options), None, credentials.clone());
        progress.try_for_each(async |_| Ok(())).await.map_err(classify)?;
        // Progress that merely stops looks like success.
        if has_image(engine, reference).await.map_err(classify)? {
            return Ok(());
        }
        let source = "the engine ended the pull without the image".into();
        Err(FetchError::Interrupted { what: reference.into(), source })
    };
    pauses.retry(attempt).await
}

pub(crate) async fn has_image(engine: &Engine, reference: &str) -> Result<bool, Error> {
    let inspected = engine.docker().inspect_image(reference, None::<InspectImageOptions>).await;
    Ok(optional(inspected)?.is_some())
}

fn classify(reference: &str, error: Error) -> FetchError {
    // The engine reports a wrong digest only in words, which differ between its image stores.
    const WRONG_DIGEST: [&str; 3] =
        ["verification failed", "unexpected commit digest", "digest mismatch"];
    let what = reference.to_owned();
    match error {
        Error::DockerStreamError { error: message }
        | Error::DockerResponseServerError { message, .. }
            if WRONG_DIGEST.iter().any(|words| message.contains(words)) =>
        {
            FetchError::Mismatch { what, evidence: message }
        }
        Error::DockerResponseServerError { status_code: ..500, .. } => {
            FetchError::Refused { what, source: error.into() }
        }
        Error::DockerStreamError { error } => {
            FetchError::Interrupted { what, source: error.into() }
        }
        _ => FetchError::Interrupted { what, source: error.into() },
    }
}
