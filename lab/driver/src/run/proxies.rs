//! Telling the clients that are their own proxies of each change of the endpoints.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

use lab_analysis::Member;
use lab_model::{NodeName, Period, act::Instruction, protocol::Command};

pub(super) struct Proxies {
    delay: Period,
    target_port: u16,
    ready: BTreeSet<IpAddr>,
    clients: Vec<Member>,
}

impl Proxies {
    pub(super) fn new(delay: Period, target_port: u16) -> Self {
        Self { delay, target_port, ready: BTreeSet::new(), clients: Vec::new() }
    }

    /// A proxy that starts knows the endpoints at once.
    pub(super) fn join(&mut self, client: Member) -> Vec<(NodeName, Command)> {
        let known =
            self.ready.iter().map(|&ip| self.tell(&client, ip, true, Period::default())).collect();
        self.clients.push(client);
        known
    }

    pub(super) fn follow(&mut self, ready: &[IpAddr]) -> Vec<(NodeName, Command)> {
        let ready = BTreeSet::from_iter(ready.iter().copied());
        let mut commands = Vec::new();
        for &ip in self.ready.symmetric_difference(&ready) {
            let clients = self.clients.iter();
            commands.extend(clients.map(|it| self.tell(it, ip, ready.contains(&ip), self.delay)));
        }
        self.ready = ready;
        commands
    }

    fn tell(&self, client: &Member, ip: IpAddr, ready: bool, after: Period) -> (NodeName, Command) {
        let backend = SocketAddr::new(ip, self.target_port);
        (
            client.node.clone(),
            Command::Instruct(client.netns, Instruction::Register { backend, ready, after }),
        )
    }
}
