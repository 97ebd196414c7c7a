//! Runs the host's programs, so that a failure says why and a cancelled one leaves no process.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, io};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// How much of a failed program's output its error keeps.
const LINES_OF_EVIDENCE: usize = 30;

/// Why a program gave no result.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    /// It could not be started or awaited.
    #[error("cannot run `{program}`")]
    Start {
        /// The program.
        program: String,
        /// What the system said.
        source: io::Error,
    },
    /// It ran and failed.
    #[error("`{program}` failed ({status}):\n{output}")]
    Failed {
        /// The program.
        program: String,
        /// How it ended.
        status: ExitStatus,
        /// The last lines that it printed.
        output: String,
    },
}

/// `PATH`, followed by the system folders that an ordinary user's may lack.
pub fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from)).collect()
}

/// Where `program` is installed.
pub fn find(program: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The end of a program's output, where the cause of a failure usually is.
pub fn last_lines(output: &str) -> String {
    let lines: Vec<_> = output.trim().lines().collect();
    lines[lines.len().saturating_sub(LINES_OF_EVIDENCE)..].join("\n")
}

/// Runs `command` and returns its stdout. Dropping the future kills it and its descendants.
pub async fn run(command: &mut Command) -> Result<String, ProcessError> {
    run_listening(command, |_| ()).await
}

/// Like [`run`], and tells `listener` each line of its stderr as that comes.
pub async fn run_listening(
    command: &mut Command,
    listener: impl FnMut(&str),
) -> Result<String, ProcessError> {
    let child = start(command)?;
    let mut group = KillOnDrop(child.id().map(|id| Pid::from_raw(id.cast_signed())));
    let result = finish(command, child, listener).await;
    group.0 = None;
    result
}

/// Like [`run`], for a program that must not be cut short: it goes on if the future is dropped.
pub async fn run_to_end(command: &mut Command) -> Result<String, ProcessError> {
    let child = start(command)?;
    finish(command, child, |_| ()).await
}

/// The shared libraries that `files` load, on this host or in the system unpacked at `root`.
pub async fn libraries(
    root: Option<&Path>,
    files: &[impl AsRef<OsStr>],
) -> Result<BTreeSet<PathBuf>, ProcessError> {
    // ldd fails on static programs and on data, which need nothing.
    let script = r#"for file; do ldd "$file" 2>/dev/null || :; done"#;
    let mut shell = Command::new(if root.is_some() { "chroot" } else { "env" });
    let listed = run(shell.args(root).args(["/bin/sh", "-c", script, "sh"]).args(files)).await?;
    Ok(listed.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect())
}

struct KillOnDrop(Option<Pid>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            // This fails only if the group has already ended.
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

fn name_of(command: &Command) -> String {
    command.as_std().get_program().display().to_string()
}

fn start(command: &mut Command) -> Result<Child, ProcessError> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    command.spawn().map_err(|source| ProcessError::Start { program: name_of(command), source })
}

async fn finish(
    command: &Command,
    mut child: Child,
    mut listener: impl FnMut(&str),
) -> Result<String, ProcessError> {
    let (program, mut stderr) = (name_of(command), String::new());
    let mut lines = BufReader::new(child.stderr.take().expect("it is piped")).split(b'\n');
    let listen = async {
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line) + "\n";
            listener(&line);
            stderr += &line;
        }
        Ok(())
    };
    let ended = match tokio::try_join!(child.wait_with_output(), listen) {
        Ok((ended, ())) => ended,
        Err(source) => return Err(ProcessError::Start { program, source }),
    };
    let stdout = String::from_utf8_lossy(&ended.stdout);
    if ended.status.success() {
        return Ok(stdout.into_owned());
    }
    let output = last_lines(&(stdout + stderr.as_str()));
    Err(ProcessError::Failed { program, status: ended.status, output })
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::unix::pipe;

    use super::*;

    #[tokio::test]
    async fn a_failure_keeps_what_the_program_said() {
        let mut failing = Command::new("sh");
        let error = run(failing.args(["-c", "echo no room >&2; exit 3"])).await.unwrap_err();
        assert_eq!(error.to_string(), "`sh` failed (exit status: 3):\nno room");
    }

    #[tokio::test]
    async fn dropping_a_run_kills_the_descendants_too() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut from_grandchild = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();

        let mut shell = Command::new("sh");
        shell.args(["-c", r#"(echo; sleep 20; echo survived) >"$0" & wait"#]).arg(&fifo);
        tokio::select! {
            ended = run(&mut shell) => panic!("ended early: {ended:?}"),
            started = from_grandchild.read_u8() => started.unwrap(),
        };

        let mut rest = String::new();
        from_grandchild.read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "");
    }
}
