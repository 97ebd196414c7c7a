//! Reduces the events of single listening sockets to those of ports.
//!
//! A port starts listening with the first socket that can accept the Service's connections, and
//! closes with the last. A socket on a loopback address, or of the other IP family, accepts none.

mod diag;

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
};

use lab_model::{Instant, NetnsId, event::PodEvent};

use crate::{
    error::{Doing, Result},
    namespace::Namespace,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    pub(crate) is_ipv6_only: bool,
    /// The kernel address of the socket, which only a probe knows. Otherwise 0.
    pub(crate) pointer: u64,
    /// 0 until the kernel assigns one, which listing the socket makes it do.
    pub(crate) cookie: u64,
}

/// One socket entered or left the state LISTEN.
pub(crate) struct ListenerChange {
    pub(crate) netns: NetnsId,
    pub(crate) at: Instant,
    pub(crate) listener: Listener,
    pub(crate) is_open: bool,
}

/// A socket that opens while its namespace is being listed has two entries. Its close event has
/// both identifiers, and so removes both.
#[derive(Default)]
pub(crate) struct Listeners {
    /// Each open socket, with a time at which it was known to be open.
    open: HashMap<NetnsId, Vec<(Instant, Listener)>>,
}

impl Listener {
    fn is_same_socket(&self, other: &Self) -> bool {
        (self.pointer != 0 && self.pointer == other.pointer)
            || (self.cookie != 0 && self.cookie == other.cookie)
    }

    /// With no `service`, either IP family counts.
    fn can_serve(&self, service: Option<IpAddr>) -> bool {
        let address = self.address.ip();
        let is_dual_stack = address.is_ipv6() && address.is_unspecified() && !self.is_ipv6_only;
        let has_family = service.is_none_or(|service| service.is_ipv4() == address.is_ipv4());
        !address.is_loopback() && (has_family || is_dual_stack)
    }
}

impl Listeners {
    /// Replaces what is known of `namespace`, which must already be probed.
    pub(crate) fn read_existing(&mut self, namespace: &Namespace) -> Result<()> {
        let found = namespace.enter(|| diag::list_listeners().doing("list listening sockets"))?;
        let now = Instant::now();
        self.open.insert(namespace.id, found.into_iter().map(|socket| (now, socket)).collect());
        Ok(())
    }

    /// Returns the port's event, if `change` is of its first or last socket that can serve.
    pub(crate) fn apply(
        &mut self,
        change: &ListenerChange,
        service: Option<IpAddr>,
    ) -> Option<PodEvent> {
        let &ListenerChange { netns, at, listener, is_open } = change;
        let (sockets, port) = (self.open.entry(netns).or_default(), listener.address.port());
        sockets.retain(|(_, known)| !known.is_same_socket(&listener));
        // A socket that was listed after an open event may be the socket of that event.
        let has_other = sockets.iter().any(|(since, other)| {
            other.address.port() == port && other.can_serve(service) && (!is_open || *since <= at)
        });
        if is_open {
            sockets.push((Instant::default(), listener));
        } else if sockets.is_empty() {
            self.open.remove(&netns);
        }
        let event = if is_open { PodEvent::Listening } else { PodEvent::ListenerClosed };
        (listener.can_serve(service) && !has_other).then(|| event(port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn socket_opened_during_listing_opens_and_closes_its_port_once() {
        let (netns, address) = (NetnsId(1), ([0, 0, 0, 0], 80).into());
        let socket = |pointer, cookie| Listener { address, is_ipv6_only: false, pointer, cookie };
        let mut listeners = Listeners { open: [(netns, vec![(Instant(2), socket(0, 7))])].into() };
        let mut apply = |at, listener, is_open| {
            listeners.apply(&ListenerChange { netns, at: Instant(at), listener, is_open }, None)
        };
        assert_eq!(apply(1, socket(9, 0), true), Some(PodEvent::Listening(80)));
        assert_eq!(apply(3, socket(9, 7), false), Some(PodEvent::ListenerClosed(80)));
        assert!(listeners.open.is_empty());
    }
}
