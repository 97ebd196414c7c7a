//! `--context`, up to the point at which a cluster would answer.

use std::{fs, io::ErrorKind, net::TcpListener};

use crate::lab;

const SECRET: &str = "hunter2";

/// What the lab says to a kubeconfig with this user. It must refuse, and not call the server.
#[track_caller]
fn complaint(user: &str, args: &str) -> String {
    let (folder, server) =
        (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let kubeconfig = format!(
        "current-context: prod\n\
         contexts: [{{ name: prod, context: {{ cluster: c, user: u }} }}]\n\
         clusters: [{{ name: c, cluster: {{ server: 'https://{}', insecure-skip-tls-verify: true }} }}]\n\
         users: [{{ name: u, user: {user} }}]",
        server.local_addr().unwrap()
    );
    fs::write(folder.path().join("config"), kubeconfig).unwrap();
    let mut command = lab(&Vec::from_iter(args.split(' ')));
    command.current_dir(&folder).env("KUBECONFIG", "config").env("XDG_STATE_HOME", folder.path());
    let output = command.env("LAB_LOG", "trace").output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(2) && !said.contains(SECRET), "{said}");
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    said
}

#[test]
fn the_current_context_never_stands_in_for_one_that_is_missing() {
    for (args, why) in [
        ("run quick --context stage", "no such context, only [prod]"),
        ("run quick --context=", "a value is required"),
        ("run quick --disturb-nodes", "--context"),
        ("down --namespace lab", "--context"),
        ("down --context prod --namespace kube-system", "of its own"),
        ("down --context prod --namespace ../a", "lower-case"),
    ] {
        let said = complaint(&format!("{{ token: {SECRET} }}"), args);
        assert!(said.contains(why), "{args}: {said}");
    }
}

#[test]
fn a_broken_kubeconfig_or_plugin_is_not_quoted() {
    let plugin = |script| {
        format!(
            "{{ exec: {{ apiVersion: client.authentication.k8s.io/v1, command: sh, \
             args: [-c, '{script}'], env: [{{ name: KEY, value: {SECRET} }}] }} }}"
        )
    };
    for (user, why) in [
        (format!("{{ token: [{SECRET} }}"), "malformed at line 4"),
        (plugin("echo $KEY; false"), "no credentials"),
        (plugin("echo [$KEY"), "no credentials"),
    ] {
        let said = complaint(&user, "run quick --context prod");
        assert!(said.contains(why), "{user}: {said}");
    }
}
