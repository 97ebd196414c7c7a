//! The namespaces that a session is attached to, and how that set changes.

use std::{collections::BTreeMap, mem};

use lab_analysis::record::watch::{ChangeKind, TargetChange};
use lab_model::{
    NetnsId, NodeName, PodName,
    event::{Body, Event, PodEvent},
};

use super::directory::Located;

#[derive(Default)]
pub(super) struct Targets {
    /// Each list is not empty, and its first element gives the name and the agent.
    aliases: BTreeMap<NetnsId, Vec<Located>>,
    changes: Vec<TargetChange>,
}

impl Targets {
    pub(super) fn len(&self) -> usize {
        self.aliases.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.aliases.is_empty()
    }

    pub(super) fn get_node(&self, netns: NetnsId) -> Option<&NodeName> {
        Some(&self.aliases.get(&netns)?[0].node)
    }

    pub(super) fn list_on_node(&self, node: &NodeName) -> Vec<NetnsId> {
        self.aliases.keys().copied().filter(|&netns| self.get_node(netns) == Some(node)).collect()
    }

    pub(super) fn list_aliases(&self) -> impl Iterator<Item = (NetnsId, &Located)> {
        self.aliases.iter().flat_map(|(&netns, all)| all.iter().map(move |alias| (netns, alias)))
    }

    pub(super) fn add(&mut self, netns: NetnsId, located: Located) {
        self.aliases.entry(netns).or_default().push(located);
    }

    /// Removes the namespace if `id` was its only alias, and returns whether it did.
    pub(super) fn unselect(&mut self, netns: NetnsId, id: &str) -> bool {
        let is_only_alias =
            self.aliases.get(&netns).is_some_and(|all| all.iter().all(|alias| alias.id == id));
        if is_only_alias {
            self.remove(netns, ChangeKind::Unselected);
        }
        is_only_alias
    }

    pub(super) fn apply(&mut self, event: &Event) {
        if let Body::Pod { netns, what: PodEvent::NamespaceDeleted } = event.body {
            self.remove(netns, ChangeKind::Gone);
        }
    }

    pub(super) fn note_change(&mut self, target: PodName, change: ChangeKind) {
        self.changes.push(TargetChange { target, change, target_count: self.len() });
    }

    pub(super) fn take_changes(&mut self) -> Vec<TargetChange> {
        mem::take(&mut self.changes)
    }

    fn remove(&mut self, netns: NetnsId, change: ChangeKind) {
        if let Some(aliases) = self.aliases.remove(&netns) {
            self.note_change(aliases[0].name.clone(), change);
        }
    }
}
