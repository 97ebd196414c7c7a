//! The layer that the lab lays over every node image.

use crate::oci::Layer;

const SEAL: &str = "/kind/lab/seal";
const INIT: &str = "/kind/lab/init";

/// Where a node image's base comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// kind's own image, pulled by digest.
    Official,
    /// Put together from Debian and conda-forge packages.
    Assembled,
}

impl Origin {
    /// The word for it in records.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Official => "official",
            Self::Assembled => "assembled",
        }
    }

    /// The files to lay over the base.
    pub fn wrapper(self) -> Layer {
        let mut layer = Layer::default();
        layer.program(SEAL, include_str!("assets/seal.sh"));
        if self == Self::Assembled {
            layer
                .program(INIT, include_str!("assets/init.sh"))
                .program("/kind/lab/pod-network", include_str!("assets/pod-network.sh"))
                .file("/kind/manifests/default-cni.yaml", include_str!("assets/cni.yaml"))
                .file("/kind/manifests/default-storage.yaml", include_str!("assets/storage.yaml"));
        }
        layer
    }

    /// The wrapped image's entrypoint. Each program in it runs the words that follow it.
    pub const fn entrypoint(self) -> &'static [&'static str] {
        match self {
            // kind's entrypoint rewrites Docker's rules and picks an iptables backend by them.
            Self::Official => {
                &[SEAL, "routes", "/usr/local/bin/entrypoint", SEAL, "rest", "/sbin/init"]
            }
            Self::Assembled => &["/usr/bin/catatonit", "--", SEAL, "routes", SEAL, "rest", INIT],
        }
    }
}
