//! Finding what was seen by a client's address and port, and by time.

use std::{
    borrow::Borrow,
    collections::HashMap,
    mem,
    net::{IpAddr, SocketAddr},
};

use foldhash::fast::RandomState;
use lab_model::{Order, Stamp, event::Event};

/// Things seen of the connections from each client address and port, in time order.
///
/// Most ports have only a few, so all share one list. They are added, then grouped, then read.
#[derive(Debug)]
pub(super) struct Sightings<T> {
    seen: Vec<T>,
    /// The group of each address and port. In two levels, it is small enough for the CPU's cache.
    groups: HashMap<IpAddr, HashMap<u16, u32, RandomState>, RandomState>,
    /// Until they are grouped, the group of each thing.
    places: Vec<u32>,
    /// Each group's size until then, and from then on its beginning.
    bounds: Vec<u32>,
}

impl<T> Default for Sightings<T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T> Sightings<T> {
    pub(super) fn with_capacity(things: usize) -> Self {
        let (seen, places) = (Vec::with_capacity(things), Vec::with_capacity(things));
        Self { seen, groups: HashMap::default(), places, bounds: Vec::new() }
    }

    pub(super) fn add(&mut self, address: SocketAddr, thing: T) {
        let ports = self.groups.entry(address.ip()).or_default();
        let group = *ports.entry(address.port()).or_insert_with(|| {
            self.bounds.push(0);
            self.bounds.len() as u32 - 1
        });
        self.bounds[group as usize] += 1;
        self.places.push(group);
        self.seen.push(thing);
    }

    /// A counting sort in place, which keeps the order within each group.
    pub(super) fn group(&mut self) {
        for group in 1..self.bounds.len() {
            self.bounds[group] += self.bounds[group - 1];
        }
        let mut places = mem::take(&mut self.places);
        for place in places.iter_mut().rev() {
            let bound = &mut self.bounds[*place as usize];
            *bound -= 1;
            *place = *bound;
        }
        for here in 0..places.len() {
            while let there = places[here] as usize
                && there != here
            {
                self.seen.swap(here, there);
                places.swap(here, there);
            }
        }
    }

    pub(super) fn of(&self, address: Option<SocketAddr>) -> &[T] {
        let group = address.and_then(|it| self.groups.get(&it.ip())?.get(&it.port()));
        let bound =
            |group| self.bounds.get(group as usize).map_or(self.seen.len(), |&it| it as usize);
        group.map_or(&[], |&group| &self.seen[bound(group)..bound(group + 1)])
    }
}

/// Something that was seen at a time.
pub(super) trait Stamped {
    fn stamp(&self) -> &Stamp;
}

impl Stamped for &Event {
    fn stamp(&self) -> &Stamp {
        &self.stamp
    }
}

impl<S: Borrow<Stamp>, T> Stamped for (S, T) {
    fn stamp(&self) -> &Stamp {
        self.0.borrow()
    }
}

/// Ports are reused, so a sighting belongs to the connection that was open at the time.
/// These are the ones that may have begun `during` that time.
pub(super) fn within<T: Stamped>(all: &[T], during: Stamp) -> &[T] {
    let order = |index: usize| all[index].stamp().beginning().order(&during);
    let mut first = all.partition_point(|it| it.stamp().earliest < during.earliest);
    let mut end = first + all[first..].partition_point(|it| it.stamp().earliest <= during.latest);
    // A clock's error can take in stamps of other clocks, but none of the same.
    while first > 0 && order(first - 1) != Order::Before {
        first -= 1;
    }
    while end > first && order(end - 1) == Order::After {
        end -= 1;
    }
    &all[first..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_gets_its_own_things_in_their_order() {
        let address = |host, port| SocketAddr::from(([10, 0, 0, host], port));
        let (mut random, mut sightings) = (fastrand::Rng::with_seed(1), Sightings::default());
        let added: Vec<_> = (0..500).map(|_| address(random.u8(..3), random.u16(..90))).collect();
        added.iter().enumerate().for_each(|(nth, &it)| sightings.add(it, nth));
        sightings.group();
        for it in (0..4).flat_map(|host| (0..91).map(move |port| address(host, port))) {
            let wanted: Vec<_> = (0..added.len()).filter(|&nth| added[nth] == it).collect();
            assert_eq!(sightings.of(Some(it)), wanted);
        }
    }
}
