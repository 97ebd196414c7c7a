//! The cluster at rest, as a run finds it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    net::{IpAddr, SocketAddr},
};

use lab_model::{
    MeshImage, MeshMode, NetnsId, NodeName, Pid, PodName, Stamp,
    event::{Flow, Role, Route},
};
use serde::{Deserialize, Serialize};

/// Where everything is. Each node's rules lead to exactly these replicas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    /// What the clients call.
    pub service: SocketAddr,
    /// The port on which the replicas serve.
    pub target_port: u16,
    /// Every node.
    pub nodes: Vec<NodeName>,
    /// Those whose rules cannot be read, so that only their connections show what they do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<NodeName>,
    /// The replicas, the one that has been ready longest first.
    pub replicas: Vec<Member>,
    /// The clients.
    pub clients: Vec<Member>,
    /// Redis, if the replicas use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redis: Option<Member>,
    /// The pods of the user's workload that the trigger aims at, unless that is the replicas'.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Member>,
    /// What the kernel calls a replica's first process, if the replicas are the user's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// The connections that clients are keeping, each with the backend that it got.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Route>,
    /// The backends of each client's latest connections.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub recent_backends: BTreeSet<IpAddr>,
    /// The 4xx statuses that the service returned at rest, and that therefore count as served.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub accepted_statuses: BTreeSet<u16>,
    /// The mesh, if there is one. Then it is each client's proxy that leads to these replicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh: Option<MeshScene>,
}

/// A mesh that is ready on every node, and has every pod in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeshScene {
    /// Where its proxies run.
    pub mode: MeshMode,
    /// Its own pods.
    pub pods: BTreeMap<Role, Vec<Member>>,
    /// The digests of the images that the running pods report.
    pub digests: BTreeMap<MeshImage, BTreeSet<String>>,
    /// The clients' open tunnels, each with its connect.
    pub tunnels: Vec<(Stamp, Flow)>,
}

/// A running pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub pod: PodName,
    /// Its node.
    pub node: NodeName,
    /// Its address.
    pub ip: IpAddr,
    /// Its network namespace.
    pub netns: NetnsId,
    /// The first process of its main container.
    pub pid: Pid,
}

impl Scene {
    /// The replica to aim at: one with both kept and new connections, then the one that the most
    /// clients keep a connection to, then one with new connections. Among equals it is the oldest,
    /// which has had the most time to settle and makes the nodes take turns.
    pub(crate) fn target(&self) -> &Member {
        let rank = |replica: &&Member| {
            let client_count = self.count_connected_clients(replica);
            let has_new_connections = self.recent_backends.contains(&replica.ip);
            Reverse((client_count > 0 && has_new_connections, client_count, has_new_connections))
        };
        self.replicas.iter().min_by_key(rank).expect("a cell has a replica")
    }

    /// How many clients keep a connection to `replica`.
    pub fn count_connected_clients(&self, replica: &Member) -> usize {
        let routes = self.held.iter().filter(|route| route.backend.ip() == replica.ip);
        routes.map(|route| route.client.ip()).collect::<HashSet<_>>().len()
    }

    /// Every pod.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        let of_mesh = self.mesh.iter().flat_map(|it| it.pods.values().flatten());
        self.replicas.iter().chain(&self.clients).chain(self.depended_on()).chain(of_mesh)
    }

    /// The pods that the replicas depend on.
    pub fn depended_on(&self) -> impl Iterator<Item = &Member> {
        self.redis.iter().chain(&self.dependencies)
    }

    /// The pods of one part of the mesh.
    pub fn mesh_pods(&self, role: Role) -> &[Member] {
        self.mesh.as_ref().and_then(|it| it.pods.get(&role)).map_or(&[], Vec::as_slice)
    }

    /// The pods whose proxies enforce the replicas' policies.
    pub(crate) fn enforcers(&self) -> Vec<&Member> {
        let has_replica =
            |it: &&Member| self.replicas.iter().any(|replica| replica.node == it.node);
        match self.mesh_pods(Role::Ztunnel) {
            [] => self.replicas.iter().collect(),
            ztunnels => ztunnels.iter().filter(has_replica).collect(),
        }
    }
}

pub(crate) fn names<'a>(members: impl IntoIterator<Item = &'a Member>) -> Vec<PodName> {
    members.into_iter().map(|member| member.pod.clone()).collect()
}
