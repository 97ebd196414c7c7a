//! Downloads pinned programs into the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use lab_image::node::{AtPath, FileError};
use lab_image::oci::Digest;
use lab_image::pins::FilePin;
use tokio::sync::oneshot;

use super::{FetchError, Pauses};
use crate::atomic_file;
use crate::host::private_folder;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(600);
const LARGEST_FILE: u64 = 512 << 20;

/// The path in `folder` of the program that `pin` names, downloaded if it is not there yet.
/// Its digest is checked either way.
pub async fn download(pin: &FilePin, folder: &Path, pauses: Pauses) -> Result<PathBuf, FetchError> {
    let path = folder.join(&pin.name);
    if path.exists() {
        return match difference(pin, &fs::read(&path).at(&path)?) {
            Some(evidence) => Err(FetchError::Tampered { path, evidence }),
            None => Ok(path),
        };
    }
    tracing::info!("downloading {}", pin.url);
    let content = pauses.retry(|| get(&pin.url)).await?;
    if let Some(evidence) = difference(pin, &content) {
        return Err(FetchError::Mismatch { what: pin.url.clone(), evidence });
    }
    Ok(store_program(folder, &pin.name, &content)?)
}

/// Puts a program into `folder` whole or not at all.
pub(crate) fn store_program(
    folder: &Path,
    name: &str,
    content: &[u8],
) -> Result<PathBuf, FileError> {
    private_folder(folder)?;
    let path = folder.join(name);
    atomic_file::write_with_mode(&path, content, 0o755).at(&path)?;
    Ok(path)
}

fn difference(pin: &FilePin, content: &[u8]) -> Option<String> {
    let found = Digest::of(content).to_string();
    (found != pin.sha256).then(|| format!("its sha256 is {found}, not {}", pin.sha256))
}

async fn get(url: &str) -> Result<Vec<u8>, FetchError> {
    // On tokio's blocking pool, a stalled download would hold up the exit after Ctrl-C.
    let (sender, receiver) = oneshot::channel();
    let owned_url = url.to_owned();
    thread::spawn(move || sender.send(get_blocking(&owned_url)));
    let what = url.to_owned();
    match receiver.await {
        Ok(Ok(content)) => Ok(content),
        Ok(Err(error)) if !may_pass(&error) => {
            Err(FetchError::Refused { what, source: error.into() })
        }
        Ok(Err(error)) => Err(FetchError::Interrupted { what, source: error.into() }),
        Err(thread_died) => Err(FetchError::Interrupted { what, source: thread_died.into() }),
    }
}

fn get_blocking(url: &str) -> Result<Vec<u8>, ureq::Error> {
    // ureq takes the process's provider. This fails only if there already is one.
    #[expect(
        deprecated,
        reason = "the other provider is slow to build, and pins guard the content"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let request = ureq::get(url).config().timeout_connect(Some(CONNECT_TIMEOUT));
    let response = request.timeout_global(Some(TOTAL_TIMEOUT)).build().call()?;
    response.into_body().with_config().limit(LARGEST_FILE).read_to_vec()
}

fn may_pass(error: &ureq::Error) -> bool {
    use ureq::Error::{BodyStalled, ConnectionFailed, HostNotFound, Io, StatusCode, Timeout};
    matches!(
        error,
        StatusCode(500..) | Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | BodyStalled
    )
}
