//! Nodes whose rules cannot be read. No commit of theirs is waited for.

use std::{collections::BTreeSet, net::IpAddr};

use lab_model::{Instant, NodeName, Span, event::Request};

use super::{Missing, Progress, World, ensure};

/// Such a node is taken to have caught up once nothing has shown otherwise for this long.
const CATCHING_UP: Span = Span::seconds(2);

/// What is known of the dataplane of a cluster that the lab did not make.
#[derive(Default)]
pub(super) struct Unread {
    nodes: BTreeSet<NodeName>,
    /// Whether rules that can be read may yet not be what chooses the backends.
    doubts_the_rest: bool,
    /// The nodes that have been seen to choose a backend.
    routing: BTreeSet<NodeName>,
    /// When one last chose a backend that the EndpointSlices did not list.
    last_stray: Instant,
}

impl World {
    /// Takes note of the nodes whose rules cannot be read. With `doubts_the_rest`, a node also
    /// counts as one if its client is served without NAT, as under Cilium beside a kube-proxy.
    pub(in crate::run) fn cannot_read(&mut self, nodes: BTreeSet<NodeName>, doubts_the_rest: bool) {
        self.unread = Unread { nodes, doubts_the_rest, ..Unread::default() };
    }

    /// Each node's backends, which for one whose rules cannot be read are the endpoints.
    pub(super) fn offered(&self) -> impl Iterator<Item = (&NodeName, &BTreeSet<IpAddr>)> {
        let or_listed =
            |(node, read)| (node, if self.is_unread(node) { &self.endpoints } else { read });
        self.backends.iter().map(or_listed)
    }

    fn is_unread(&self, node: &NodeName) -> bool {
        let is_served = |(pod, progress): (_, &Progress)| {
            progress.last_success > Instant::default()
                && self.pods.get(pod).is_some_and(|it| it.node.as_ref() == Some(node))
        };
        let Unread { nodes, doubts_the_rest, routing, .. } = &self.unread;
        nodes.contains(node)
            || (*doubts_the_rest && !routing.contains(node) && self.clients.iter().any(is_served))
    }

    pub(super) fn note_route(&mut self, node: &NodeName, backend: IpAddr) {
        if !self.unread.routing.contains(node) {
            self.unread.routing.insert(node.clone());
        }
        if !self.endpoints.contains(&backend) {
            self.unread.last_stray = Instant::now();
        }
    }

    /// Where no route is seen, the replica that signed an answer shows where a connection went.
    pub(super) fn note_answer(&mut self, request: &Request) -> Option<()> {
        let node = self.pods.get(&request.client)?.node.as_ref()?;
        let backend = self.pods.get(request.answered_by.as_ref()?)?.ip?;
        if self.is_unread(node) {
            self.reached.insert((node.clone(), backend));
        }
        Some(())
    }

    /// The nodes whose rules cannot be read, once they have had time to follow the endpoints.
    pub(super) fn caught_up(&self) -> Result<Vec<NodeName>, Missing> {
        let nodes = Vec::from_iter(self.backends.keys().filter(|it| self.is_unread(it)).cloned());
        let since = self.endpoints_changed.max(self.unread.last_stray);
        let wait = CATCHING_UP + self.rate_limit.pause;
        ensure(nodes.is_empty() || Instant::now() > since + wait, || {
            "a node whose rules cannot be read may not have followed the endpoints".into()
        })?;
        Ok(nodes)
    }
}
