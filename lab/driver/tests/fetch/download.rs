//! Downloads from a server on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use lab_driver::cluster::{FetchError, download};
use lab_image::oci::Digest;
use lab_image::pins::FilePin;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::server::{NO_PAUSES, Script, response, serve, truncated};

const CONTENT: &str = "the published program";

struct Publisher {
    pin: FilePin,
    script: Script,
    cache: TempDir,
}

impl Publisher {
    async fn answering(answers: &[String]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/tool", listener.local_addr().unwrap());
        let script = Script::new(answers);
        let served = script.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                serve(connection, |_| served.next()).await;
            }
        });
        let pin = FilePin { name: "tool-1".into(), url, sha256: Digest::of(CONTENT).to_string() };
        Self { pin, script, cache: tempfile::tempdir().unwrap() }
    }

    async fn download(&self) -> Result<PathBuf, FetchError> {
        download(&self.pin, self.cache.path(), NO_PAUSES).await
    }

    fn cached_files(&self) -> usize {
        fs::read_dir(&self.cache).unwrap().count()
    }
}

fn good() -> String {
    response(200, CONTENT)
}

#[tokio::test]
async fn a_good_file_is_downloaded_once() {
    let publisher = Publisher::answering(&[good(), good()]).await;
    let path = publisher.download().await.unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), CONTENT);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(publisher.download().await.unwrap(), path);
    assert_eq!((publisher.script.unused(), publisher.cached_files()), (1, 1));
}

#[tokio::test]
async fn a_corrupt_file_is_an_error_and_is_neither_retried_nor_kept() {
    let publisher = Publisher::answering(&[response(200, "another program"), good()]).await;
    let error = publisher.download().await.unwrap_err();
    assert!(matches!(error, FetchError::Mismatch { .. }), "{error}");
    assert!(!error.is_unavailable());
    assert_eq!((publisher.script.unused(), publisher.cached_files()), (1, 0));
}

#[tokio::test]
async fn a_server_error_and_a_cut_connection_are_retried() {
    let publisher = Publisher::answering(&[response(503, ""), truncated(CONTENT), good()]).await;
    assert_eq!(fs::read_to_string(publisher.download().await.unwrap()).unwrap(), CONTENT);
}

#[tokio::test]
async fn a_file_that_is_always_cut_short_is_given_up_after_three_tries() {
    let publisher = Publisher::answering(&vec![truncated(CONTENT); 4]).await;
    let error = publisher.download().await.unwrap_err();
    assert!(matches!(error, FetchError::Interrupted { .. }), "{error}");
    assert_eq!((publisher.script.unused(), publisher.cached_files()), (1, 0));
}

#[tokio::test]
async fn a_missing_file_is_not_retried() {
    let publisher = Publisher::answering(&[response(404, ""), good()]).await;
    let error = publisher.download().await.unwrap_err();
    assert!(matches!(error, FetchError::Refused { .. }), "{error}");
    assert!(error.is_unavailable());
    assert_eq!(publisher.script.unused(), 1);
}

#[tokio::test]
async fn a_tampered_cache_is_an_error() {
    let publisher = Publisher::answering(&[good(), good()]).await;
    fs::write(publisher.download().await.unwrap(), "another program").unwrap();
    let error = publisher.download().await.unwrap_err();
    assert!(matches!(error, FetchError::Tampered { .. }), "{error}");
    assert_eq!(publisher.script.unused(), 1);
}

#[tokio::test]
async fn https_gets_as_far_as_the_handshake() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/tool", listener.local_addr().unwrap());
    let pin = FilePin { name: "tool-1".into(), url, sha256: String::new() };
    let cache = tempfile::tempdir().unwrap();
    let first_byte = async {
        let (mut connection, _) = listener.accept().await.unwrap();
        tokio::io::AsyncReadExt::read_u8(&mut connection).await.unwrap()
    };
    const TLS_HANDSHAKE: u8 = 0x16;
    tokio::select! {
        byte = first_byte => assert_eq!(byte, TLS_HANDSHAKE),
        ended = download(&pin, cache.path(), NO_PAUSES) => panic!("no handshake: {ended:?}"),
    }
}
