//! `lab completions`, `lab man` and `lab --version`

mod man_pages;

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use lab_analysis::record;
use lab_image::pins::{self, ImagePin, packaged};

use crate::{
    Cli,
    exit::{Exit, Outcome},
    output::print,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Subcommand)]
pub(crate) enum Manual {
    /// Print a script with which a shell completes commands and flags
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// Where to, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

impl Manual {
    pub(crate) fn execute(self) -> Outcome {
        let all = Cli::command();
        match self {
            Self::Completions { shell } => {
                // The generator would offer the hidden commands too.
                let shown = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
                let mut shown = clap::Command::new("lab").version(VERSION).subcommands(shown);
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut shown, "lab", &mut script);
                print(String::from_utf8_lossy(&script).trim_end())?;
            }
            Self::Man { folder } => man_pages::write_pages(all.long_version(None), &folder)?,
        }
        Ok(Exit::Success)
    }
}

/// The version, and that of all which the lab fetches.
pub(crate) fn version_with_pins() -> &'static str {
    let image = |it: ImagePin| format!("{}:{}@sha256:{}", it.repository, it.tag, it.sha256);
    let assembled = format!(
        "Kubernetes {}, kind {}, CoreDNS {}, Debian {}",
        packaged::KUBERNETES_VERSION,
        packaged::KIND_VERSION,
        packaged::COREDNS_VERSION,
        packaged::DEBIAN_SUITE,
    );
    let rows = [("records", record::FORMAT.into()), ("kind", pins::KIND_VERSION.into())]
        .into_iter()
        .chain(pins::NODE_IMAGES.map(|it| ("node", image(it))))
        .chain([
            ("assembled node", assembled),
            ("Redis", image(pins::REDIS_IMAGE)),
            ("Istio", pins::ISTIO_VERSION.into()),
        ]);
    rows.fold(VERSION.to_owned(), |text, (name, pin)| format!("{text}\n{name:16}{pin}")).leak()
}
