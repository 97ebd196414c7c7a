//! A cluster that the lab did not make. The lab is a guest there, in one namespace.

mod access;
mod agent_pod;
mod disturbance;
mod error;
mod fit;
mod image;
mod nodes;
mod objects;
mod survey;
mod tenancy;
mod visit;

pub use self::{
    access::manifests as access, error::ContextError, image::Destination,
    objects::DEFAULT_NAMESPACE, survey::Survey, tenancy::Tenancy,
};
pub(crate) use self::{
    image::deliver as deliver_image,
    visit::{Prospect, Visit},
};

/// Which cluster to use, and what the lab may do there.
#[derive(Clone, Debug)]
pub struct Context {
    /// The name of a context in the user's kubeconfig.
    pub name: String,
    /// The lab's namespace.
    pub namespace: String,
    /// A label selector for the nodes to use.
    pub nodes: Option<String>,
    /// Where the nodes pull the image of `lab image` from. With none, they have it already.
    pub image: Option<String>,
    /// Whether cells may do what other pods of a node can feel.
    pub disturbs_nodes: bool,
    /// Whether the user's own pods may run, though they can reach all that any pod there can.
    pub is_unsealed: bool,
}
