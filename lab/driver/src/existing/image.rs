//! Writing the lab's image to a file, or pushing it to a registry.

use std::{fs, path::PathBuf};

use lab_image::{
    bundle::Bundle,
    node::{
        AssemblyError, AtPath,
        packages::{HostTool, install_missing},
        process::run,
    },
    toolbox::{self, LOCAL_REPOSITORY},
};
use tokio::process::Command;

use crate::{atomic_file, host::Home};

/// It knows every registry's way of logging in, and takes Docker's credentials.
const SKOPEO: HostTool = HostTool { program: "skopeo", package: "skopeo" };

/// Where the image goes.
#[derive(Clone, Debug)]
pub enum Destination {
    /// An archive, as `docker save` writes it.
    File(PathBuf),
    /// A repository, with or without a tag.
    Registry(String),
}

/// The image in a repository. Its tag is this build's, unless it has a tag or a digest already.
pub(super) fn reference(repository: Option<&str>, build: &str) -> String {
    let repository = repository.unwrap_or(LOCAL_REPOSITORY);
    let is_whole = repository.rsplit('/').next().is_some_and(|name| name.contains(':'));
    if is_whole { repository.into() } else { format!("{repository}:{build}") }
}

/// Gives the reference under which nodes will know it.
pub(crate) async fn deliver(
    home: &Home,
    bundle: &Bundle,
    build: &str,
    destination: &Destination,
) -> Result<String, AssemblyError> {
    let (scratch, cached) = (home.scratch()?, home.cache().join(toolbox::file_name()));
    if !cached.exists() {
        atomic_file::write(&cached, toolbox::assemble(&scratch.path).await?).at(&cached)?;
    }
    let image =
        toolbox::image(fs::read(&cached).at(&cached)?.into(), bundle, reference(None, build));
    let repository = match destination {
        Destination::File(path) => {
            atomic_file::write(path, image.archive).at(path)?;
            return Ok(image.reference);
        }
        Destination::Registry(repository) => repository,
    };
    let whole = scratch.path.join("whole.tar");
    atomic_file::write(&whole, image.archive).at(&whole)?;
    let reference = reference(Some(repository), build);
    install_missing(&[SKOPEO]).await?;
    tracing::info!("pushing {reference}");
    let mut push = Command::new(SKOPEO.program);
    push.args(["copy", "--quiet"])
        .args(is_on_loopback(repository).then_some("--dest-tls-verify=false"));
    push.arg(format!("docker-archive:{}", whole.display())).arg(format!("docker://{reference}"));
    run(&mut push).await?;
    Ok(reference)
}

/// Like Docker, the lab asks no certificate of such a registry.
fn is_on_loopback(repository: &str) -> bool {
    let registry = repository.split_once('/').map_or("", |it| it.0);
    matches!(registry.split(':').next(), Some("localhost" | "127.0.0.1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_no_tag() {
        assert_eq!(reference(Some("localhost:5000/lab"), "b"), "localhost:5000/lab:b");
        for whole in ["localhost:5000/lab:1", "registry.example/lab@sha256:00"] {
            assert_eq!(reference(Some(whole), "b"), whole);
        }
    }

    #[test]
    fn only_loopback_needs_no_certificate() {
        assert!(["localhost/a", "127.0.0.1:5000/a/b"].into_iter().all(is_on_loopback));
        assert!(
            !["localhost.example/a", "localhost:1", "a/localhost"].into_iter().any(is_on_loopback)
        );
    }
}
