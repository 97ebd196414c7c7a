//! Pods that come and go under `lab watch` and `lab inject`.

use std::path::Path;

use lab_driver::{
    cluster::Cluster,
    host::{Engine, Home},
};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use super::Running;

const SERVICE: &str = "svc/kube-system/kube-dns";
/// One connect to `SERVICE`, as soon as the container starts.
const CALLER_SCRIPT: &str = "trap exit TERM; : <>/dev/tcp/10.96.0.10/53; sleep 600 & wait";

pub(super) struct Kubectl {
    cluster: Cluster,
    runtime: Runtime,
}

impl Kubectl {
    /// `state_home` is the `XDG_STATE_HOME` of a lab with a kept cluster.
    pub(super) fn connect(state_home: &Path) -> Self {
        let home = Home::at(Home::from_env().unwrap().cache(), &state_home.join("lab")).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let cluster = runtime.block_on(async {
            let engine = Engine::running(&home).await.unwrap().unwrap();
            Cluster::kept(&home, &engine).await.unwrap().unwrap()
        });
        Self { cluster, runtime }
    }

    pub(super) fn run(&self, args: &str) -> String {
        let script = format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {args}");
        let mut nodes = self.cluster.nodes().iter();
        let node = nodes.find(|node| node.name.as_str().ends_with("control-plane")).unwrap();
        self.runtime.block_on(node.run(&["sh", "-c", &script])).unwrap()
    }

    /// The lab's `image` has no shell, so the pod borrows its node's programs.
    fn create_caller(&self, name: &str, node_index: usize, image: &str, host_network: bool) {
        let directories = ["usr", "lib", "lib64"];
        let volumes = directories
            .map(|name| json!({ "name": name, "hostPath": { "path": format!("/{name}") } }));
        let mounts = directories
            .map(|name| json!({ "name": name, "mountPath": format!("/{name}"), "readOnly": true }));
        let container = json!({
            "name": name,
            "image": image,
            "command": ["/usr/bin/bash", "-c", CALLER_SCRIPT],
            "volumeMounts": mounts,
        });
        let overrides = json!({ "spec": {
            "nodeName": self.cluster.nodes()[node_index].name,
            "terminationGracePeriodSeconds": 1,
            "hostNetwork": host_network,
            "containers": [container],
            "volumes": volumes,
        } });
        self.run(&format!(
            "run {name} --image {image} --labels app=caller --overrides '{overrides}'"
        ));
        self.run(&format!("wait --for condition=Ready --timeout 120s pod/{name}"));
    }
}

fn create_change(pod: &str, change: &str, target_count: usize) -> Value {
    json!([{ "target": format!("default/{pod}"), "change": change, "target_count": target_count }])
}

/// `start` starts `lab` with the given arguments.
pub(super) fn check_pod_lifecycle(kubectl: &Kubectl, image: &str, start: impl Fn(&str) -> Running) {
    kubectl.run("wait --for condition=Available --timeout 120s -n kube-system deployment/coredns");
    kubectl.create_caller("old", 1, image, false);
    let mut watch = start("watch --pod app=caller --for 3min").wait_for_progress("watching 1");
    kubectl.run("delete pod old --wait=false");
    assert_eq!(watch.read_changes(), create_change("old", "gone", 0));
    kubectl.create_caller("new", 2, image, false);
    assert_eq!(watch.read_changes(), create_change("new", "added", 1));

    let line = format!("inject blackhole --pod new --peer {SERVICE} --for 3min");
    let inject = start(&line).wait_for_progress("the gate is open");
    // The fault must outlast the container, and hit the connect of its successor.
    kubectl.run("exec new -- /usr/bin/bash -c 'kill 1'");
    loop {
        let summary = watch.read_summary();
        assert!(summary["changes"].is_null(), "{summary:#}");
        if summary["rows"].to_string().contains("dropped:netfilter_drop") {
            break;
        }
    }
    kubectl.run("label pod new app-");
    assert_eq!(watch.read_changes(), create_change("new", "unselected", 0));
    kubectl.run("delete pod new --wait=false");
    kubectl.create_caller("unwatchable", 1, image, true);
    assert_eq!(watch.read_changes(), create_change("unwatchable", "missed", 0));

    let injected = inject.end();
    injected.assert_says(3, &["default/new: its network namespace was deleted"]);
    let target = &injected.last()["targets"][0];
    assert!(target["hit"].as_u64() > Some(0) && target["exited_ns"].is_u64(), "{target:#}");

    let watched = watch.interrupt();
    watched.assert_says(3, &["default/unwatchable ran but could not be attached"]);
    let rows = watched.last()["rows"].as_array().unwrap();
    let row = rows.iter().find(|row| row["target"] == "default/new" && row["peer_name"] == SERVICE);
    let backends = row.unwrap()["backends"].as_array().unwrap();
    let connected = backends.iter().find(|part| part["counts"]["connected"] == 1).unwrap();
    assert!(connected["backend_name"].as_str().unwrap().starts_with("kube-system/coredns-"));
}
