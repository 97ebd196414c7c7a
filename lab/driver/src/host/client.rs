//! A client of the Docker engine at a socket.

use std::path::Path;

use bollard::{API_DEFAULT_VERSION, Docker, errors::Error};

/// Long enough for the engine to take in a node image on a slow disk.
const REQUEST_TIMEOUT_SECONDS: u64 = 600;

/// Succeeds once the engine has answered.
pub(super) async fn connect(socket: &Path) -> Result<Docker, Error> {
    let path = socket.to_string_lossy();
    Docker::connect_with_unix(&path, REQUEST_TIMEOUT_SECONDS, API_DEFAULT_VERSION)?
        .negotiate_version()
        .await
}
