//! `lab image` and `lab rbac`, and the flags for a cluster that the lab did not make.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use lab_driver::existing::{self, Context, DEFAULT_NAMESPACE, Destination};

use crate::{
    driver::drive,
    exit::{Exit, Outcome},
    output::{print, print_after_writing},
};

/// The flags that name the lab's namespace in an existing cluster.
#[derive(clap::Args)]
#[command(next_help_heading = "An existing cluster")]
#[group(requires = "context")]
pub(crate) struct Whereabouts {
    /// The context of your kubeconfig. The current one is never used unasked
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) context: Option<String>,
    /// The lab's namespace there
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    pub(crate) namespace: String,
}

/// What the lab may use there.
#[derive(clap::Args)]
#[command(next_help_heading = "An existing cluster")]
#[group(requires = "context")]
pub(crate) struct Leave {
    /// A label selector for the nodes to use [default: all, if they are at most 10]
    #[arg(long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    nodes: Option<String>,
    /// Where `lab image --push` has put the image [default: the nodes have it loaded]
    #[arg(long, value_name = "REPOSITORY")]
    lab_image: Option<String>,
    /// Allow cells that cordon a node, freeze its kube-proxy, or load every kube-proxy
    #[arg(long)]
    disturb_nodes: bool,
    /// Allow `--manifests`, whose pods can reach all that any pod of that cluster can
    #[arg(long)]
    unsealed: bool,
}

impl Leave {
    pub(crate) fn at(self, Whereabouts { context, namespace }: Whereabouts) -> Option<Context> {
        let Self { nodes, lab_image: image, disturb_nodes: disturbs_nodes, unsealed: is_unsealed } =
            self;
        Some(Context { name: context?, namespace, nodes, image, disturbs_nodes, is_unsealed })
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Prepare {
    /// Write or push the lab's image, for an existing cluster or a container, and print its name
    Image {
        /// The archive to write, for `docker load` or `kind load image-archive`
        #[arg(long, value_name = "FILE", default_value = "lab-image.tar")]
        out: PathBuf,
        /// Push it there instead, with Docker's credentials
        #[arg(long, value_name = "REPOSITORY", conflicts_with = "out")]
        push: Option<String>,
    },
    /// Print a namespace and a ServiceAccount with the rights that `--context` needs
    Rbac {
        /// The namespace
        #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
        namespace: String,
        /// Add the rights for `--disturb-nodes`
        #[arg(long)]
        disturb_nodes: bool,
        /// Add the rights for `--manifests` and `lab advise`
        #[arg(long)]
        manifests: bool,
    },
}

impl Prepare {
    pub(crate) fn execute(self) -> Outcome {
        match self {
            Self::Image { out, push } => {
                let destination = push.map_or(Destination::File(out), Destination::Registry);
                let reference = drive(async |lab| Ok(lab.image(&destination).await?))?;
                match &destination {
                    Destination::File(path) => print_after_writing(path, reference)?,
                    Destination::Registry(_) => print(reference)?,
                }
            }
            Self::Rbac { namespace, disturb_nodes, manifests } => {
                print(existing::access(&namespace, disturb_nodes, manifests).trim_end())?;
            }
        }
        Ok(Exit::Success)
    }
}

/// The name goes into URLs and into a path on the nodes.
fn namespace(name: &str) -> Result<String, &'static str> {
    let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-';
    if !(1..=63).contains(&name.len())
        || !name.bytes().all(is_plain)
        || name.trim_matches('-') != name
    {
        Err("a namespace has up to 63 lower-case letters, digits and inner hyphens")
    } else if name == "default" || name.starts_with("kube-") {
        Err("the lab needs a namespace of its own")
    } else {
        Ok(name.into())
    }
}
