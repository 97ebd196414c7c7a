//! The assembled node image under cgroup v2: its init starts a pod, and an agent works on that.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use lab_image::{
    node::{Origin, assemble, process::run, recipe_digest},
    pins::packaged::KUBERNETES_VERSION,
};
use lab_model::{
    Period,
    act::Restraint,
    event::{Body, Event, NodeEvent, PodEvent},
    protocol::{Command, Target},
};
use tokio::{io::AsyncBufReadExt, process, time::sleep};

use crate::{LAB, Process, Runner, machine, network::Host};

/// The image's files. They are assembled once, and stay in cargo's folder.
async fn image() -> PathBuf {
    let name = format!("node-{}", recipe_digest(KUBERNETES_VERSION).short());
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !root.exists() {
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let archive = assemble(scratch.path(), KUBERNETES_VERSION).await.unwrap();
        let unpacked = scratch.path().join("unpacked");
        unpack(&archive, &unpacked).await;
        fs::rename(unpacked, &root).unwrap();
    }
    let wrapper = root.with_extension("tar");
    fs::write(&wrapper, Origin::Assembled.wrapper().tar()).unwrap();
    unpack(&wrapper, &root).await;
    root
}

async fn unpack(archive: &Path, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let mut tar = process::Command::new("tar");
    run(tar.arg("--numeric-owner").arg("-xf").arg(archive).arg("-C").arg(folder)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_node_image_starts_a_pod_that_an_agent_can_limit_and_kill() {
    let Some(mut machine) = machine() else { return };
    machine.args(["/bin/bash", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/node.sh"), LAB]);
    machine.arg(image().await).args(Origin::Assembled.entrypoint());
    let mut node = Process::start(&Host::new(), &mut machine);
    let mut line = String::new();
    node.stdout.read_line(&mut line).await.unwrap();
    let (id, cpu_max) = line.trim().split_once(' ').expect("the pod never started");
    assert_eq!(cpu_max, "10000 100000", "kubelet limits it to 100m");

    let mut runner = Runner::greet(vec![("node", node)]).await;
    let target = || Target::Container(id.into());
    let restraint = Restraint::Throttle { quota: Period::millis(1), period: Period::millis(50) };
    let tell = async |command| runner.agents.tell_all(&command).await.unwrap();
    tell(Command::Attach { pod: "spinner".into(), target: target() }).await;
    tell(Command::Restrain { target: target(), restraint, hold: Period::seconds(600) }).await;
    sleep(Duration::from_secs(10)).await;
    tell(Command::Heal).await;
    tell(Command::Kill(target())).await;

    let named = |event: &Event| match event.body {
        Body::Pod { netns, what: PodEvent::Named { pid, .. } } => Some((netns, pid)),
        _ => None,
    };
    let (netns, pid) = runner.wait_for(|events| events.iter().find_map(named)).await;
    let killed = Body::Pod { netns, what: PodEvent::Exited { pid, status: 9 } };
    runner.wait_for(|events| events.iter().any(|it| it.body == killed).then_some(())).await;
    let held = Body::Node { node: "node".into(), what: NodeEvent::Released { held: true } };
    assert!(runner.end().await.0.iter().any(|it| it.body == held));
}
