//! A cluster that kind makes by itself, on the private engine and from the sealed node image.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use lab_driver::{
    cluster::Tools,
    host::{Engine, Home},
};

use super::Sandbox;

pub(super) const CONTEXT: &str = "kind-kind";
pub(super) const NODES: [&str; 2] = ["kind-control-plane", "kind-worker"];
const CONFIG: &str = "{ kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [role: control-plane, role: worker] }";

pub(super) struct Plain<'a> {
    sandbox: &'a Sandbox,
    pub(super) home: Home,
    tools: Tools,
}

impl<'a> Plain<'a> {
    pub(super) fn create(sandbox: &'a Sandbox) -> Self {
        let cache = Home::from_env().unwrap().cache().to_owned();
        let home = Home::at(&cache, &sandbox.folder.path().join("lab")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let tools = runtime.block_on(async {
            let engine = Engine::start_private(&home).await.unwrap();
            Tools::acquire(&home, &engine, None).await.unwrap()
        });
        let plain = Self { sandbox, home, tools };
        let create =
            ["create", "cluster", "-q", "--config", "-", "--image", plain.tools.node_image()];
        succeed(plain.tool(plain.tools.kind()).args(create), CONFIG);
        plain
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.sandbox.folder.path().join(name)
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.sandbox.get_engine_socket()
    }

    /// With the engine's client, and the administrator's kubeconfig.
    fn tool(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.sandbox.build_engine_command(program);
        command.env("KUBECONFIG", self.file("admin")).env("HOME", self.file(""));
        command
    }

    pub(super) fn docker(&self) -> Command {
        self.tool("docker")
    }

    pub(super) fn load(&self, archive: &Path) {
        for node in NODES {
            let mut import = self.docker();
            import.args(["exec", "-i", node, "ctr", "--namespace=k8s.io", "images", "import", "-"]);
            assert!(import.stdin(fs::File::open(archive).unwrap()).status().unwrap().success());
        }
    }

    #[track_caller]
    pub(super) fn shell(&self, node: &str, script: &str, input: &str) -> String {
        succeed(self.docker().args(["exec", "-i", node, "sh", "-ec", script]), input)
    }

    #[track_caller]
    pub(super) fn kubectl(&self, args: &str, input: &str) -> String {
        self.shell(
            NODES[0],
            &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {args}"),
            input,
        )
    }

    /// The lab as one of the kubeconfigs' users, where the API server's port is. `wrapper` runs it.
    pub(super) fn lab(&self, user: &str, wrapper: &[&str], args: &str) -> Command {
        let daemon = fs::read_to_string(self.home.state().join("engine/docker.pid")).unwrap();
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{daemon}/ns/net")).args(wrapper);
        command.arg(env!("CARGO_BIN_EXE_lab")).args(args.split(' ')).args(["--context", CONTEXT]);
        command.env("KUBECONFIG", self.file(user)).env("XDG_STATE_HOME", self.file(""));
        command.current_dir(self.file(""));
        command
    }
}

impl Drop for Plain<'_> {
    fn drop(&mut self) {
        let _ = self.tool(self.tools.kind()).args(["delete", "cluster"]).status();
        let _ = self.docker().args(["network", "rm", "kind"]).status();
    }
}

/// Gives its stdout.
#[track_caller]
pub(super) fn succeed(command: &mut Command, input: &str) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
