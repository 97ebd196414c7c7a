//! Names and numbers that identify things.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

// The box keeps the length out of the pointer, which makes every event smaller.
macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Arc<Box<str>>);

        impl $name {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(Arc::new(name.into()))
            }
        }

        impl From<String> for $name {
            fn from(name: String) -> Self {
                Self(Arc::new(name.into()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name! {
    /// A Kubernetes node.
    NodeName
}

name! {
    /// A pod in the cell's namespace.
    PodName
}

impl PodName {
    /// What the API calls it. A StatefulSet reuses its pods' names, so the lab adds `~UID` to those.
    pub fn in_api(&self) -> &str {
        self.0.split('~').next().unwrap_or_default()
    }
}

/// A network namespace, by the kernel's cookie. Unlike its inode, that is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NetnsId(pub u64);

/// A process, as the agent on its node numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pid(pub u32);
