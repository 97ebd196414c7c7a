//! Writing man pages into a directory that may hold the user's files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::Command;
use clap_mangen::Man;

use crate::{exit::Failure, output::write_file};

struct Page {
    path: PathBuf,
    text: String,
    /// The current contents of `path`.
    previous: Option<Vec<u8>>,
}

/// Writes nothing if any page would replace a file that `lab man` did not generate.
pub(super) fn write_pages(root: Command, directory: &Path) -> Result<(), Failure> {
    fs::create_dir_all(directory).map_err(|error| Failure::in_file(directory, error))?;
    let mut root = root.disable_help_subcommand(true);
    root.build();
    let pages = list_commands(&root).into_iter().map(|command| Page::render(command, directory));
    pages.collect::<Result<Vec<_>, _>>()?.iter().try_for_each(Page::write)
}

fn list_commands(command: &Command) -> Vec<&Command> {
    let visible = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    visible.flat_map(list_commands).chain([command]).collect()
}

impl Page {
    fn render(command: &Command, directory: &Path) -> Result<Self, Failure> {
        let (man, mut text) = (Man::new(command.clone()), Vec::new());
        man.render(&mut text)?;
        let path = directory.join(man.get_filename());
        let previous = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            other => Some(other.map_err(|error| Failure::in_file(&path, error))?),
        };
        let text = String::from_utf8_lossy(&text).into_owned();
        // Every version writes the same preamble and title, up to the quoted version.
        let header = text.split('"').next().unwrap_or_default();
        if previous.as_ref().is_some_and(|bytes| !bytes.starts_with(header.as_bytes())) {
            let problem = "it exists and `lab man` did not generate it, so no page was written";
            return Err(Failure::in_file(&path, problem));
        }
        Ok(Self { path, text, previous })
    }

    /// A page that differs is from another version or was edited, and is kept as `NAME~N.1`.
    fn write(&self) -> Result<(), Failure> {
        if let Some(previous) = &self.previous {
            if previous == self.text.as_bytes() {
                return Ok(());
            }
            let name = self.path.file_stem().unwrap_or_default().display();
            let mut backups = (1..).map(|n: u32| self.path.with_file_name(format!("{name}~{n}.1")));
            let backup = backups.find(|path| path.symlink_metadata().is_err());
            let backup = backup.expect("the range is unbounded");
            write_file(&backup, previous)?;
            tracing::info!("the previous {} is now {}", self.path.display(), backup.display());
        }
        write_file(&self.path, &self.text)
    }
}
