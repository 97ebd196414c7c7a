//! Assembles the base of a node image from Debian and conda-forge packages.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::packages::{self, MMDEBSTRAP, Variant};
use super::process::run;
use super::system_images::{RECIPES, SANDBOX};
use super::{AssemblyError, AtPath};
use crate::oci::{Digest, Layer, PATH_VARIABLE};
use crate::pins::packaged::{COREDNS_VERSION, DEBIAN_SUITE};

const NODE_PACKAGES: &[&str] = &[
    "catatonit",
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "ipset",
    "iptables",
    "mount",
    "nftables",
    "procps",
    "runc",
];
/// Packages that only the system images take files from.
const EXTRA_PACKAGES: &[&str] = &["busybox-static", "etcd-server"];
const NODE_PROGRAMS: &[&str] = &["kubeadm", "kubectl", "kubelet"];
const CONTAINERD_CONFIG: &str = include_str!("assets/containerd.toml");
const FINISH_SCRIPT: &str = include_str!("assets/finish.sh");

/// Names what [`assemble`] makes: it changes with any pin, package list, recipe or script.
pub fn recipe_digest(kubernetes: &str) -> Digest {
    let pins = [DEBIAN_SUITE, kubernetes, COREDNS_VERSION];
    let lists = [NODE_PACKAGES, EXTRA_PACKAGES, NODE_PROGRAMS];
    Digest::of(format!("{:?}", (pins, lists, RECIPES, CONTAINERD_CONFIG, FINISH_SCRIPT)))
}

/// Assembles a node's file system in the empty folder `scratch`, and returns its tar archive there.
pub async fn assemble(scratch: &Path, kubernetes: &str) -> Result<PathBuf, AssemblyError> {
    if !nix::unistd::geteuid().is_root() {
        return Err(AssemblyError::NotRoot);
    }
    tracing::info!("fetching the packages of a Kubernetes {kubernetes} node (once)");
    let unpacked = Unpacked::fetch(scratch, kubernetes).await?;
    let root = &unpacked.node;

    tracing::info!("assembling the node image");
    for name in NODE_PROGRAMS {
        packages::copy_program(&unpacked.conda_program(name), &root.join("usr/bin").join(name))?;
    }
    let listed = run(isolated(root)
        .args(["kubeadm", "config", "images", "list", "--kubernetes-version"])
        .arg(kubernetes))
    .await?;
    for recipe in RECIPES {
        let image = recipe.build(reference_of(recipe.component, &listed)?, &unpacked).await?;
        let path = format!("/kind/images/{}.tar", recipe.component);
        add_files(root, Layer::default().file(path, image.archive))?;
    }
    let containerd = CONTAINERD_CONFIG.replace("SANDBOX_IMAGE", reference_of(SANDBOX, &listed)?);
    add_files(
        root,
        Layer::default()
            .file("/etc/containerd/config.toml", containerd)
            .file("/kind/version", format!("v{kubernetes}")),
    )?;
    run(isolated(root).args(["bash", "-c", FINISH_SCRIPT])).await?;

    archive(root, scratch).await
}

/// Assembles Redis's file system from Debian's package, like [`assemble`].
pub async fn assemble_redis(scratch: &Path) -> Result<PathBuf, AssemblyError> {
    tracing::info!("fetching Redis from Debian {DEBIAN_SUITE} (once)");
    packages::install_missing(&[MMDEBSTRAP]).await?;
    let root = scratch.join("redis");
    // base-files has the links that lead to the loader.
    packages::unpack_debian(Variant::Files, &["base-files", "redis-server"], &root).await?;
    archive(&root, scratch).await
}

async fn archive(root: &Path, scratch: &Path) -> Result<PathBuf, AssemblyError> {
    let archive = scratch.join("root.tar");
    let mut tar = Command::new("tar");
    tar.args(["--create", "--numeric-owner", "--exclude=./dev/*", "--file"]).arg(&archive);
    run(tar.arg("--directory").arg(root).arg(".")).await?;
    Ok(archive)
}

/// The folders into which the packages were unpacked.
pub(super) struct Unpacked {
    /// The node's root.
    pub(super) node: PathBuf,
    pub(super) extras: PathBuf,
    conda: PathBuf,
}

impl Unpacked {
    async fn fetch(scratch: &Path, kubernetes: &str) -> Result<Self, AssemblyError> {
        packages::micromamba()?;
        packages::install_missing(&[MMDEBSTRAP]).await?;
        let [node, extras, conda] = ["node", "extras", "conda"].map(|name| scratch.join(name));
        let mut from_conda = ["server", "node", "client"]
            .map(|part| format!("kubernetes-{part}={kubernetes}"))
            .to_vec();
        from_conda.push(format!("coredns={COREDNS_VERSION}"));
        tokio::try_join!(packages::unpack_debian(Variant::System, NODE_PACKAGES, &node), async {
            packages::unpack_conda(&from_conda, &conda).await?;
            packages::unpack_debian(Variant::Files, EXTRA_PACKAGES, &extras).await
        })?;
        Ok(Self { node, extras, conda })
    }

    pub(super) fn conda_program(&self, name: &str) -> PathBuf {
        self.conda.join("bin").join(name)
    }
}

/// A command inside `root`, with no network, whose mounts and processes end with it.
fn isolated(root: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--mount", "--net", "--pid", "--kill-child", "--mount-proc", "--root"]).arg(root);
    command.args(["/usr/bin/env", "--ignore-environment", PATH_VARIABLE]);
    command
}

/// The reference that kubeadm expects for `component`, out of its list of images.
fn reference_of<'a>(component: &'static str, listed: &'a str) -> Result<&'a str, AssemblyError> {
    let found = listed.lines().find(|line| line.contains(&format!("/{component}:")));
    found.ok_or_else(|| AssemblyError::UnlistedImage { component, listed: listed.to_owned() })
}

fn add_files(root: &Path, files: &Layer) -> Result<(), AssemblyError> {
    Ok(tar::Archive::new(&files.tar()[..]).unpack(root).at(root)?)
}
