//! Limits the events to those of attached namespaces.
//!
//! A node's probes cover a new pod from its first socket, before the API server reports the pod.
//! So the first events of each namespace are buffered, in case it is attached soon.

use std::{collections::HashMap, net::IpAddr};

use lab_model::{
    Instant, NetnsId, Span,
    event::{Body, Event, NodeEvent, PodEvent, ProbeCount},
};

/// Measured from a namespace's first event.
const BUFFER_LIFETIME: Span = Span::seconds(30);
const MAX_BUFFERED_EVENTS: usize = 32 << 10;

enum State {
    Attached,
    Buffering { expiry: Instant, events: Vec<Event>, overflow_count: u64 },
    Ignored,
}

#[derive(Default)]
pub(super) struct EventFilter {
    namespaces: HashMap<NetnsId, State>,
    /// The namespace that last sent a SYN from each address.
    syn_senders: HashMap<IpAddr, NetnsId>,
    lost_count: u64,
}

impl EventFilter {
    /// Returns `event` if it is to be reported now.
    pub(super) fn admit(&mut self, event: Event) -> Option<Event> {
        let netns = match &event.body {
            Body::Pod { netns, what } => {
                if let PodEvent::SynSent(flow) = what {
                    self.syn_senders.insert(flow.local.ip(), *netns);
                }
                *netns
            }
            Body::Node { what: NodeEvent::Routed(route), .. } => {
                *self.syn_senders.get(&route.client.ip())?
            }
            _ => return Some(event),
        };
        let state = self.namespaces.entry(netns).or_insert_with(|| State::Buffering {
            expiry: event.stamp.latest + BUFFER_LIFETIME,
            events: Vec::new(),
            overflow_count: 0,
        });
        match state {
            State::Attached => return Some(event),
            State::Buffering { events, .. } if events.len() < MAX_BUFFERED_EVENTS => {
                events.push(event);
            }
            State::Buffering { overflow_count, .. } => *overflow_count += 1,
            State::Ignored => {}
        }
        None
    }

    /// Returns the buffered events of `netns`.
    pub(super) fn attach(&mut self, netns: NetnsId) -> Vec<Event> {
        match self.namespaces.insert(netns, State::Attached) {
            Some(State::Buffering { events, overflow_count, .. }) => {
                self.lost_count += overflow_count;
                events
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn detach(&mut self, netns: NetnsId) {
        self.namespaces.insert(netns, State::Ignored);
    }

    pub(super) fn expire_buffers(&mut self, now: Instant) {
        for state in self.namespaces.values_mut() {
            if matches!(state, State::Buffering { expiry, .. } if *expiry < now) {
                *state = State::Ignored;
            }
        }
    }

    /// Counts the events of attached namespaces that did not fit their buffer.
    pub(super) fn get_health(&self) -> (String, ProbeCount) {
        let count = ProbeCount { seen: self.lost_count, lost: self.lost_count, missed: 0 };
        ("new_namespace_buffer".into(), count)
    }
}

#[cfg(test)]
mod tests {
    use lab_model::{
        Source, Stamp,
        event::{Flow, Route},
    };

    use super::*;

    /// A SYN from the namespace with this index, and its route.
    fn create_events(index: u8) -> [Event; 2] {
        let [client, service, backend] = [index, 100, 200].map(|id| ([10, 0, 0, id], 80).into());
        let syn = PodEvent::SynSent(Flow { local: client, remote: service });
        let route = NodeEvent::Routed(Route { client, service, backend });
        [
            Body::Pod { netns: NetnsId(index.into()), what: syn },
            Body::Node { node: "node".into(), what: route },
        ]
        .map(|body| Event { stamp: Stamp::at(Instant(0), Source::Kernel), body })
    }

    fn admit_events(filter: &mut EventFilter, index: u8) -> Vec<Event> {
        create_events(index).into_iter().filter_map(|event| filter.admit(event)).collect()
    }

    #[test]
    fn events_are_buffered_until_attach_or_expiry() {
        let mut filter = EventFilter::default();
        assert!([1, 2].iter().all(|&index| admit_events(&mut filter, index).is_empty()));
        filter.expire_buffers(Instant(0) + BUFFER_LIFETIME);
        assert_eq!(filter.attach(NetnsId(1)), create_events(1));
        filter.expire_buffers(Instant(1) + BUFFER_LIFETIME);
        assert_eq!(filter.attach(NetnsId(2)), []);

        filter.detach(NetnsId(2));
        assert_eq!(admit_events(&mut filter, 1), create_events(1));
        assert_eq!(admit_events(&mut filter, 2), []);
    }

    #[test]
    fn buffer_overflow_counts_as_lost_only_after_attach() {
        let mut filter = EventFilter::default();
        (0..=MAX_BUFFERED_EVENTS / 2).for_each(|_| drop(admit_events(&mut filter, 1)));
        assert_eq!(filter.get_health().1.lost, 0);
        assert_eq!(filter.attach(NetnsId(1)).len(), MAX_BUFFERED_EVENTS);
        assert_eq!(filter.get_health().1.lost, 2);
    }
}
