//! Results go to stdout, and progress to stderr. Neither panics if its reader has gone.

use std::{
    fmt::{self, Display},
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
    time::Instant,
};

use lab_driver::atomic_file;
use lab_model::Span;
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::format::{Writer, debug_fn},
    prelude::*,
};

use crate::exit::Failure;

/// `LAB_LOG` takes a filter such as `debug` or `lab_driver=debug`.
pub(crate) fn show_progress() {
    let ours = Targets::new().with_default(Level::WARN).with_target("lab", Level::INFO);
    let filter = std::env::var("LAB_LOG").ok().and_then(|it| it.parse().ok()).unwrap_or(ours);
    // These quote whole answers, with containers' variables or the user's Secrets.
    let filter = filter.with_targets(["bollard", "kube_client"].map(|it| (it, LevelFilter::OFF)));
    let began = Instant::now();
    let line = debug_fn(move |writer: &mut Writer<'_>, field, value: &dyn fmt::Debug| match field
        .name()
    {
        "message" => write!(
            writer,
            "[{:6.1}s] {}",
            began.elapsed().as_secs_f64(),
            inert(format_args!("{value:?}"))
        ),
        _ => Ok(()),
    });
    let layer = tracing_subscriber::fmt::layer()
        .fmt_fields(line)
        .without_time()
        .with_level(false)
        .with_target(false);
    tracing_subscriber::registry()
        .with(layer.log_internal_errors(false).with_writer(io::stderr))
        .with(filter)
        .init();
}

pub(crate) fn print(text: impl Display) -> io::Result<()> {
    unless_reader_left(writeln!(io::stdout(), "{}", inert(text)))
}

/// Replaces `path` atomically. A full disk is the host's failure, and any other error the path's.
pub(crate) fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Failure> {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    unless_reader_left(atomic_file::write(path, contents)).map_err(|error| match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            Failure::broke(format!("cannot write {}: {error}", path.display()))
        }
        _ => Failure::in_file(path, error),
    })
}

/// Prints `text`, unless stdout is the file `written`, which that would corrupt.
pub(crate) fn print_after_writing(written: &Path, text: impl Display) -> io::Result<()> {
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?).metadata()?;
    match fs::metadata(written) {
        Ok(file) if (file.dev(), file.ino()) == (stdout.dev(), stdout.ino()) => {
            tracing::info!("wrote {text}");
            Ok(())
        }
        _ => print(text),
    }
}

/// A reader that has stopped reading, as `head` does, is no error.
pub(crate) fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// As one line of JSON, or for a terminal.
pub(crate) fn print_as(json: bool, result: &(impl Display + Serialize)) -> io::Result<()> {
    if json { print(serde_json::to_string(result)?) } else { print(result) }
}

/// An estimate, no more exact than it is.
pub(crate) fn minutes(span: Span) -> String {
    format!("{:.0} min", (span.as_millis() / 60_000.0).max(1.0))
}

pub(crate) fn complain(message: &str) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "lab: {}", inert(message));
}

/// Names come from records and manifests, and must not steer the terminal.
fn inert(text: impl Display) -> String {
    text.to_string().replace(|it: char| it.is_control() && !matches!(it, '\n' | '\t'), "\u{fffd}")
}
