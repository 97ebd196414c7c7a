//! Every version and digest that the lab depends on.

use lab_model::MeshImage;

/// A processor architecture for which there are pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// x86-64.
    Amd64,
    /// AArch64.
    Arm64,
}

impl Arch {
    /// The architecture of this program, and so of its nodes and images.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// The name that Go releases and image configurations use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

/// A file published at a URL.
#[derive(Clone, Debug)]
pub struct FilePin {
    /// Its name in the cache, which includes its version.
    pub name: String,
    /// Where it is published.
    pub url: String,
    /// Its SHA-256, in lower-case hexadecimal.
    pub sha256: String,
}

/// An image in a registry.
#[derive(Clone, Copy, Debug)]
pub struct ImagePin {
    /// The repository, without tag or digest.
    pub repository: &'static str,
    /// The tag that the digest had when it was pinned. Only people read it.
    pub tag: &'static str,
    /// The SHA-256 of the image's index, which covers all architectures.
    pub sha256: &'static str,
}

impl ImagePin {
    /// The reference by digest.
    pub fn reference(&self) -> String {
        format!("{}@sha256:{}", self.repository, self.sha256)
    }
}

/// The official release of kind.
pub const KIND_VERSION: &str = "0.33.0";

/// The official kind binary for `arch`.
pub fn kind(arch: Arch) -> FilePin {
    let sha256 = match arch {
        Arch::Amd64 => "aee6151561422756b764a4ae28e7f44cda5af5a9eead3cc9985112b1de8d8e0d",
        Arch::Arm64 => "20022bee6cfcd5086cb7234d218e3454e6090022f2a8f55d1fa7fcf42c3867a2",
    };
    let releases = "https://github.com/kubernetes-sigs/kind/releases/download";
    FilePin {
        name: format!("kind-{KIND_VERSION}"),
        url: format!("{releases}/v{KIND_VERSION}/kind-linux-{}", arch.name()),
        sha256: sha256.to_owned(),
    }
}

/// The official node image of a cell that names no version.
pub const NODE_IMAGE: ImagePin = ImagePin {
    repository: "kindest/node",
    tag: "v1.37.0",
    sha256: "a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5",
};

/// Every official node image that is pinned.
pub const NODE_IMAGES: [ImagePin; 2] = [
    NODE_IMAGE,
    ImagePin {
        repository: "kindest/node",
        tag: "v1.36.4",
        sha256: "099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed",
    },
];

/// The official Redis.
pub const REDIS_IMAGE: ImagePin = ImagePin {
    repository: "redis",
    tag: "7.4",
    sha256: "c6eabf748fc7a61dbb5a705c78bcf3d6377b1127a97d0ce965c11c44ba46896f",
};

/// The official release of Istio.
pub const ISTIO_VERSION: &str = "1.31.3";

/// One of its images.
pub fn istio_image(image: MeshImage) -> ImagePin {
    let (repository, sha256) = match image {
        MeshImage::Pilot => {
            ("istio/pilot", "6ad1e816c4d4767ba3f30a6286a96d121851ddb23d33e20736758acb5f3f4ea9")
        }
        MeshImage::Proxy => {
            ("istio/proxyv2", "eb74eacea98d3fb1e239ea84016085155478586a554158676b9b67d960151084")
        }
        MeshImage::Cni => (
            "istio/install-cni",
            "e98782038634ef4fadaf78b53dd8fa4134fda3d65838ead5fc1edef245451c0f",
        ),
        MeshImage::Ztunnel => {
            ("istio/ztunnel", "2c27371b3139ecbf4f5a017354bd540889482441712e88cd8e654ead5a3eb5b2")
        }
    };
    ImagePin { repository, tag: ISTIO_VERSION, sha256 }
}

/// The archive with its istioctl for `arch`.
pub fn istioctl(arch: Arch) -> FilePin {
    let sha256 = match arch {
        Arch::Amd64 => "382c3004ce2e9c5ed3064b092ae0da7f6bbe30c766a1be282f45725add004860",
        Arch::Arm64 => "7476801623dbb900073cb1dba6a23b6a15c564b7e92b208aed36829315fefff1",
    };
    let name = format!("istioctl-{ISTIO_VERSION}-linux-{}.tar.gz", arch.name());
    let releases = "https://github.com/istio/istio/releases/download";
    FilePin { url: format!("{releases}/{ISTIO_VERSION}/{name}"), name, sha256: sha256.to_owned() }
}

/// The packages that stand in where the official files cannot be downloaded.
pub mod packaged {
    /// The Debian suite of the assembled node and of the private engine.
    pub const DEBIAN_SUITE: &str = "trixie";
    /// conda-forge's `kubernetes-kind`.
    pub const KIND_VERSION: &str = "0.31.0";
    /// conda-forge's `kubernetes-server`, `kubernetes-node` and `kubernetes-client`.
    pub const KUBERNETES_VERSION: &str = "1.34.3";
    /// conda-forge's `coredns`.
    pub const COREDNS_VERSION: &str = "1.8.4";
}
