//! The cluster at rest.

use std::{collections::BTreeSet, net::SocketAddr};

use lab_analysis::{Member, Scene};
use lab_model::event::{PodState, Role, Route};

use super::{Missing, Progress, World, ensure};

impl World {
    /// Where everything is, if all pods are ready and the API and every node agree on them.
    pub(in crate::run) fn scene(&self) -> Result<Scene, Missing> {
        let nodes: Vec<_> = self.backends.keys().cloned().collect();
        let replicas = self.members(Role::Server, self.replicas)?;
        let clients = self.members(Role::Client, self.callers.unwrap_or(nodes.len()))?;
        let mesh = self.mesh_scene(&clients)?;
        let addresses: BTreeSet<_> = replicas.iter().map(|replica| replica.ip).collect();
        if self.endpoints != addresses {
            return Err(format!("the EndpointSlices list {:?}, not {addresses:?}", self.endpoints));
        }
        let unread = self.caught_up()?;
        if let Some((node, backends)) = self.offered().find(|(_, it)| **it != addresses) {
            let chooser = if mesh.is_some() { "the client's proxy on" } else { "the rules of" };
            return Err(format!("{chooser} {node} led to {backends:?}, not {addresses:?}"));
        }
        ensure(self.since_endpoints_changed() >= self.proxy_delay, || {
            "the proxy had not yet followed the endpoints".into()
        })?;
        let redis = self.members(Role::Redis, self.redis)?.pop();
        let held = clients.iter().flat_map(|client| self.held_by(client)).collect();
        Ok(Scene {
            service: self.service,
            target_port: self.target_port,
            nodes,
            unread,
            replicas,
            clients,
            redis,
            dependencies: self.members(Role::Dependency, self.dependencies)?,
            program: self.program.clone(),
            held,
            recent_backends: self.traffic.list_recent_backends(),
            accepted_statuses: self.accepted_statuses.clone(),
            mesh,
        })
    }

    fn held_by(&self, client: &Member) -> impl Iterator<Item = Route> {
        let ports = self.clients.get(&client.pod).into_iter().flat_map(Progress::kept_ports);
        ports.filter_map(|port| self.routes.get(&SocketAddr::new(client.ip, port)).copied())
    }

    pub(super) fn members(&self, role: Role, wanted: usize) -> Result<Vec<Member>, Missing> {
        let pods = self.pods.values().filter(|it| it.role == role);
        let mut members = pods.map(|state| self.member(state)).collect::<Result<Vec<_>, _>>()?;
        if members.len() != wanted {
            return Err(format!("there were {} {role} pods, not {wanted}", members.len()));
        }
        members.sort_by_key(|member| self.ready_since.get(&member.pod));
        Ok(members)
    }

    fn member(&self, state: &PodState) -> Result<Member, Missing> {
        let pod = state.pod.clone();
        match (state, self.names.get(&pod)) {
            (PodState { deleting: true, .. }, _) => Err(format!("{pod} was still terminating")),
            (PodState { waiting: Some(why), .. }, _) => Err(format!("{pod} was waiting: {why}")),
            (PodState { ready: true, node: Some(node), ip: Some(ip), .. }, Some(&(netns, pid))) => {
                Ok(Member { pod, node: node.clone(), ip: *ip, netns, pid })
            }
            (PodState { ready: true, .. }, _) => {
                Err(format!("the process of {pod} had not been found"))
            }
            _ => Err(format!("{pod} was not ready")),
        }
    }
}
