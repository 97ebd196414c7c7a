//! The lab as a guest in a cluster that it did not make, and its image.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
};

use serde_json::Value;

use super::{
    Sandbox, assert_holds_with_evidence,
    guard::Runner,
    plain::{NODES, Plain, succeed},
};
use crate::json_lines;

/// Somebody else's pod, which keeps calling its own Service.
const BYSTANDER: &str = r#"
{ apiVersion: v1, kind: Service, metadata: { name: other },
  spec: { clusterIP: 10.96.77.77, selector: { app: other }, ports: [port: 6379] } }
---
{ apiVersion: v1, kind: Pod, metadata: { name: other, labels: { app: other } },
  spec: { containers: [{ name: app, image: "IMAGE", command: [sh, -c,
    "redis-server --protected-mode no & while sleep 0.5; do redis-cli -h 10.96.77.77 ping; done"] }] } }
"#;
const OTHERS_SERVICE: &str = "10.96.77.77";
/// An entry of that Service for a backend that it no longer has.
const STALE_ENTRY: &str = "-p tcp -s 10.244.99.1 -d 10.96.77.77 --sport 1 --dport 6379 \
    -r 10.244.99.2 -q 10.244.99.1 --reply-port-src 6379 --reply-port-dst 1";

/// Gives the runner another boot id and clock than the nodes', as on a real cluster.
const ELSEWHERE: [&str; 8] = [
    "unshare",
    "--mount",
    "--time",
    "--monotonic=100000",
    "--fork",
    "sh",
    "-ec",
    r#"cat /proc/sys/kernel/random/uuid >boot
    mount --bind boot /proc/sys/kernel/random/boot_id; exec "$0" "$@""#,
];

/// The cluster's objects, and each node's rules, pins, guards and agents. CoreDNS may still be starting.
fn state(plain: &Plain<'_>) -> BTreeSet<String> {
    let kinds = "all,namespaces,endpointslices,configmaps,serviceaccounts,controllerrevisions";
    let columns =
        ":kind,:metadata.namespace,:metadata.name,:status.containerStatuses[*].restartCount";
    let objects = plain.kubectl(&format!("get {kinds} -A -o 'custom-columns={columns}'"), "");
    let nodes = plain.kubectl("get nodes -o 'jsonpath={.items[*].spec}'", "");
    let script = "iptables-save | grep '^-A' | grep -v kube-dns
        find /sys/fs/bpf /run /sys/fs/cgroup -maxdepth 2 -name 'lab*'
        pgrep -af 'opt/la[b]' || :";
    let texts = NODES.map(|node| plain.shell(node, script, "")).into_iter().chain([objects, nodes]);
    let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    texts.flat_map(|text| Vec::from_iter(text.lines().map(tidy))).collect()
}

#[track_caller]
fn assert_as_before(plain: &Plain<'_>, before: &BTreeSet<String>) {
    // The garbage collector and kube-proxy follow the lab's last deletion.
    if !(0..20).any(|_| state(plain) == *before) {
        panic!("{:#?}", Vec::from_iter(state(plain).symmetric_difference(before)));
    }
}

#[track_caller]
fn assert_refused(mut lab: Command, why: &str) {
    let output = lab.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && complaint.contains(why), "{output:?}");
}

/// Writes a kubeconfig with only the account of `lab rbac`, and gives its token.
fn make_account(sandbox: &Sandbox, plain: &Plain<'_>) -> String {
    plain.kubectl("apply -f -", str::from_utf8(&sandbox.succeed(&["rbac"]).stdout).unwrap());
    let token = plain.kubectl("create token lab --namespace lab", "");
    let admin = fs::read_to_string(plain.file("admin")).unwrap();
    let (without_key, _) = admin.split_once("client-certificate-data").unwrap();
    fs::write(plain.file("account"), format!("{without_key}token: {token}")).unwrap();
    token.trim().into()
}

#[test]
#[ignore = "needs root, and makes a cluster"]
fn quick_holds_with_the_least_rights_on_a_cluster_of_kinds_own_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let image = String::from_utf8(sandbox.succeed(&["image"]).stdout).unwrap();
    let (plain, image) = (Plain::create(&sandbox), image.trim());
    let archive = plain.file("lab-image.tar");
    plain.load(&archive);
    plain.kubectl("apply -f -", &BYSTANDER.replace("IMAGE", image));
    let token = make_account(&sandbox, &plain);
    plain.kubectl("create namespace theirs", "");
    plain.shell(NODES[1], &format!("conntrack -I {STALE_ENTRY} --state SYN_SENT -t 900"), "");
    the_lab_runs_in_a_container(&plain, image);
    plain.kubectl("wait --for=condition=Ready pods --all -A --timeout=120s -l app=other", "");
    let before = state(&plain);

    let output = plain.lab("account", &ELSEWHERE, "run quick --json").output().unwrap();
    let progress = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{progress}\n{}", String::from_utf8_lossy(&output.stdout));
    assert!(progress.contains("the lab will touch"), "{progress}");
    let verdicts = json_lines(&output);
    assert_eq!(verdicts.len(), 4);
    for verdict in &verdicts {
        assert_holds_with_evidence(verdict, NODES.len());
        assert!(verdict["runs"][0]["clock_error_ns"].is_u64(), "{verdict}");
        let record = fs::read(plain.file(verdict["record"].as_str().unwrap())).unwrap();
        let record = String::from_utf8(zstd::decode_all(&record[..]).unwrap()).unwrap();
        assert!(!record.contains(OTHERS_SERVICE) && !record.contains(&token));
        let head: Value = serde_json::from_str(record.lines().next().unwrap()).unwrap();
        assert_eq!(head["cell"]["cluster"]["workers"], 1, "{head}");
    }
    assert!(plain.kubectl("logs other --tail=1", "").contains("PONG"));
    plain.shell(NODES[1], &format!("conntrack -G {STALE_ENTRY}"), "");
    assert_as_before(&plain, &before);

    assert_refused(plain.lab("admin", &[], "run quick --namespace theirs"), "is not the lab's");
    assert_refused(plain.lab("admin", &[], "down --namespace theirs"), "is not the lab's");
    assert_refused(plain.lab("account", &[], "run quick --namespace other"), "`lab rbac`");
    start_runner(&plain).kill_and_wait_for_guard();
    assert_as_before(&plain, &before);
    down_removes_what_a_killed_runner_leaves(&plain);
    assert_as_before(&plain, &before);
    drop(plain);
    sandbox.succeed(&["down"]);
    sandbox.assert_nothing_is_left();
}

const PASSING_RUN: &str = "run reset --namespace passing";

/// Returns once the cell's pods exist.
fn start_runner(plain: &Plain<'_>) -> Runner {
    let runner = Runner::spawn_until(plain.lab("admin", &[], PASSING_RUN), "deploying");
    assert!((0..300).any(|_| plain.kubectl("get pods -n passing -o name", "").contains("client")));
    runner
}

fn down_removes_what_a_killed_runner_leaves(plain: &Plain<'_>) {
    let runner = start_runner(plain);
    runner.kill_guard();
    runner.kill_and_wait_for_guard();
    let next_run = plain.lab("admin", &[], PASSING_RUN);
    assert_refused(next_run, "lab down --context kind-kind --namespace passing");
    succeed(&mut plain.lab("admin", &[], "down --namespace passing"), "");
}

/// `doctor` has the lab copy itself out of its image, into a container of the node image.
fn the_lab_runs_in_a_container(plain: &Plain<'_>, image: &str) {
    succeed(plain.docker().args(["load", "--input"]).arg(plain.file("lab-image.tar")), "");
    let mut doctor = plain.docker();
    doctor.args(["run", "--rm", "--network=host", "--env=HOME=/root"]);
    doctor.arg(format!("--volume={}:/var/run/docker.sock", plain.socket().display()));
    doctor
        .arg(format!("--volume={}/tools:/root/.cache/lab/tools:ro", plain.home.cache().display()));
    let output = doctor.args([image, "doctor"]).output().unwrap();
    succeed(plain.docker().args(["rmi", image]), "");
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok   probe and gate"), "{output:?}");
}

#[test]
#[ignore = "needs root"]
fn the_image_is_pushed_to_a_registry_under_the_name_that_is_printed() {
    let sandbox = Sandbox::new();
    let folder = sandbox.folder.path();
    // Installing the package would start a registry that listens everywhere.
    let unpack = "apt-get -qq download docker-registry && dpkg-deb --extract *.deb .";
    succeed(Command::new("sh").args(["-c", unpack]).current_dir(folder), "");
    let config = "{ version: 0.1, storage: { inmemory: {} }, http: { addr: '127.0.0.1:0' } }";
    fs::write(folder.join("config"), config).unwrap();
    let mut serve = Command::new(folder.join("usr/bin/docker-registry"));
    serve
        .args(["serve", "config"])
        .current_dir(folder)
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut registry = serve.spawn().unwrap();
    let mut log = BufReader::new(registry.stderr.take().unwrap()).lines().map_while(Result::ok);
    let address = log
        .find_map(|line| Some(line.split_once("listening on ")?.1.split_once('"')?.0.to_owned()));
    thread::spawn(move || log.count());

    let repository = format!("{}/team/lab", address.unwrap());
    let pushed = sandbox.lab(&["image", "--push", &repository]).output().unwrap();
    let reference = String::from_utf8_lossy(&pushed.stdout).trim().to_owned();
    let inspect = ["inspect", "--config", "--tls-verify=false", &format!("docker://{reference}")];
    let inspected = Command::new("skopeo").args(inspect).output();
    registry.kill().and_then(|()| registry.wait()).unwrap();

    assert!(reference.starts_with(&format!("{repository}:")), "{pushed:?}");
    let config: Value = serde_json::from_slice(&inspected.unwrap().stdout).unwrap();
    assert_eq!(config["config"]["Entrypoint"].as_array().unwrap().last().unwrap(), "/opt/lab/lab");
}
