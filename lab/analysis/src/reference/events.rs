//! The lines of the watcher, the servers and the clients, as events.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use lab_model::{
    Pid, PodName, Source, Stamp,
    event::{ApiEvent, Body, Event, Flow, PodEvent, PodState, Request, Role},
};

use super::{
    line::{self, Line, Listeners},
    quantity::Millis,
    record,
};
use crate::Member;

/// The name of that lab's Service, and the label of its replicas.
const APP: &str = "lab";
pub(super) const TARGET_PORT: u16 = 8080;
/// Its records give neither addresses of clients and Service nor process ids, and nothing that is
/// judged depends on them.
pub(super) const NOWHERE: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
pub(super) const SERVICE: SocketAddr = SocketAddr::new(NOWHERE, 80);
pub(super) const MAIN: Pid = Pid(1);
const SIGTERM: PodEvent = PodEvent::Signalled { pid: MAIN, signal: 15 };

pub(super) fn event(at: Millis, body: Body) -> Event {
    Event { stamp: at.stamp(), body }
}

pub(super) fn of_api(line: &Line, run: &record::Run) -> Vec<Event> {
    let is_replica = |pod: &line::Pod| {
        pod.labels.as_ref().is_some_and(|labels| labels.app.as_deref() == Some(APP))
            || run.replicas.iter().any(|it| it.pod == pod.name)
    };
    match line {
        Line::Slice { t, svc, eps } if svc.as_deref() == Some(APP) => {
            let ready = eps.iter().flatten().filter(|it| it.ready == Some(true));
            vec![event(*t, Body::Api(ApiEvent::Endpoints(ready.filter_map(|it| it.ip).collect())))]
        }
        Line::Pod(pod) if pod.t >= run.start && is_replica(pod) => {
            let state = ApiEvent::Pod(Box::new(PodState {
                pod: pod.name.clone(),
                role: Role::Server,
                node: None,
                ip: pod.ip,
                ready: pod.ready,
                deleting: pod.del,
                restarts: 0,
                container: None,
                waiting: None,
                proxy: None,
                mesh_digest: None,
                redirected: false,
            }));
            let gone = (pod.change == "DELETED").then(|| ApiEvent::PodGone(pod.name.clone()));
            [state].into_iter().chain(gone).map(|it| event(pod.t, Body::Api(it))).collect()
        }
        _ => Vec::new(),
    }
}

/// The HTTP server logs SIGTERM and its listener's close apart; the gRPC server logs both as one.
pub(super) fn of_server(replica: &Member, run: &record::Run) -> Vec<Event> {
    let (mut signals, mut closes, mut stops) = (Vec::new(), Vec::new(), Vec::new());
    for line in &run.lines {
        match line {
            Line::Rec { at, p, m, to, on } if *p == replica.pod && *at >= run.start => {
                match (m.as_str(), to.as_deref(), on.as_deref()) {
                    ("exit", _, Some("exit.request")) => signals.push(*at),
                    ("drain", Some("stop intake"), _) => closes.push(*at),
                    _ => {}
                }
            }
            Line::Stopping { t, p } if *p == replica.pod && *t >= run.start => stops.push(*t),
            _ => {}
        }
    }
    let mut events = Vec::new();
    for (logged, what) in [(&signals, SIGTERM), (&closes, PodEvent::ListenerClosed(TARGET_PORT))] {
        let times = if logged.is_empty() { &stops } else { logged };
        let body = Body::Pod { netns: replica.netns, what };
        events.extend(times.iter().map(|&at| event(at, body.clone())));
    }
    events
}

/// Its requests are numbered in the order of their beginnings.
pub(super) fn of_client(client: &Member, lines: &[Line]) -> impl Iterator<Item = Event> {
    let mut id = 0;
    lines.iter().filter_map(move |line| match *line {
        Line::Req { t: Millis(due), ref p, d, o, lp: port, .. } if *p == client.pod => {
            id += 1;
            let (client, outcome) = (p.clone(), o.0);
            let request = Request {
                client,
                id,
                due,
                port,
                shared: None,
                backend: None,
                outcome,
                answered_by: None,
                first_attempt: None,
            };
            let stamp = Stamp::between(due, due + d.span(), Source::Client);
            Some(Event { stamp, body: Body::Request(request) })
        }
        Line::Sock { t, ref p, ref what, lp, .. } if *p == client.pod && what == "close" => {
            let flow = Flow { local: SocketAddr::new(NOWHERE, lp.unwrap_or(0)), remote: SERVICE };
            Some(event(t, Body::Pod { netns: client.netns, what: PodEvent::Closed(flow) }))
        }
        _ => None,
    })
}

/// For each pod, the first rise of its count after each act.
pub(super) fn listener_updates(
    lines: &[Line],
    acts: [Option<Millis>; 2],
) -> BTreeMap<PodName, Vec<Stamp>> {
    let mut polls = BTreeMap::<_, Vec<&Listeners>>::new();
    for line in lines {
        if let Line::Lds(poll) = line {
            polls.entry(&poll.pod).or_default().push(poll);
        }
    }
    let update = |polls: &[&Listeners], act: Millis| {
        let (before, after) = polls.split_at(polls.partition_point(|it| it.t <= act));
        let mut risen =
            after.iter().filter(|it| before.last().is_none_or(|was| it.modified > was.modified));
        risen.find_map(|it| Some(Stamp::between(it.prev?.0, it.t.0, Source::Agent)))
    };
    let updates =
        |polls: &[&Listeners]| acts.iter().filter_map(|act| update(polls, (*act)?)).collect();
    polls.iter().map(|(&pod, polls)| (pod.clone(), updates(polls))).collect()
}
