//! The guard's cleanup after SIGKILL to the runner.

use std::{
    fs,
    io::{BufRead, BufReader, Lines},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, ChildStderr, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use super::{Sandbox, plain::succeed};

/// A `lab run` in its own process group. Dropping it kills the group.
pub(super) struct Runner {
    child: Child,
    stderr: Lines<BufReader<ChildStderr>>,
}

impl Runner {
    /// Returns once a line of the debug log contains `text`.
    pub(super) fn spawn_until(mut command: Command, text: &str) -> Self {
        command.env("LAB_LOG", "lab_driver=debug").process_group(0).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut runner =
            Self { stderr: BufReader::new(child.stderr.take().unwrap()).lines(), child };
        assert!(runner.stderr.any(|line| line.unwrap().contains(text)), "it ended before `{text}`");
        runner
    }

    fn get_pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(super) fn kill_guard(&self) {
        let pid = self.get_pid();
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        kill(Pid::from_raw(children.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    }

    /// Returns the rest of stderr, which stays open until the guard has exited too.
    pub(super) fn kill_and_wait_for_guard(mut self) -> Vec<String> {
        killpg(self.get_pid(), Signal::SIGKILL).unwrap();
        self.stderr.by_ref().map(Result::unwrap).collect()
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let _ = killpg(self.get_pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// Needs a kept cluster in nftables mode.
pub(super) fn assert_cordon_ends_with_killed_runner(sandbox: &Sandbox, kubeconfig: &Path) {
    let kubeconfig = fs::read_to_string(kubeconfig).unwrap();
    let cluster = kubeconfig.lines().find_map(|line| line.strip_prefix("current-context: kind-"));
    let run_kubectl = |args: &str| {
        let node = format!("{}-control-plane", cluster.unwrap());
        let kubectl = ["exec", &node, "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"];
        succeed(sandbox.build_engine_command("docker").args(kubectl).args(args.split(' ')), "")
    };
    let count_cordons_and_deployments = || {
        ["nodes --field-selector=spec.unschedulable=true", "deployments --namespace=lab"]
            .map(|query| run_kubectl(&format!("get {query} --output=name")).lines().count())
    };
    let command = sandbox.lab(&["run", "node-drain", "--set", "cluster.mode=nftables"]);
    let runner = Runner::spawn_until(command, "the trigger has fired");
    kill(runner.get_pid(), Signal::SIGSTOP).unwrap();
    assert_eq!(count_cordons_and_deployments(), [1, 1]);
    let log = runner.kill_and_wait_for_guard();
    assert_eq!(count_cordons_and_deployments(), [0, 0], "{log:#?}");
}
