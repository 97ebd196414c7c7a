//! A copy of the node's rules, as a graph from the Service's address to its backends.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::SocketAddr,
};

use super::nftables::{Change, Entry, Holder, Name};

#[derive(Default)]
pub(super) struct Mirror {
    holders: HashMap<Holder, HashMap<Vec<u8>, Entry>>,
}

impl Mirror {
    pub(super) fn apply(&mut self, change: Change) {
        match change {
            Change::Put { holder, id, entry } => {
                self.holders.entry(holder).or_default().insert(id, entry);
            }
            Change::Remove { holder, id } => {
                if let Some(entries) = self.holders.get_mut(&holder) {
                    entries.remove(&id);
                    if entries.is_empty() {
                        self.holders.remove(&holder);
                    }
                }
            }
            Change::Clear(holder) => {
                self.holders.remove(&holder);
            }
        }
    }

    /// Empties `holder` and marks it as read.
    pub(super) fn reset(&mut self, holder: Holder) {
        self.holders.insert(holder, HashMap::new());
    }

    /// The anonymous maps that the Service leads to and whose elements are unknown. Such a map
    /// never changes, so one that has any element here has all of them.
    pub(super) fn list_unread_maps(&self) -> Vec<Holder> {
        let targets = self.list_reachable().into_iter().flat_map(|entry| &entry.leads_to);
        let maps = targets.filter(|holder| matches!(holder.name, Name::Set(_)));
        maps.filter(|map| !self.holders.contains_key(map)).cloned().collect()
    }

    /// Every DNAT that a packet for the Service can reach. kube-proxy leaves the chains of former
    /// backends in place for a while, but nothing leads to them.
    pub(super) fn backends(&self) -> Vec<SocketAddr> {
        let backends = self.list_reachable().into_iter().filter_map(|entry| entry.backend);
        BTreeSet::from_iter(backends).into_iter().collect()
    }

    fn list_reachable(&self) -> Vec<&Entry> {
        let all = self.holders.values().flat_map(HashMap::values);
        let mut open: Vec<&Entry> = all.filter(|entry| entry.is_for_service).collect();
        let (mut visited, mut reachable) = (HashSet::new(), Vec::new());
        while let Some(entry) = open.pop() {
            reachable.push(entry);
            for holder in entry.leads_to.iter().filter(|&holder| visited.insert(holder)) {
                open.extend(self.holders.get(holder).into_iter().flat_map(HashMap::values));
            }
        }
        reachable
    }
}
