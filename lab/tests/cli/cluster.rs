//! Real kind clusters, from nothing to nothing.

mod existing;
mod guard;
mod plain;

use std::{
    collections::BTreeSet,
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Output, Stdio},
};

use lab_driver::host::Home;
use lab_image::oci::{Image, Layer, Process};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    json_lines, lab, live::cluster::aim_at_a_kept_cluster, manual::run_the_first_examples,
    own::NGINX,
};

const KUBECONFIG: &str = "# the user's own\n";

/// A state folder of the test's own. The cache is the user's, so beside a private engine that they
/// keep running, the lab refuses to start and says so.
struct Sandbox {
    folder: TempDir,
    host_before: BTreeSet<String>,
}

impl Sandbox {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("kubeconfig"), KUBECONFIG).unwrap();
        Self { host_before: host_state(), folder }
    }

    fn lab(&self, args: &[&str]) -> std::process::Command {
        let (mut command, folder) = (lab(args), self.folder.path());
        command
            .current_dir(folder)
            .env("XDG_STATE_HOME", folder)
            .env("KUBECONFIG", folder.join("kubeconfig"));
        command.stderr(Stdio::inherit());
        command
    }

    fn get_engine_socket(&self) -> PathBuf {
        self.folder.path().join("lab/engine/docker.sock")
    }

    /// `program` with the private engine's `docker` client on `PATH`.
    fn build_engine_command(&self, program: impl AsRef<Path>) -> std::process::Command {
        let suite = lab_image::pins::packaged::DEBIAN_SUITE;
        let path =
            [Home::from_env().unwrap().cache().join("engine").join(suite), "/usr/bin".into()];
        let mut command = std::process::Command::new(program.as_ref());
        command.env_clear().env("PATH", env::join_paths(path).unwrap());
        command.env("DOCKER_HOST", format!("unix://{}", self.get_engine_socket().display()));
        command
    }

    #[track_caller]
    fn succeed(&self, args: &[&str]) -> Output {
        let output = self.lab(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stdout));
        output
    }

    /// Sends SIGINT when a line of progress has these words.
    fn interrupt(&self, args: &[&str], at: &str) -> Output {
        let mut child =
            self.lab(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut progress = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(progress.any(|line| line.contains(at)), "it ended before `{at}`");
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130));
        output
    }

    /// The engine's containers, networks and rules live in its namespaces, and end with them.
    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!(
            host_state().difference(&self.host_before).collect::<Vec<_>>(),
            [] as [&String; 0]
        );
        assert_eq!(fs::read_to_string(self.folder.path().join("kubeconfig")).unwrap(), KUBECONFIG);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.lab(&["down"]).status();
    }
}

/// The mounts, links, pins and cgroups that a lab could leave, and the processes of its engine.
fn host_state() -> BTreeSet<String> {
    let list =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let is_labs = |text: &String| text.contains("/lab-");
    let cgroups =
        list("/sys/fs/cgroup".as_ref()).flat_map(|it| list(&it).chain([it]).collect::<Vec<_>>());
    let cgroups = cgroups.map(|path| path.display().to_string()).filter(is_labs);
    let folders = ["/sys/class/net", "/sys/fs/bpf", "/run/netns"]
        .into_iter()
        .flat_map(|it| list(it.as_ref()));
    let programs =
        list("/proc".as_ref()).filter_map(|process| fs::read_link(process.join("exe")).ok());
    let engine =
        programs.map(|path| path.display().to_string()).filter(|it| it.contains("/lab/engine/"));
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let mounts = mounts.lines().map(String::from);
    folders
        .map(|path| path.display().to_string())
        .chain(cgroups)
        .chain(engine)
        .chain(mounts)
        .collect()
}

#[track_caller]
fn assert_holds_with_evidence(verdict: &Value, nodes: usize) {
    assert_eq!(verdict["decision"], "holds", "{verdict:#}");
    for run in verdict["runs"].as_array().unwrap() {
        let drops = run["propagation"].as_array().unwrap();
        let is_timed = drops.len() == nodes && drops.iter().all(|it| it["latest_ns"].is_u64());
        assert!(is_timed || run["ledger"]["agree"] == true, "{run:#}");
        assert_eq!(run["unexplained"], 0, "{run:#}");
    }
}

/// Needs a kept nftables cluster.
fn assert_requests_in_flight_are_explained(sandbox: &Sandbox) {
    let cell = "cluster: { mode: nftables }
server: { workTime: 3s }
clients: { every: 200ms, timeout: 4s }
trigger: { kind: app-stall, hold: 4s }
expect: { kind: measured }
runs: 1";
    fs::write(sandbox.folder.path().join("slow.yaml"), cell).unwrap();
    let run = &json_lines(&sandbox.succeed(&["run", "slow.yaml", "--json"]))[0]["runs"][0];
    assert!(run["failures"].as_u64() > Some(0) && run["unexplained"] == 0, "{run:#}");
}

#[test]
#[ignore = "needs root, and makes a cluster"]
fn quick_holds_and_its_records_are_judged_the_same() {
    let sandbox = Sandbox::new();
    let verdicts = json_lines(&sandbox.succeed(&["run", "quick", "--json"]));
    sandbox.assert_nothing_is_left();
    let names: Vec<_> = verdicts.iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["abrupt-deletion", "graceful-deletion", "reset", "blackhole"]);
    let report = fs::read_to_string(sandbox.folder.path().join("lab-records/report.html")).unwrap();
    assert!(names.iter().all(|name| report.contains(&format!("<h1>{name}</h1>"))));
    for verdict in verdicts {
        assert_holds_with_evidence(&verdict, 3);
        let again = sandbox.succeed(&["judge", "--json", verdict["record"].as_str().unwrap()]);
        assert_eq!(json_lines(&again), [verdict]);
    }
}

#[test]
#[ignore = "needs root, and makes a cluster"]
fn a_kept_nftables_cluster_outlives_an_interrupted_run_and_goes_with_down() {
    let sandbox = Sandbox::new();
    let cell = |name: &str, trigger: &str| {
        let yaml = format!("cluster: {{ mode: nftables }}\ntrigger: {trigger}\nruns: 3");
        fs::write(sandbox.folder.path().join(name), yaml).unwrap();
    };
    cell("deletion.yaml", "{ kind: pod-deletion }");
    cell("cut.yaml", "{ kind: blackhole, hold: 1s }");
    let kubeconfig = String::from_utf8(sandbox.succeed(&["up", "deletion.yaml"]).stdout).unwrap();
    let kubeconfig = Path::new(kubeconfig.trim_end());

    let interrupted = json_lines(&sandbox.interrupt(&["run", "cut.yaml", "--json"], "run 1 of 3"));
    assert_eq!(
        (&interrupted[0]["decision"], &interrupted[0]["counted"]),
        (&"extend".into(), &1.into())
    );
    assert_eq!(
        interrupted[0]["void_runs"].as_array().unwrap().last().unwrap()["reason"],
        "interrupted"
    );

    assert_holds_with_evidence(
        &json_lines(&sandbox.succeed(&["run", "deletion.yaml", "--json"]))[0],
        3,
    );
    assert_requests_in_flight_are_explained(&sandbox);
    guard::assert_cordon_ends_with_killed_runner(&sandbox, kubeconfig);
    run_the_first_examples(|args| sandbox.lab(args), sandbox.folder.path());
    assert!(kubeconfig.exists());
    aim_at_a_kept_cluster(|args| sandbox.lab(args), sandbox.folder.path(), kubeconfig);
    sandbox.succeed(&["down"]);
    assert!(!kubeconfig.exists());
    sandbox.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root, and makes a cluster"]
fn ctrl_c_while_the_cluster_is_made_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.interrupt(&["run", "quick"], "waiting for the nodes");
    sandbox.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root, and starts an engine"]
fn doctor_tries_the_kernel_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let report = String::from_utf8(sandbox.lab(&["doctor"]).output().unwrap().stdout).unwrap();
    assert!(report.contains("ok   probe and gate"), "{report}");
    sandbox.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root"]
fn a_mesh_cell_says_which_parts_to_supply_and_refuses_what_is_none() {
    let sandbox = Sandbox::new();
    let run = |more: &[&str]| {
        let mut lab = sandbox.lab(&[&["run", "ambient-reset", "--json"], more].concat());
        lab.env("LAB_ENGINE", "private").env_remove("LAB_MESH").output().unwrap()
    };
    let skipped = run(&[]);
    let verdict = &json_lines(&skipped)[0];
    assert_eq!((skipped.status.code(), &verdict["decision"]), (Some(3), &"skipped".into()));
    assert!(verdict["why"].as_str().unwrap().contains("mesh.images.ztunnel"), "{verdict}");

    let refused = run(&["--set", "mesh.images.ztunnel=kubeconfig"]);
    let verdict = &json_lines(&refused)[0];
    assert_eq!(refused.status.code(), Some(2));
    assert!(
        verdict["why"].as_str().unwrap().contains("neither a binary nor an archive"),
        "{verdict}"
    );
}

/// The built-in server, packed as a user would pack a program of their own.
fn image_of_a_server() -> Image {
    let (program, mut layer) = (env!("CARGO_BIN_EXE_lab"), Layer::default());
    let libraries = std::process::Command::new("ldd").arg(program).output().unwrap().stdout;
    let libraries = String::from_utf8(libraries).unwrap();
    for path in libraries.split_whitespace().filter(|it| it.starts_with('/')).chain([program]) {
        layer.program(path, fs::read(path).unwrap());
    }
    let entrypoint = [program, "server", "mine", "[{}, null]"].map(String::from).into();
    Image::new("mine:1".into(), layer.tar(), &Process { entrypoint, ..Process::default() })
}

#[test]
#[ignore = "needs root, and makes a cluster"]
fn a_failed_request_to_the_users_service_fails_the_cell_and_no_secret_is_recorded() {
    let sandbox = Sandbox::new();
    let folder = sandbox.folder.path();
    fs::write(folder.join("mine.tar"), image_of_a_server().archive).unwrap();
    let manifests = (fs::read_to_string(NGINX).unwrap())
        .replace("containerPort: 80", "containerPort: 8080")
        .replace("path: /,", "path: /work,");
    fs::write(folder.join("mine.yaml"), manifests).unwrap();

    // The proxy is sure to call the pod after it has stopped.
    let args = "run --set cluster.minSyncPeriod=0s --manifests mine.yaml --load mine.tar --image mine:1 --path /work --env KEY=hunter2 \
                --via proxy --deregistration-delay 1s --runs 1 --shard 1/3 --json";
    let output = sandbox.lab(&Vec::from_iter(args.split(' '))).output().unwrap();
    sandbox.assert_nothing_is_left();
    let [verdict] = &json_lines(&output)[..] else { panic!("{output:?}") };
    assert_eq!(
        (output.status.code(), &verdict["decision"]),
        (Some(1), &"fails".into()),
        "{verdict}"
    );
    assert!(verdict["runs"][0]["causes"].to_string().contains("late_proxy"), "{verdict}");
    let record = fs::read(folder.join(verdict["record"].as_str().unwrap())).unwrap();
    let record = String::from_utf8(zstd::decode_all(&record[..]).unwrap()).unwrap();
    assert!(record.contains(r#""KEY":"(hidden)""#) && !record.contains("hunter2"));
    // kube-proxy replaces the requested 0s by its default.
    let head: Value = serde_json::from_str(record.lines().next().unwrap()).unwrap();
    assert_eq!(head["cell"]["cluster"]["minSyncPeriod"], "1s");
}
