//! A Debian kernel, unpacked into the cache and never installed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::empty_folder;
use crate::{shell::Run, tools};

pub(super) struct Kernel {
    /// What `uname -r` says.
    pub(super) release: String,
    /// The folder that holds `boot` and `lib/modules`.
    pub(super) root: PathBuf,
}

impl Kernel {
    /// The kernel of a Debian suite, which is downloaded once.
    pub(super) fn of(suite: &str) -> Result<Self> {
        let root = tools::cache()?.join(format!("linux-{suite}"));
        if !root.exists() {
            let scratch = root.with_extension("partial");
            empty_folder(&scratch)?;
            fs::rename(unpack(&download(suite, &scratch)?, &scratch)?.root, &root)?;
            fs::remove_dir_all(scratch)?;
        }
        Self::at(root)
    }

    fn at(root: PathBuf) -> Result<Self> {
        let modules = fs::read_dir(root.join("lib/modules"))?.next().context("no modules")??;
        Ok(Self { release: modules.file_name().to_string_lossy().into(), root })
    }

    pub(super) fn image(&self) -> PathBuf {
        self.root.join(format!("boot/vmlinuz-{}", self.release))
    }

    /// The files of these modules and of those that they need, in an order that loads.
    pub(super) fn module_files(&self, modules: &[&str]) -> Result<Vec<PathBuf>> {
        let steps = Command::new("/sbin/modprobe")
            .args(["--show-depends", "--all", "--set-version", &self.release, "--dirname"])
            .arg(&self.root)
            .args(modules)
            .read()?;
        let mut files = Vec::new();
        for file in steps.lines().filter_map(|step| step.trim().strip_prefix("insmod ")) {
            if !files.contains(&file.into()) {
                files.push(file.into());
            }
        }
        Ok(files)
    }
}

/// Gets the package with sources and lists of its own, which leaves the host's apt as it was.
fn download(suite: &str, folder: &Path) -> Result<PathBuf> {
    let mirrors = Command::new("apt-get")
        .args(["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"])
        .read()?;
    let mirror = mirrors.lines().next().context("apt knows no Debian mirror: `apt-get update`")?;
    fs::write(folder.join("sources.list"), format!("deb [arch=amd64] {mirror} {suite} main\n"))?;
    fs::create_dir_all(folder.join("lists/partial"))?;
    let apt = |program| {
        let here = folder.display();
        let mut apt = Command::new(program);
        apt.current_dir(folder).args([
            format!("-oDir::Etc::SourceList={here}/sources.list"),
            format!("-oDir::Etc::SourceParts={here}/none"),
            format!("-oDir::State::Lists={here}/lists"),
            "-oDir::State::Status=/dev/null".into(),
            format!("-oDir::Cache={here}"),
        ]);
        apt
    };
    apt("apt-get").args(["-qq", "update"]).run()?;
    let needs =
        apt("apt-cache").args(["depends", "linux-image-amd64"]).env("LC_ALL", "C").read()?;
    let mut needs = needs.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
    let package = needs.find(|it| it.starts_with("linux-image-")).context("no kernel package")?;
    apt("apt-get").args(["-qq", "download", package]).run()?;
    let mut files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    files.find(|it| it.extension().is_some_and(|it| it == "deb")).context("apt got no package")
}

fn unpack(package: &Path, folder: &Path) -> Result<Kernel> {
    let root = folder.join("root");
    Command::new("dpkg-deb").arg("--extract").args([package, &root]).run()?;
    // Newer packages keep their modules under /usr, where older module tools do not look.
    if !root.join("lib").exists() {
        std::os::unix::fs::symlink("usr/lib", root.join("lib"))?;
    }
    let kernel = Kernel::at(root)?;
    Command::new("/sbin/depmod").arg("--basedir").arg(&kernel.root).arg(&kernel.release).run()?;
    Ok(kernel)
}
