//! Tries the lab's program in a container like a node, without the cost of a cluster.

use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, HostConfig};
use bollard::query_parameters::LogsOptions;
use futures::TryStreamExt;
use lab_image::bundle::Bundle;

use super::node::Output;
use super::resources::Throwaway;
use super::{ClusterError, Tools};
use crate::host::Engine;

/// Runs the bundle with `args` in a privileged container of the node image that has no network,
/// and returns its stdout. The container is removed afterwards.
pub async fn run_in_trial_container(
    engine: &Engine,
    tools: &Tools,
    bundle: &Bundle,
    args: &[&str],
) -> Result<String, ClusterError> {
    let host_config = HostConfig {
        privileged: Some(true),
        network_mode: Some("none".to_owned()),
        // The engine's default driver may be one whose logs cannot be read back.
        log_config: Some(bollard::models::HostConfigLogConfig {
            typ: Some("json-file".to_owned()),
            config: None,
        }),
        ..Default::default()
    };
    let settings = ContainerCreateBody {
        image: Some(tools.image.wrapped.clone()),
        entrypoint: Some(bundle.command()),
        cmd: Some(args.iter().map(|&word| word.to_owned()).collect()),
        host_config: Some(host_config),
        ..Default::default()
    };
    let docker = engine.docker();
    let run = |id: String| async move {
        docker.start_container(&id, None).await?;
        let code = match docker.wait_container(&id, None).try_next().await {
            Ok(ended) => ended.map(|ended| ended.status_code),
            Err(Error::DockerContainerWaitError { code, .. }) => Some(code),
            Err(error) => return Err(error.into()),
        };
        let both = LogsOptions { stdout: true, stderr: true, ..Default::default() };
        let output = Output::collect(docker.logs(&id, Some(both))).await?;
        output.into_stdout(code, "a trial container", &[&["lab"], args].concat())
    };
    Throwaway { engine, settings, files: bundle.tar() }.with(run).await
}
