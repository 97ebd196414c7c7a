//! The user's own manifests, up to the point at which a cluster would be made.

use std::{
    fs::{self, File, Permissions},
    io::{BufRead, BufReader, Write},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    sync::mpsc,
    thread,
};

use base64::{Engine, engine::general_purpose::URL_SAFE};
use serde_json::{Value, json};

use crate::lab;

pub(crate) const NGINX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/nginx.yaml");

#[test]
fn check_reads_manifests_from_standard_input() {
    let mut check = lab(&["check", "--manifests", "-", "--set", "server.preStop=5s"]);
    let output = check.stdin(File::open(NGINX).unwrap()).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(report.matches("shutdown-fits-grace").count(), 1, "{report}");
    assert!(report.contains("Service/web port 80") && report.contains("5s"), "{report}");
}

/// An engine that has no image, and whose registry turns every pull down. It passes on each login.
fn serve_as_engine(listener: &UnixListener, logins: &mpsc::Sender<Value>) {
    for mut stream in listener.incoming().map(Result::unwrap) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|it| !it.is_empty()).collect();
        for login in head.iter().filter_map(|it| it.strip_prefix("x-registry-auth: ")) {
            logins.send(serde_json::from_slice(&URL_SAFE.decode(login).unwrap()).unwrap()).unwrap();
        }
        let (status, body) = match head.first().map_or("", String::as_str) {
            it if it.contains("/version") || it.contains("/info") => {
                (200, r#"{"ApiVersion":"1.45"}"#)
            }
            it if it.contains("/images/") => (404, r#"{"message":"pull access denied"}"#),
            _ => (200, "[]"),
        };
        // A caller that only tried the socket has gone.
        let _ = write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}");
    }
}

#[test]
fn a_pull_uses_dockers_credentials_and_its_failure_ends_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let (home, socket) = (folder.path(), folder.path().join("socket"));
    let (listener, (sender, logins)) = (UnixListener::bind(&socket).unwrap(), mpsc::channel());
    thread::spawn(move || serve_as_engine(&listener, &sender));

    let config = json!({
        "auths": { "https://index.docker.io/v1/": { "auth": URL_SAFE.encode("ann:stored") } },
        "credHelpers": { "registry.example": "test" },
    });
    fs::write(home.join("config.json"), config.to_string()).unwrap();
    let helper = home.join("docker-credential-test");
    fs::write(
        &helper,
        r#"#!/bin/sh
read -r _; echo '{"Username":"bob","Secret":"helped"}'"#,
    )
    .unwrap();
    fs::set_permissions(&helper, Permissions::from_mode(0o755)).unwrap();

    for (image, user, password) in
        [("ann/web", "ann", "stored"), ("registry.example/web:1", "bob", "helped")]
    {
        let mut run = lab(&["run", "--manifests", NGINX, "--image", image]);
        run.env_clear()
            .current_dir(home)
            .envs(["HOME", "PATH", "DOCKER_CONFIG"].map(|it| (it, home)));
        let output =
            run.env("DOCKER_HOST", format!("unix://{}", socket.display())).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && complaint.contains("pull access denied"),
            "{output:?}"
        );
        assert!(complaint.contains(image) && !complaint.contains(password), "{complaint}");
        let [login] = &Vec::from_iter(logins.try_iter())[..] else { panic!("not one pull") };
        assert_eq!((&login["username"], &login["password"]), (&user.into(), &password.into()));
    }
}
