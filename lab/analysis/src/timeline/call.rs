//! Joining each request to what the kernel saw of its connection.

use std::net::SocketAddr;

use lab_model::{
    Instant, Order, PodName, Source, Span, Stamp,
    event::{Outcome, ProxiedRequest, Request, SharedConnect},
};

use super::{
    Timeline,
    connection::{Connections, Sight},
    sightings::within,
};
use crate::{Member, Scene};

/// A request, and what the kernel saw of its connection.
///
/// A resent request has two connections. It is joined to the last one, unless it timed out after
/// spending most of its timeout on the first.
#[derive(Debug)]
pub struct Call<'a> {
    /// From its beginning to its end.
    pub stamp: Stamp,
    /// The client's account of it.
    pub request: &'a Request,
    /// The client.
    pub client: &'a Member,
    /// The local port of its connection.
    pub port: Option<u16>,
    /// Set if the connect of its connection began before the request did.
    pub shared: Option<SharedConnect>,
    /// From the beginning of its connect to its own end, or in backoff to the connect's failure.
    pub connection: Stamp,
    /// Whether its connection was established before it began.
    pub kept: bool,
    /// Whether its connection was established before the recording began, so that the record has
    /// no handshake for it.
    pub predates_recording: bool,
    /// When its connection's first SYN left the node, and for which backend. For a connection that
    /// is older than the run, the stamp is the connect's beginning.
    pub route: Option<(Stamp, SocketAddr)>,
    /// Whether its connect sent a SYN again.
    pub syn_resent: bool,
    /// When a fault's rule matched a packet that it depended on, and in which pod.
    pub hit: Option<(&'a Stamp, &'a PodName)>,
    /// Its line in the access log of its client's sidecar.
    pub proxied: Option<(&'a Stamp, &'a ProxiedRequest)>,
}

impl Call<'_> {
    /// Whether it was served.
    pub fn succeeded(&self) -> bool {
        self.request.outcome == Outcome::Ok
    }

    /// Whether its connection stays with its pod whatever the endpoints say. A proxy that follows
    /// the endpoints stops using its pool instead.
    pub fn is_pinned(&self) -> bool {
        self.kept && self.request.backend.is_none() && self.proxied.is_none()
    }

    /// When the client sent it again on another connection or stream, if it did.
    pub fn get_resend_time(&self) -> Option<Stamp> {
        let ended = self.request.first_attempt.as_ref()?.ended;
        Some(Stamp { earliest: ended, ..self.stamp }.beginning())
    }

    /// The client's end of its connection.
    pub fn address(&self) -> Option<SocketAddr> {
        self.port.map(|port| SocketAddr::new(self.client.ip, port))
    }
}

impl<'a> Timeline<'a> {
    /// The steps of a request's connection, from its connect to the request's end.
    pub fn sightings(
        &self,
        call: &Call<'a>,
    ) -> impl DoubleEndedIterator<Item = (Stamp, Sight<'a>)> {
        self.connections.sights(within(self.connections.steps.of(call.address()), call.connection))
    }

    /// The first of those steps that is `wanted`.
    pub fn sighted(&self, call: &Call<'a>, wanted: impl Fn(Sight<'a>) -> bool) -> Option<Stamp> {
        self.sightings(call).find(|(_, sight)| wanted(*sight)).map(|(stamp, _)| stamp)
    }

    /// Whether the server's side reset the connection of `call` by `deadline`, which may be after
    /// the request's end. Either end of the connection can show that.
    pub fn is_reset_by_server(&self, call: &Call<'a>, deadline: Instant) -> bool {
        let window = Stamp { latest: deadline, ..call.stamp };
        let steps = within(self.connections.steps.of(call.address()), window);
        self.connections.sights(steps).any(|(_, sight)| match sight {
            Sight::ResetSent(pod) => *pod != call.client.pod,
            Sight::ResetReceived(pod) => *pod == call.client.pod,
            _ => false,
        })
    }

    /// For how long the keep-alive connection of `call` had been idle when `call` began. `None` if
    /// the record has no earlier request on that connection.
    pub fn find_idle_time(&self, call: &Call<'a>) -> Option<Span> {
        let index = self.calls.partition_point(|other| other.stamp.earliest < call.stamp.earliest);
        let earlier_calls = self.earlier_calls.iter().chain(&self.calls[..index]).rev();
        // The request that opened the connection began just before its connect did.
        let opened = call.connection.earliest - Span::seconds(1);
        let previous = earlier_calls
            .take_while(|other| other.stamp.earliest >= opened)
            .find(|other| other.address() == call.address())?;
        Some(call.stamp.estimate().earliest - previous.stamp.estimate().latest)
    }

    /// Where the last connection from its port went, and when.
    pub fn earlier_route(&self, call: &Call<'a>) -> Option<(Stamp, SocketAddr)> {
        let all = self.connections.steps.of(call.address());
        let earlier = all.partition_point(|it| it.stamp.earliest < call.connection.earliest);
        self.connections.sights(&all[..earlier]).rev().find_map(route)
    }

    /// Whether the packet that a fault took from a request was one of its handshake.
    pub fn lost_a_syn(&self, call: &Call<'a>) -> bool {
        let all = self.connections.syn_hits.of(call.address());
        call.hit.is_some_and(|(hit, _)| !within(all, hit.beginning()).is_empty())
    }

    /// Each time that either end sent a segment again while a request was open, and which end.
    pub fn retransmissions(&self, call: &Call<'a>) -> &[(&'a Stamp, &'a PodName)] {
        within(self.connections.retransmissions.of(call.address()), call.stamp)
    }
}

fn route((stamp, sight): (Stamp, Sight<'_>)) -> Option<(Stamp, SocketAddr)> {
    if let Sight::Routed(&backend) = sight { Some((stamp, backend)) } else { None }
}

/// The scene lacks a connection that had not yet served two requests, but its close in a replica
/// shows where it led.
fn older_than_the_run(scene: &Scene, steps: &[(Stamp, Sight<'_>)]) -> Option<SocketAddr> {
    let is_new =
        steps.iter().any(|it| matches!(it.1, Sight::Syn | Sight::Routed(_) | Sight::Connected));
    let closed_it = |replica: &&Member| steps.iter().any(|it| it.1 == Sight::Closed(&replica.pod));
    let replica =
        scene.replicas.iter().filter(|_| !is_new && scene.mesh.is_none()).find(closed_it)?;
    Some(SocketAddr::new(replica.ip, scene.target_port))
}

impl<'a> Connections<'a> {
    /// Requests must come in the order of their beginnings.
    pub(super) fn join(
        &mut self,
        scene: &'a Scene,
        run_start: Instant,
        stamp: Stamp,
        request: &'a Request,
    ) -> Option<Call<'a>> {
        let client = *self.clients.get(&request.client)?;
        let to_address = |port| SocketAddr::new(client.ip, port);
        let first_attempt = request.first_attempt.as_deref();
        let stalled_attempt = first_attempt.filter(|attempt| {
            request.outcome == Outcome::Timeout
                && (attempt.ended - stamp.earliest) * 2 > stamp.estimate().width()
        });
        let (port, shared) =
            stalled_attempt.map_or((request.port, request.shared), |it| (it.port, it.shared));
        let address = port.map(to_address);
        let earliest = shared.map_or(stamp.earliest, |shared| shared.began);
        let began = Stamp { earliest, source: Source::Client, ..stamp }.beginning();
        let in_backoff = shared.is_some_and(|shared| shared.in_backoff);

        let steps = within(self.steps.of(address), Stamp { earliest, ..stamp });
        let steps: Vec<_> = self.sights(steps).collect();
        let routed = steps.iter().copied().find_map(route);
        let held = (address.filter(|_| shared.is_some() && routed.is_none()))
            .and_then(|it| self.held.get(&it).copied())
            .or_else(|| {
                let may_be_older = shared.is_some() || stamp.earliest < run_start;
                older_than_the_run(scene, &steps).filter(|_| may_be_older)
            })
            .map(|backend| (began, backend));
        let latest = if in_backoff {
            let ends = [Sight::Closed(&client.pod), Sight::ResetReceived(&client.pod)];
            let failed = steps.iter().find(|it| matches!(it.1, Sight::ConnectFailed(_)));
            let over = failed.or_else(|| steps.iter().find(|it| ends.contains(&it.1)));
            over.or(steps.last()).map_or(began, |it| began.until(it.0)).latest
        } else {
            stamp.latest
        };
        let connected =
            steps.iter().any(|it| it.1 == Sight::Connected && it.0.order(&stamp) == Order::Before);
        // A request that failed on its last connection has its cause there.
        let first_attempt_hit =
            first_attempt.filter(|_| request.outcome == Outcome::Ok).and_then(|attempt| {
                let connect_began = attempt.shared.map_or(stamp.earliest, |it| it.began);
                let connect_began = Stamp { earliest: connect_began, ..stamp }.beginning();
                let attempt_stamp = Stamp { latest: attempt.ended, ..stamp };
                self.hit(attempt.port.map(to_address), connect_began, attempt_stamp)
            });
        let call = Call {
            stamp,
            request,
            client,
            port,
            shared,
            connection: Stamp { earliest, latest, ..stamp },
            kept: !in_backoff && shared.is_some() && (connected || held.is_some()),
            predates_recording: held.is_some(),
            route: routed.or(held).or(request.backend.map(|it| (began, it))),
            syn_resent: steps.iter().filter(|it| it.1 == Sight::Syn).count() > 1,
            hit: first_attempt_hit.or_else(|| self.hit(address, began, stamp)),
            proxied: None,
        };
        let was_hit = || !self.hits.of(address).is_empty();
        if let Some(address) = address.filter(|_| call.succeeded() && was_hit()) {
            self.served.insert(address, stamp);
        }
        Some(call)
    }

    /// A request also waits behind an earlier lost packet, until its connection serves again.
    fn hit(
        &self,
        address: Option<SocketAddr>,
        began: Stamp,
        request: Stamp,
    ) -> Option<(&'a Stamp, &'a PodName)> {
        let hits = self.hits.of(address);
        let own = within(hits, request).first();
        let earlier = within(hits, began.until(request.beginning())).last().filter(|(hit, _)| {
            let served = address.and_then(|it| self.served.get(&it));
            served.is_none_or(|it| it.beginning().order(hit) != Order::After)
        });
        own.or(earlier).copied()
    }
}
