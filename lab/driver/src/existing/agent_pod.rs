//! Runs commands in the agent's pod on a node, through the API server.

use std::io;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{AttachParams, AttachedProcess},
};
use lab_image::node::process::last_lines;
use lab_model::NodeName;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::{io::InspectReader, task::AbortOnDropHandle};

use super::ContextError;
use crate::{cluster::Exec, pod::containers};

const BUFFER: usize = 64 << 10;
const PIPED: &str = "the pipe was asked for";

#[derive(Clone)]
pub(crate) struct AgentPod {
    pub(crate) node: NodeName,
    name: String,
    pods: Api<Pod>,
}

impl AgentPod {
    /// `None` unless it runs.
    pub(super) fn new(pods: &Api<Pod>, pod: &Pod) -> Option<Self> {
        containers(pod).next()?.state.as_ref()?.running.as_ref()?;
        let node = pod.spec.as_ref()?.node_name.as_deref()?.into();
        let is_staying = pod.metadata.deletion_timestamp.is_none();
        is_staying.then(|| Self { node, name: pod.name_any(), pods: pods.clone() })
    }

    /// Starts a long-lived process. It gets end of file when its pipes are dropped.
    pub(crate) async fn exec(&self, command: &[String]) -> Result<Exec, ContextError> {
        let mut process = self.start(command, true).await?;
        let (stdin, stdout) = (process.stdin().expect(PIPED), process.stdout().expect(PIPED));
        let (node, mut lines) =
            (self.node.clone(), BufReader::new(process.stderr().expect(PIPED)).lines());
        let connection = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                tracing::warn!("{node}: {line}");
            }
            process.join().await
        }));
        let stdout = InspectReader::new(stdout, move |_| _ = &connection);
        Ok(Exec { stdin: Box::pin(stdin), stdout: Box::pin(stdout) })
    }

    /// Runs a command to its end, and returns its stdout.
    pub(crate) async fn run(&self, command: &[String]) -> Result<String, ContextError> {
        let failed = |why| ContextError::Command {
            node: self.node.clone(),
            command: command.join(" "),
            why,
        };
        let mut process = self.start(command, false).await?;
        let status = process.take_status().expect(PIPED);
        let (stdout, stderr) = (process.stdout().expect(PIPED), process.stderr().expect(PIPED));
        let (stdout, stderr) =
            tokio::try_join!(text(stdout), text(stderr)).map_err(|it| failed(it.to_string()))?;
        match status.await {
            Some(status) if status.status.as_deref() == Some("Success") => Ok(stdout),
            _ if !stderr.is_empty() => Err(failed(last_lines(&stderr))),
            status => {
                Err(failed(status.and_then(|it| it.message).unwrap_or("its pipe broke".into())))
            }
        }
    }

    async fn start(&self, command: &[String], has_input: bool) -> kube::Result<AttachedProcess> {
        let pipes = AttachParams::default().stdin(has_input);
        let pipes = pipes.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER);
        self.pods.exec(&self.name, command.to_vec(), &pipes).await
    }
}

async fn text(mut pipe: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
