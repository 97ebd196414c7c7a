//! The parts that pods play.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::MeshImage;

/// The part that a pod plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A replica behind the Service.
    Server,
    /// A caller of the Service.
    Client,
    /// What the replicas depend on.
    Redis,
    /// Of the user's other workloads, the one that the trigger aims at.
    Dependency,
    /// A node's proxy, in an ambient mesh.
    Ztunnel,
    /// A node's agent that brings pods into an ambient mesh.
    Cni,
    /// The mesh's control plane.
    Istiod,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Role {
    /// For a part of the mesh, its image.
    pub fn mesh_image(self) -> Option<MeshImage> {
        match self {
            Self::Server | Self::Client | Self::Redis | Self::Dependency => None,
            Self::Ztunnel => Some(MeshImage::Ztunnel),
            Self::Cni => Some(MeshImage::Cni),
            Self::Istiod => Some(MeshImage::Pilot),
        }
    }
}
