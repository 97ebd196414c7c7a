//! The requests of a client that reports none: each connect is one, and so is each later reset.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
};

use lab_model::{
    Instant, PodName, Span, Stamp,
    event::{Body, Event, Flow, Outcome, PodEvent, Request, Segment, SharedConnect},
};
use nix::errno::Errno;

/// The connections of the user's client pods to the Service.
pub(super) struct KernelCalls {
    service: SocketAddr,
    timeout: Span,
    clients: HashMap<PodName, Connections>,
}

/// One pod's, by their local port.
#[derive(Default)]
struct Connections {
    next_id: u64,
    /// Each with its request's number, until that has been reported.
    connecting: BTreeMap<u16, (Instant, Option<u64>)>,
    established: HashMap<u16, Instant>,
}

impl KernelCalls {
    pub(super) fn new(service: SocketAddr, timeout: Span) -> Self {
        Self { service, timeout, clients: HashMap::new() }
    }

    /// The requests that have ended with this event of a client pod.
    pub(super) fn apply(&mut self, client: &PodName, at: Stamp, event: &PodEvent) -> Vec<Event> {
        let now = at.latest;
        let own = self.clients.entry(client.clone()).or_default();
        let report = |id, port, began, outcome, shared| {
            let request = Request {
                client: client.clone(),
                id,
                due: began,
                port: Some(port),
                shared,
                backend: None,
                outcome,
                answered_by: None,
                first_attempt: None,
            };
            Event { stamp: Stamp { earliest: began, ..at }, body: Body::Request(request) }
        };
        let overdue = own.connecting.iter_mut().filter(|(_, it)| now - it.0 > self.timeout);
        let mut ended: Vec<_> = overdue
            .filter_map(|(&port, (began, id))| {
                Some(report(id.take()?, port, *began, Outcome::Timeout, None))
            })
            .collect();
        let port = |flow: &Flow| (flow.remote == self.service).then_some(flow.local.port());
        match event {
            PodEvent::SynSent(flow) => {
                if let Some(port) = port(flow).filter(|it| !own.connecting.contains_key(it)) {
                    own.connecting.insert(port, (now, Some(own.next_id)));
                    own.next_id += 1;
                }
            }
            PodEvent::Connected(flow) | PodEvent::ConnectFailed { flow, .. } => {
                if let Some((port, (began, id))) =
                    port(flow).and_then(|it| own.connecting.remove_entry(&it))
                {
                    let outcome = match event {
                        PodEvent::ConnectFailed { errno, .. } => connect_outcome(*errno),
                        _ => Outcome::Ok,
                    };
                    own.established.extend((outcome == Outcome::Ok).then_some((port, began)));
                    ended.extend(id.map(|id| report(id, port, began, outcome, None)));
                }
            }
            PodEvent::ResetReceived(Segment { flow, .. }) => {
                if let Some((port, began)) =
                    port(flow).and_then(|it| own.established.remove_entry(&it))
                {
                    let shared = Some(SharedConnect { began, in_backoff: false });
                    ended.push(report(own.next_id, port, now, Outcome::Reset, shared));
                    own.next_id += 1;
                }
            }
            PodEvent::Closed(flow) => _ = port(flow).and_then(|it| own.established.remove(&it)),
            _ => {}
        }
        ended
    }
}

/// A caller that gives a connect up leaves no error.
pub(super) fn connect_outcome(errno: u32) -> Outcome {
    match Errno::from_raw(errno as i32) {
        Errno::ECONNREFUSED => Outcome::Refused,
        Errno::EHOSTUNREACH | Errno::ENETUNREACH => Outcome::Unreachable,
        _ => Outcome::Timeout,
    }
}

#[cfg(test)]
mod tests {
    use lab_model::Source;

    use super::*;

    #[test]
    fn connects_and_resets_become_requests() {
        let service = "10.96.0.9:80".parse().unwrap();
        let flow = |port| Flow { local: ([10, 244, 1, 2], port).into(), remote: service };
        let reset =
            |port| PodEvent::ResetReceived(Segment { flow: flow(port), seq: 0, ack: 0, flags: 4 });
        let elsewhere = Flow { remote: "10.96.0.10:53".parse().unwrap(), ..flow(9) };
        let events = [
            (0, PodEvent::SynSent(flow(1))),
            (1, PodEvent::Connected(flow(1))),
            (2, PodEvent::SynSent(elsewhere)),
            (3, PodEvent::SynSent(flow(2))),
            (4, reset(2)),
            (5, PodEvent::ConnectFailed { flow: flow(2), errno: Errno::ECONNREFUSED as u32 }),
            (6, PodEvent::SynSent(flow(3))),
            (7, reset(1)),
            (1006, PodEvent::SynSent(flow(3))),
            (3006, PodEvent::SynSent(flow(3))),
            (3007, PodEvent::Connected(flow(3))),
            (3008, PodEvent::Closed(flow(3))),
            (3009, reset(3)),
        ];
        let mut calls = KernelCalls::new(service, Span::seconds(2));
        let ended = events.iter().flat_map(|(millis, event)| {
            calls.apply(
                &"caller".into(),
                Stamp::at(Instant(0) + Span::millis(*millis), Source::Kernel),
                event,
            )
        });
        let requests = ended.map(|event| match event.body {
            Body::Request(it) => (it.id, it.port.unwrap(), it.outcome),
            other => panic!("{other:?}"),
        });
        assert_eq!(
            Vec::from_iter(requests),
            [
                (0, 1, Outcome::Ok),
                (1, 2, Outcome::Refused),
                (3, 1, Outcome::Reset),
                (2, 3, Outcome::Timeout)
            ]
        );
    }
}
