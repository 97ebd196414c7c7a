//! Runs commands in a node.

use std::io;
use std::pin::Pin;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, TryStreamExt, future};
use lab_image::node::process::last_lines;
use lab_image::oci::Image;
use lab_model::NodeName;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf};
use tokio_util::io::StreamReader;

use super::ClusterError;

const READ_BUFFER: usize = 64 << 10;

/// One node of the cluster.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name in Kubernetes, which is also its container's.
    pub name: NodeName,
    docker: Docker,
}

/// The pipes of a process in a node. Its stderr is logged while `stdout` is read.
pub struct Exec {
    /// Shutting this down gives the process end of file.
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    /// Ends when the process does.
    pub stdout: Pin<Box<dyn AsyncRead + Send>>,
}

struct Started {
    id: String,
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: BoxStream<'static, Result<LogOutput, Error>>,
}

impl Node {
    pub(super) fn new(name: NodeName, docker: Docker) -> Self {
        Self { name, docker }
    }

    /// Starts a long-lived process, as root.
    pub async fn exec(&self, command: &[String]) -> Result<Exec, ClusterError> {
        let Started { input, output, .. } = self.start(command.to_vec()).await?;
        let mut stderr = StderrLog { node: self.name.clone(), unfinished: Vec::new() };
        let stdout = output.map_err(io::Error::other).try_filter_map(move |frame| {
            future::ok(match frame {
                LogOutput::StdErr { message } => {
                    stderr.write(&message);
                    None
                }
                other => Some(other.into_bytes()),
            })
        });
        Ok(Exec { stdin: input, stdout: Box::pin(StreamReader::new(stdout)) })
    }

    /// Runs a command to its end, as root, and returns its stdout.
    pub async fn run(&self, command: &[&str]) -> Result<String, ClusterError> {
        self.run_with_input(command, Bytes::new()).await
    }

    /// Like [`Self::run`], with `stdin` as the command's input.
    pub async fn run_with_input(
        &self,
        command: &[&str],
        stdin: Bytes,
    ) -> Result<String, ClusterError> {
        self.run_reading(command, &stdin[..]).await
    }

    async fn run_reading(
        &self,
        command: &[&str],
        stdin: impl AsyncRead + Unpin,
    ) -> Result<String, ClusterError> {
        let words = command.iter().map(|&word| word.to_owned()).collect();
        let Started { id, mut input, output } = self.start(words).await?;
        let feed = async {
            let copied =
                copy_buf(&mut BufReader::with_capacity(READ_BUFFER, stdin), &mut input).await;
            input.shutdown().await.and(copied)
        };
        // A command may stop reading early. Its exit code says whether that was a failure.
        let (_, output) = tokio::join!(feed, Output::collect(output));
        let code = self.docker.inspect_exec(&id).await?.exit_code;
        output?.into_stdout(code, self.name.as_str(), command)
    }

    /// Loads an image into the node's containerd.
    pub(super) async fn import(&self, image: &Image) -> Result<(), ClusterError> {
        self.import_from(&image.archive[..], &[]).await
    }

    /// The same for an archive of any size, with flags for `ctr`.
    pub(super) async fn import_from(
        &self,
        archive: impl AsyncRead + Unpin,
        flags: &[&str],
    ) -> Result<(), ClusterError> {
        let import =
            [&["ctr", "--namespace", "k8s.io", "images", "import"], flags, &["-"]].concat();
        self.run_reading(&import, archive).await.map(drop)
    }

    async fn start(&self, command: Vec<String>) -> Result<Started, Error> {
        let config = ExecConfig {
            cmd: Some(command),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let id = self.docker.create_exec(self.name.as_str(), config).await?.id;
        let options = StartExecOptions { output_capacity: Some(READ_BUFFER), ..Default::default() };
        match self.docker.start_exec(&id, Some(options)).await? {
            StartExecResults::Attached { input, output } => Ok(Started { id, input, output }),
            StartExecResults::Detached => unreachable!("an exec detaches only when asked to"),
        }
    }
}

/// Logs a process's stderr a line at a time, however the engine splits it.
struct StderrLog {
    node: NodeName,
    unfinished: Vec<u8>,
}

impl StderrLog {
    fn write(&mut self, bytes: &[u8]) {
        self.unfinished.extend_from_slice(bytes);
        let Some(end) = self.unfinished.iter().rposition(|&byte| byte == b'\n') else { return };
        let finished: Vec<_> = self.unfinished.drain(..=end).collect();
        for line in String::from_utf8_lossy(&finished).lines().filter(|line| !line.is_empty()) {
            tracing::warn!("{}: {line}", self.node);
        }
    }
}

impl Drop for StderrLog {
    fn drop(&mut self) {
        self.write(b"\n");
    }
}

/// All that a finished command printed.
#[derive(Default)]
pub(super) struct Output {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Output {
    pub(super) async fn collect(
        frames: impl Stream<Item = Result<LogOutput, Error>>,
    ) -> Result<Self, Error> {
        let add = |mut output: Self, frame| {
            match frame {
                LogOutput::StdErr { message } => output.stderr.extend(message),
                other => output.stdout.extend(other.into_bytes()),
            }
            future::ok(output)
        };
        frames.try_fold(Self::default(), add).await
    }

    /// Its stdout if `code` means success, or else an error with what it said.
    pub(super) fn into_stdout(
        self,
        code: Option<i64>,
        container: &str,
        command: &[&str],
    ) -> Result<String, ClusterError> {
        if code == Some(0) {
            return Ok(String::from_utf8_lossy(&self.stdout).into_owned());
        }
        // The engine reports a program that it could not start on stdout.
        let said = if self.stderr.is_empty() { self.stdout } else { self.stderr };
        Err(ClusterError::Command {
            container: container.to_owned(),
            command: command.join(" "),
            code: code.unwrap_or(-1),
            stderr: last_lines(&String::from_utf8_lossy(&said)),
        })
    }
}
