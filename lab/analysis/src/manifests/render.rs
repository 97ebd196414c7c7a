//! Rendering Helm charts and kustomizations with the programs on `PATH`.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Command,
};

use super::ManifestError;

/// Programs with their subcommands, in order of preference.
type Renderers = &'static [(&'static str, &'static str)];

const HELM: Renderers = &[("helm", "template")];
const KUSTOMIZE: Renderers = &[("kustomize", "build"), ("kubectl", "kustomize")];
const MARKER_FILES: [(&str, Renderers); 4] = [
    ("Chart.yaml", HELM),
    ("kustomization.yaml", KUSTOMIZE),
    ("kustomization.yml", KUSTOMIZE),
    ("Kustomization", KUSTOMIZE),
];

/// A chart or a kustomization.
pub(super) struct Source {
    path: PathBuf,
    renderers: Renderers,
}

impl Source {
    /// `path` may be its directory, its marker file, or a chart's archive.
    pub(super) fn detect(path: &Path) -> Option<Self> {
        // The prefix keeps a relative path from being read as a flag or as Helm's `REPOSITORY/CHART`.
        let path = Path::new(".").join(path.strip_prefix(".").unwrap_or(path));
        if path.is_file() && path.extension().is_some_and(|extension| extension == "tgz") {
            return Some(Self { path, renderers: HELM });
        }
        MARKER_FILES.iter().find_map(|&(marker, renderers)| {
            let directory = if path.ends_with(marker) { path.parent()? } else { &path };
            directory.join(marker).is_file().then(|| Self { path: directory.into(), renderers })
        })
    }

    pub(super) fn render(&self) -> Result<Vec<u8>, ManifestError> {
        for &(program, subcommand) in self.renderers {
            let problem = match Command::new(program).arg(subcommand).arg(&self.path).output() {
                Ok(output) if output.status.success() => return Ok(output.stdout),
                Ok(output) => {
                    let stderr = String::from_utf8_lossy(&output.stderr);
                    format!("`{program}` failed ({}):\n{}", output.status, stderr.trim())
                }
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => format!("cannot run `{program}`: {error}"),
            };
            return Err(self.build_error((program, subcommand), &problem));
        }
        let preferred @ (program, _) = self.renderers[0];
        Err(self.build_error(preferred, &format!("`{program}` is not on PATH")))
    }

    fn build_error(&self, (program, subcommand): (&str, &str), problem: &str) -> ManifestError {
        let location = self.path.display().to_string();
        let problem = format!(
            "{problem}\nrender it with `{program} {subcommand} {location}`, and pipe that into `--manifests -`"
        );
        ManifestError::At { place: location, problem }
    }
}
