//! Stand-ins for the images that kubeadm would pull, made of files from the node's own packages.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::assemble::Unpacked;
use super::process::libraries;
use super::{AssemblyError, AtPath, FileError};
use crate::oci::{Image, Layer, Process};

/// One ingredient of an image.
#[derive(Debug)]
enum Part {
    /// A conda-forge program, put in `/usr/local/bin`.
    Conda(&'static str),
    /// A file of the node, with the libraries that it needs.
    Node(&'static str),
    /// A program from the Debian packages that the node itself does not have.
    Extra(&'static str),
    /// iptables on the nft backend, with its extensions.
    Iptables,
    /// A path and its content.
    Text(&'static str, &'static str),
    /// A path and what it points to.
    Link(&'static str, &'static str),
}

/// How to make the image of one component.
#[derive(Debug)]
pub(super) struct Recipe {
    /// The last part of the repository's name.
    pub(super) component: &'static str,
    parts: &'static [Part],
    entrypoint: &'static [&'static str],
}

/// Brings in the C library and its loader, which the Go programs ask for.
const LIBC: Part = Part::Node("/usr/bin/true");
const SHELL: Part = Part::Link("/bin/sh", "/usr/bin/busybox");
const BUSYBOX: Part = Part::Extra("/usr/bin/busybox");

/// The image that holds a pod's namespaces.
pub(super) const SANDBOX: &str = "pause";

pub(super) const RECIPES: &[Recipe] = &[
    Recipe::of("kube-apiserver", &[LIBC, Part::Conda("kube-apiserver")]),
    Recipe::of("kube-controller-manager", &[LIBC, Part::Conda("kube-controller-manager")]),
    Recipe::of("kube-scheduler", &[LIBC, Part::Conda("kube-scheduler")]),
    Recipe::of(
        "kube-proxy",
        &[
            Part::Conda("kube-proxy"),
            Part::Iptables,
            Part::Node("/usr/sbin/nft"),
            Part::Node("/usr/sbin/ipset"),
            Part::Node("/etc/protocols"),
        ],
    ),
    Recipe::of(
        "etcd",
        &[
            LIBC,
            BUSYBOX,
            SHELL,
            Part::Extra("/usr/bin/etcd"),
            Part::Text("/usr/local/bin/etcd", include_str!("assets/etcd.sh")),
        ],
    ),
    Recipe {
        component: "coredns",
        parts: &[
            LIBC,
            BUSYBOX,
            SHELL,
            Part::Conda("coredns"),
            Part::Text("/Corefile", include_str!("assets/Corefile")),
        ],
        // The shell swallows the arguments, which name a Corefile too new for this CoreDNS.
        entrypoint: &["/bin/sh", "-c", "exec /usr/local/bin/coredns -conf /Corefile", "--"],
    },
    Recipe {
        component: SANDBOX,
        parts: &[Part::Node("/usr/bin/catatonit")],
        entrypoint: &["/usr/bin/catatonit", "-P"],
    },
];

impl Recipe {
    /// An image whose pods name their own command.
    const fn of(component: &'static str, parts: &'static [Part]) -> Self {
        Self { component, parts, entrypoint: &[] }
    }

    pub(super) async fn build(
        &self,
        reference: &str,
        from: &Unpacked,
    ) -> Result<Image, AssemblyError> {
        let mut layer = Layer::default();
        let mut node_files = Vec::new();
        for part in self.parts {
            match *part {
                Part::Conda(name) => {
                    let program = from.conda_program(name);
                    layer
                        .program(format!("/usr/local/bin/{name}"), fs::read(&program).at(program)?);
                }
                Part::Node(path) => node_files.push(PathBuf::from(path)),
                Part::Extra(path) => copy(&mut layer, &from.extras, Path::new(path))?,
                Part::Iptables => node_files.extend(link_iptables(&mut layer, &from.node)?),
                Part::Text(path, content) => _ = layer.program(path, content),
                Part::Link(path, target) => _ = layer.link(path, target),
            }
        }
        for path in libraries(Some(&from.node), &node_files).await?.iter().chain(&node_files) {
            copy(&mut layer, &from.node, path)?;
        }
        let entrypoint = self.entrypoint.iter().map(|&word| word.to_owned()).collect();
        let user = if self.component == SANDBOX { "65535:65535" } else { "" }.to_owned();
        Ok(Image::new(
            reference.to_owned(),
            layer.tar(),
            &Process { entrypoint, user, ..Process::default() },
        ))
    }
}

/// Copies the file at `path` of the system unpacked at `root` to the same path in `layer`.
fn copy(layer: &mut Layer, root: &Path, path: &Path) -> Result<(), FileError> {
    let inside = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    let mut source = inside(path);
    // An absolute link would otherwise lead to the host's own file.
    if let Some(target) = fs::read_link(&source).ok().filter(|target| target.is_absolute()) {
        source = inside(&target);
    }
    layer.program(path, fs::read(&source).at(source)?);
    Ok(())
}

/// Adds the iptables commands as links, and returns the node's files that they need.
fn link_iptables(layer: &mut Layer, node: &Path) -> Result<Vec<PathBuf>, FileError> {
    const MULTI_CALL: &str = "/usr/sbin/xtables-nft-multi";
    for command in ["iptables", "ip6tables"] {
        for suffix in ["", "-save", "-restore"] {
            layer.link(format!("/usr/sbin/{command}{suffix}"), MULTI_CALL);
        }
    }
    let extensions = format!("usr/lib/{}-linux-gnu/xtables", env::consts::ARCH);
    let mut files = vec![PathBuf::from(MULTI_CALL)];
    for entry in fs::read_dir(node.join(&extensions)).at(&extensions)? {
        files.push(Path::new("/").join(&extensions).join(entry.at(&extensions)?.file_name()));
    }
    Ok(files)
}
