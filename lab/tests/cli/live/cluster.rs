//! Pods, Services and containers. This shares the cluster of another test, to save making one.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use super::{
    Ended, Running,
    network::Host,
    rollout::{Kubectl, check_pod_lifecycle},
};

/// Requests flow all the while, since its fault is on a port that nothing uses.
const TRAFFIC: &str = "cluster: { mode: nftables }\ntrigger: { kind: rst, port: 9, hold: 3min }";
const CLIENTS: &str = "--pod lab/lab/role=client";

/// `lab` gives a command that finds the kept cluster, and works in `folder`.
pub(crate) fn aim_at_a_kept_cluster(
    lab: impl Fn(&[&str]) -> Command,
    folder: &Path,
    kubeconfig: &Path,
) {
    fs::write(folder.join("traffic.yaml"), TRAFFIC).unwrap();
    let mut traffic = lab(&["run", "traffic.yaml"]);
    let mut child = traffic.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let traffic = StopOnDrop(Some(Running {
        progress: std::io::BufReader::new(child.stderr.take().unwrap()),
        child,
    }));
    let host = Host::new();
    let start =
        |line: &str| Running::spawn(&host, lab(&Vec::from_iter(line.split(' ').chain(["--json"]))));
    let run = |line: &str| -> Ended { start(line).end() };

    let began = Instant::now();
    let (client, service) = loop {
        let watch = run(&format!("watch {CLIENTS} --for 1s"));
        let rows = watch
            .lines
            .iter()
            .filter(|it| it["total"] == true)
            .flat_map(|it| it["rows"].as_array().unwrap());
        let calling: Vec<_> = rows.filter(|row| row["counts"]["connected"].is_u64()).collect();
        if let [first, _, _] = calling[..] {
            let text = |key| first[key].as_str().unwrap().to_owned();
            break (text("target"), text("peer_name"));
        }
        assert!(began.elapsed() < Duration::from_secs(120), "{watch:#?}");
    };
    assert!(client.starts_with("lab/client-") && service.starts_with("svc/lab/server-"));

    let all = run(&format!("inject blackhole {CLIENTS} --peer {service} --port 80 --for 500ms"));
    all.assert_hit();
    let targets = all.last()["targets"].as_array().unwrap();
    assert!(
        targets.len() == 3 && targets.iter().all(|it| it["hit"].as_u64() > Some(0)),
        "{all:#?}"
    );
    // The node's NAT hides the replicas from their callers.
    run(&format!("inject rst --pod {client} --peer pod/lab/lab/role=server --for 500ms"))
        .assert_says(3, &["hit nothing", "on TCP port 80;"]);
    for (target, cause) in [
        ("--pod kube-system/k8s-app=kube-proxy", "its node's own network namespace"),
        ("--pod lab/nobody", "no such pod"),
        ("--pod lab/a=(", "lab/a=("),
        ("--container nobody", "No such container"),
    ] {
        run(&format!("watch {target} --for 1s")).assert_says(2, &[cause]);
    }
    let kubectl = Kubectl::connect(folder);
    let image = kubectl.run(
        "get pods -n lab -l lab/role=client -o 'jsonpath={.items[0].spec.containers[0].image}'",
    );
    drop(traffic);
    check_pod_lifecycle(&kubectl, &image, start);

    // The API server talks to etcd over the node's loopback.
    let kubeconfig = fs::read_to_string(kubeconfig).unwrap();
    let cluster =
        kubeconfig.lines().find_map(|it| it.strip_prefix("current-context: kind-")).unwrap();
    let node = format!("--container {cluster}-control-plane");
    run(&format!("inject loss --share 50% {node} --peer 127.0.0.1 --port 2379 --for 3s"))
        .assert_hit();
}

/// The lab's lock must be free again before its cluster can be removed.
struct StopOnDrop(Option<Running>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.take().map(Running::interrupt);
    }
}
