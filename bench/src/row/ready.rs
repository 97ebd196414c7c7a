//! How soon a cluster is ready, with the agents and the workload's image in its nodes.

use std::{env, fs, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result};

use super::Row;
use crate::{
    Bench,
    cluster::{Cluster, DELETION, folders},
    figure::{Figure, Target},
    process::run,
};

pub(super) const ROW: Row =
    Row { name: "ready", about: "making a cluster of 3 nodes", needs: &[], measure };

/// kind's defaults, but for the number of nodes.
const CONFIG: &str = "kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{ role: control-plane }, { role: worker }, { role: worker }]";
/// A container that keeps the private engine running between the clusters, as a user's would.
const KEEPER: &str = "lab-bench-keeper";

fn measure(bench: &mut Bench) -> Result<()> {
    // This fills the caches.
    run(&mut bench.lab("doctor"))?;
    let rounds = bench.rounds(3, || {
        let cluster = Cluster::up(bench, DELETION)?;
        let (name, from_no_engine) = (cluster.name.clone(), cluster.took);
        let docker = |words: &str| run(on_engine("docker")?.args(words.split(' ')));
        let image = docker(&format!("inspect -f {{{{.Config.Image}}}} {name}-worker"))?.stdout;
        let image = image.trim();
        docker(&format!("run -d --rm --name {KEEPER} --net none --entrypoint sleep {image} 300"))?;
        drop(cluster);
        let own = Cluster::up(bench, DELETION).map(|it| it.took);
        let plain = plain_kind(bench, &name, image);
        // It has the name of lab's cluster, so `lab down` removes it.
        docker(&format!("rm -f {KEEPER}")).and(run(&mut bench.lab("down")))?;
        Ok([own?, plain?, from_no_engine].map(|it| it.as_secs_f64()))
    })?;
    let figure = Figure::new("lab up, s", rounds.iter().map(|it| it[0]));
    let figure = figure.beside("kind create cluster --wait", rounds.iter().map(|it| it[1]));
    bench.report(figure.target(Target::TimesLess(1.0)));
    bench.report(Figure::new("lab up, starting its engine too, s", rounds.iter().map(|it| it[2])));
    Ok(())
}

fn plain_kind(bench: &Bench, name: &str, image: &str) -> Result<Duration> {
    let mut kind = on_engine(cached("tools", "kind-")?)?;
    kind.args(["create", "cluster", "--wait", "3m", "--name", name, "--image", image]);
    kind.arg("--config").arg(bench.file("kind.yaml", CONFIG)?);
    Ok(run(kind.env("HOME", bench.scratch()).env("KIND_EXPERIMENTAL_DOCKER_NETWORK", name))?.wall)
}

/// A program that finds the private engine and its client, and none of the user's settings.
fn on_engine(program: impl Into<PathBuf>) -> Result<Command> {
    let socket = folders()?[0].join("engine/docker.sock");
    let path = [cached("engine", lab_image::pins::packaged::DEBIAN_SUITE)?, "/usr/bin".into()];
    let mut command = Command::new(program.into());
    command.env_clear().env("PATH", env::join_paths(path)?);
    command.env("DOCKER_HOST", format!("unix://{}", socket.display()));
    Ok(command)
}

fn cached(folder: &str, beginning: &str) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folders()?[1].join(folder))?.flatten();
    let found = entries.find(|it| it.file_name().to_string_lossy().starts_with(beginning));
    Ok(found.with_context(|| format!("lab's cache has no {folder}/{beginning}"))?.path())
}
