//! The release archive, laid out to be unpacked into a prefix such as `/usr/local`.

mod notices;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    shell::{Run, cargo, root},
    tools,
};

const DOCUMENTS: [&str; 7] =
    ["README.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE", "docs", "examples", "records"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/lab"),
    ("zsh", "share/zsh/site-functions/_lab"),
    ("fish", "share/fish/vendor_completions.d/lab.fish"),
];

pub(crate) fn archive() -> Result<PathBuf> {
    tools::ensure_programs(tools::FOR_BUILDING)?;
    cargo(["build", "--release", "--locked", "--package", "lab"]).run()?;
    let workspace = notices::metadata("Cargo.toml")?;
    let target = Path::new(workspace["target_directory"].as_str().context("no target folder")?);
    let name = format!("lab-{}-linux-{}", env!("CARGO_PKG_VERSION"), env::consts::ARCH);
    let out = target.join("dist");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    lay_out(&target.join("release/lab"), &out.join(&name))?;

    let archive = format!("{name}.tar.gz");
    Command::new("tar")
        .args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,go-w"])
        .args(["-czf", &archive, &name])
        .current_dir(&out)
        .run()?;
    let sum = Command::new("sha256sum").arg(&archive).current_dir(&out).read()?;
    fs::write(out.join(format!("{archive}.sha256")), sum + "\n")?;
    Ok(out.join(archive))
}

fn lay_out(lab: &Path, prefix: &Path) -> Result<()> {
    let place = |path: &str| -> Result<PathBuf> {
        let path = prefix.join(path);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(path)
    };
    fs::copy(lab, place("bin/lab")?)?;
    Command::new(lab).arg("man").arg(prefix.join("share/man/man1")).run()?;
    for (shell, path) in COMPLETIONS {
        fs::write(place(path)?, Command::new(lab).args(["completions", shell]).read()? + "\n")?;
    }
    fs::write(place("share/doc/lab/THIRD-PARTY-NOTICES")?, notices::text()?)?;
    let documents = prefix.join("share/doc/lab");
    Command::new("cp").arg("-r").args(DOCUMENTS).arg(documents).current_dir(root()).run()
}
