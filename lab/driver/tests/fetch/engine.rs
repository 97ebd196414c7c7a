//! Pulls through, and refusals of, a mock of the Docker engine.

use std::fs;

use lab_driver::cluster::{ClusterError, FetchError, GuestError, Guests, Tools, pull};
use lab_driver::host::{Engine, Home, HostError};
use lab_image::oci::{Image, Process};
use lab_image::pins::{self, Arch, NODE_IMAGE};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::UnixListener;

use crate::server::{NO_PAUSES, Script, response, serve, truncated};

const DONE: &str = "{\"status\":\"Downloaded newer image\"}\n";

struct MockEngine {
    folder: TempDir,
    home: Home,
    pulls: Script,
}

impl MockEngine {
    /// An engine that describes itself with `info`, and has the image once a pull was [`good`].
    fn start(info: Value, pulls: &[String]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(&folder.path().join("cache"), &folder.path().join("state")).unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let pulls = Script::new(pulls);
        let script = pulls.clone();
        let mut has_image = false;
        let mut answer = move |request: &str| match request {
            _ if request.contains("/version") => response(200, r#"{"ApiVersion":"1.45"}"#),
            _ if request.contains("/info") => response(200, &info.to_string()),
            _ if request.contains("/images/create") => {
                assert!(request.contains(NODE_IMAGE.sha256), "not by digest: {request}");
                let answer = script.next();
                has_image = answer == good();
                answer
            }
            _ if has_image => response(200, r#"{"Id":"sha256:1d"}"#),
            _ => refusal(404, "No such image"),
        };
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                serve(connection, &mut answer).await;
            }
        });
        Self { folder, home, pulls }
    }

    fn pulling(pulls: &[String]) -> Self {
        Self::start(info_with("ServerVersion", json!("28.0.0")), pulls)
    }

    async fn attach(&self) -> Result<Engine, HostError> {
        Engine::at(&self.home, &self.folder.path().join("socket")).await.map(Option::unwrap)
    }

    async fn pull(&self) -> Result<(), FetchError> {
        pull(&self.attach().await.unwrap(), &NODE_IMAGE, NO_PAUSES).await
    }
}

/// What an engine on this kernel says of itself, with one field set.
fn info_with(field: &str, value: Value) -> Value {
    let kernel = nix::sys::utsname::uname().unwrap();
    let mut info = json!({ "KernelVersion": kernel.release().to_str() });
    info[field] = value;
    info
}

fn good() -> String {
    response(200, DONE)
}

fn refusal(status: u16, message: &str) -> String {
    response(status, &json!({ "message": message }).to_string())
}

#[tokio::test]
async fn an_image_is_pulled_once() {
    let engine = MockEngine::pulling(&[good(), good()]);
    engine.pull().await.unwrap();
    engine.pull().await.unwrap();
    assert_eq!(engine.pulls.unused(), 1);
}

#[tokio::test]
async fn a_server_error_and_a_cut_connection_are_retried() {
    let engine = MockEngine::pulling(&[refusal(500, "i/o timeout"), truncated(DONE), good()]);
    engine.pull().await.unwrap();
    assert_eq!(engine.pulls.unused(), 0);
}

#[tokio::test]
async fn a_pull_that_ends_without_the_image_is_no_success() {
    let engine = MockEngine::pulling(&vec![response(200, "{\"status\":\"Waiting\"}\n"); 4]);
    let error = engine.pull().await.unwrap_err();
    assert!(matches!(error, FetchError::Interrupted { .. }), "{error}");
    assert_eq!(engine.pulls.unused(), 1);
}

#[tokio::test]
async fn a_missing_image_is_not_retried() {
    let engine = MockEngine::pulling(&[refusal(404, "manifest unknown"), good()]);
    let error = engine.pull().await.unwrap_err();
    assert!(matches!(error, FetchError::Refused { .. }), "{error}");
    assert_eq!(engine.pulls.unused(), 1);
}

#[tokio::test]
async fn a_corrupt_layer_or_manifest_is_a_mismatch() {
    let layer = json!({ "errorDetail": { "message": "filesystem layer verification failed" } });
    let manifest = refusal(500, "manifest verification failed for digest sha256:00");
    for corrupt in [response(200, &format!("{layer}\n")), manifest] {
        let engine = MockEngine::pulling(&[corrupt, good()]);
        let error = engine.pull().await.unwrap_err();
        assert!(matches!(error, FetchError::Mismatch { .. }), "{error}");
        assert_eq!(engine.pulls.unused(), 1);
    }
}

#[tokio::test]
async fn a_tampered_kind_is_no_reason_to_fall_back_to_packages() {
    let mock = MockEngine::pulling(&[]);
    let tools = mock.home.cache().join("tools");
    fs::create_dir(&tools).unwrap();
    fs::write(tools.join(pins::kind(Arch::HOST).name), "another program").unwrap();
    let error = Tools::acquire(&mock.home, &mock.attach().await.unwrap(), None).await.unwrap_err();
    assert!(matches!(error, ClusterError::Fetch(FetchError::Tampered { .. })), "{error}");
}

#[tokio::test]
async fn a_users_engine_is_used_and_left_running() {
    let engine = MockEngine::pulling(&[]).attach().await.unwrap();
    assert_eq!(engine.description(), "Docker 28.0.0 (the host's)");
    engine.release().await.unwrap();
}

#[tokio::test]
async fn engines_that_cannot_be_probed_are_refused_with_the_cause() {
    for (field, value, cause) in [
        ("SecurityOptions", json!(["name=seccomp", "name=rootless"]), "is rootless"),
        ("KernelVersion", json!("0.1-elsewhere"), "it runs on kernel 0.1-elsewhere"),
    ] {
        let error = MockEngine::start(info_with(field, value), &[]).attach().await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn docker_desktop_is_used_from_a_container_on_its_kernel() {
    let desktop = MockEngine::start(info_with("OperatingSystem", json!("Docker Desktop")), &[]);
    assert!(desktop.attach().await.is_ok());
}

#[tokio::test]
async fn of_a_users_images_only_those_in_no_archive_are_pulled() {
    let mock = MockEngine::pulling(&[good(), good()]);
    let (engine, archives) = (mock.attach().await.unwrap(), [mock.folder.path().join("a.tar")]);
    let images = ["docker.io/library/nginx:latest".into(), NODE_IMAGE.reference()].into();

    fs::write(&archives[0], "text").unwrap();
    let error = Guests::gather(&engine, &images, &archives, NO_PAUSES).await.unwrap_err();
    assert!(matches!(error, GuestError::Archive { .. }), "{error}");

    fs::write(&archives[0], Image::new("nginx".into(), "".into(), &Process::default()).archive)
        .unwrap();
    let guests = Guests::gather(&engine, &images, &archives, NO_PAUSES).await.unwrap();
    assert_eq!(guests.in_engine, [(NODE_IMAGE.reference(), "sha256:1d".into())].into());
    assert_eq!(mock.pulls.unused(), 1);
}
