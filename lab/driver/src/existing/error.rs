//! Why the lab cannot work in an existing cluster.

use lab_model::NodeName;

/// Why the lab cannot work in an existing cluster. No message quotes a credential.
#[derive(Debug, thiserror::Error)]
pub enum ContextError {
    /// The kubeconfig or its context gives no client.
    #[error("cannot use the context `{context}`: {why}")]
    Kubeconfig {
        /// The context.
        context: String,
        /// What is wrong.
        why: String,
    },
    /// The context's user lacks a right.
    #[error("{0}; `lab rbac` prints the rights that the lab needs")]
    Forbidden(String),
    /// The API server refused, or did not answer.
    #[error("the API server")]
    Api(#[source] Box<kube::Error>),
    /// The namespace is there, and is somebody else's.
    #[error(
        "the namespace `{0}` is not the lab's, so it is left alone; `--namespace` takes another"
    )]
    Foreign(String),
    /// The agents' DaemonSet is there already.
    #[error(
        "another lab is at work in the namespace `{namespace}`, or was killed there; if it was, \
         `lab down --context {context} --namespace {namespace}` cleans up"
    )]
    Taken {
        /// The context.
        context: String,
        /// The namespace.
        namespace: String,
    },
    /// The choice of nodes will not do, for this reason.
    #[error("{0}; `--nodes` takes a label selector")]
    Nodes(String),
    /// A node cannot run the image.
    #[error(
        "{node} cannot use the image {image}: {why}; `lab image` writes or pushes it, and \
         `--lab-image` says where it is"
    )]
    Image {
        /// The node.
        node: NodeName,
        /// The image's reference.
        image: String,
        /// What is wrong.
        why: String,
    },
    /// A command in an agent's pod failed.
    #[error("`{command}` failed on {node}: {why}")]
    Command {
        /// The node.
        node: NodeName,
        /// Its words.
        command: String,
        /// What it said.
        why: String,
    },
    /// Something that was waited for never came.
    #[error("after {seconds}s, {what}")]
    Overdue {
        /// How long the wait was.
        seconds: u64,
        /// How things stood.
        what: String,
    },
}

impl From<kube::Error> for ContextError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_forbidden() => Self::Forbidden(status.message),
            other => Self::Api(Box::new(other)),
        }
    }
}

impl ContextError {
    /// Whether the user must mend what they gave.
    pub(crate) fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Api(_) | Self::Command { .. } | Self::Overdue { .. })
    }
}
