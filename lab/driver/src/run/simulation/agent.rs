//! One simulated node: its agent's answers, its rules, and a client that connects for each request.

use std::{io, net::SocketAddr, os::unix::net::UnixStream, time::Duration};

use lab_image::workload::SERVICE_PORT;
use lab_model::{
    Instant, NetnsId, NodeName, Pid, PodName, Source, Span, Stamp,
    event::{Body, Event, Flow, NodeEvent, Outcome, PodEvent, Request, Role, Route},
    protocol::{ClockQuery, Command, Kernel, Report},
};
use nix::errno::Errno;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    time::timeout,
};

use super::script::{LEAVER, REPLACEMENT, SERVICE, STAYER, SUCCESSOR, Script, address, node_name};

const TICK: Duration = Duration::from_millis(40);
/// Every kernel has the same cookies and process ids.
const CLIENT: NetnsId = NetnsId(1);
const SERVER: NetnsId = NetnsId(2);
const PID: Pid = Pid(100);
/// From the deletion until the leaver closes its listener.
const CLOSING: Span = Span::millis(20);
const REQUEST: Span = Span(500_000);

struct Agent<'a> {
    script: &'a Script,
    node: usize,
    names: (NodeName, PodName),
    /// The next request's number and time, once the client has been started.
    next: Option<(u64, Instant)>,
    /// What the deletion brings about has been reported up to here.
    reported: Instant,
    last_commit: (Instant, &'static [usize]),
    reports: Vec<Report>,
}

/// Serves until the pipe closes, and gives the number of its events.
pub(super) async fn serve(script: &Script, node: usize, pipe: UnixStream) -> usize {
    let names = (node_name(node), format!("client-{node}").into());
    let now = Instant::now();
    let (last_commit, reports) = ((now, &[][..]), Vec::new());
    let mut agent = Agent { script, node, names, next: None, reported: now, last_commit, reports };
    let (release, boot_id) = (String::new(), node.to_string());
    agent.reports.push(Report::Hello(Kernel { release, boot_id, now: agent.reads(now) }, PID));
    agent.commit(now, &[LEAVER, STAYER]);

    let (input, mut output) = tokio::net::UnixStream::from_std(pipe).unwrap().into_split();
    let (mut lines, mut events) = (BufReader::new(input).lines(), 0);
    let _closed: io::Result<()> = async {
        loop {
            let mut text = Vec::new();
            for report in agent.reports.drain(..) {
                events += usize::from(matches!(report, Report::Event(_)));
                serde_json::to_writer(&mut text, &report)?;
                text.push(b'\n');
            }
            output.write_all(&text).await?;
            match timeout(TICK, lines.next_line()).await {
                Ok(line) => agent.answer(&line?.ok_or(io::ErrorKind::BrokenPipe)?),
                Err(_) => agent.catch_up(),
            }
        }
    }
    .await;
    events
}

impl Agent<'_> {
    fn reads(&self, at: Instant) -> Instant {
        at + Span::seconds(3600) * self.node as u32
    }

    fn answer(&mut self, line: &str) {
        let now = Instant::now();
        if let Ok(query) = serde_json::from_str::<ClockQuery>(line) {
            self.reports.push(Report::Clock(query, self.reads(now)));
            return self.catch_up();
        }
        self.catch_up();
        match serde_json::from_str(line).unwrap() {
            Command::Attach { pod, .. } => {
                let netns = if pod == self.names.1 { CLIENT } else { SERVER };
                self.in_pod(now, netns, PodEvent::Named { pod, pid: PID });
            }
            Command::StartClient(netns, _) => {
                assert_eq!(netns, CLIENT);
                self.next = Some((0, now));
            }
            Command::Flush => self.in_node(now, NodeEvent::Health([].into())),
            _ => {}
        }
        self.reports.push(Report::Done);
    }

    /// When this node changes its rules, and to which replicas.
    fn commits(&self, deleted: Instant) -> [(Instant, &'static [usize]); 2] {
        let dropped = deleted + Span::millis(50 + self.node as i64 * 37 % 300);
        [(dropped, &[STAYER]), (dropped + REPLACEMENT, &[STAYER, SUCCESSOR])]
    }

    fn catch_up(&mut self) {
        let (since, now) = (self.reported, Instant::now());
        while let Some((id, due)) = self.next.filter(|(_, due)| *due + REQUEST < now) {
            self.request(id, due);
            self.next = Some((id + 1, due + self.script.every));
        }
        if let Some(&deleted) = self.script.deleted.get() {
            self.report_deletion(deleted, since, now);
        }
        let (committed, replicas) = self.last_commit;
        if self.script.other_commit_interval.is_some_and(|interval| now > committed + interval) {
            self.commit(now, replicas);
        }
    }

    fn report_deletion(&mut self, deleted: Instant, since: Instant, now: Instant) {
        self.reported = now;
        for (at, replicas) in self.commits(deleted) {
            if (since..now).contains(&at) {
                self.commit(at, replicas);
            }
        }
        let closed = deleted + CLOSING;
        if self.node == LEAVER && (since..now).contains(&closed) {
            self.in_pod(closed - REQUEST, SERVER, PodEvent::Signalled { pid: PID, signal: 15 });
            self.in_pod(closed, SERVER, PodEvent::ListenerClosed(SERVICE_PORT));
            self.in_pod(closed + REQUEST, SERVER, PodEvent::Exited { pid: PID, status: 0 });
        }
    }

    fn request(&mut self, id: u64, due: Instant) {
        let deleted = self.script.deleted.get().copied();
        let commits = deleted.into_iter().flat_map(|it| self.commits(it));
        let offered = commits.filter(|it| it.0 <= due).map(|it| it.1).next_back();
        let offered = offered.unwrap_or(&[LEAVER, STAYER]);
        let replica = offered[id as usize % offered.len()];
        let is_refused = replica == LEAVER && deleted.is_some_and(|it| due > it + CLOSING);

        let port = 32_768 + (id % 28_000) as u16;
        let client = SocketAddr::new(address(Role::Client, self.node), port);
        let flow = Flow { local: client, remote: SERVICE };
        let step = |number: i64| due + Span(REQUEST.0 * number / 5);
        self.in_pod(step(0), CLIENT, PodEvent::SynSent(flow));
        let route = Route { client, service: SERVICE, backend: backend(replica) };
        self.in_node(step(0) + Span(1), NodeEvent::Routed(route));
        if is_refused {
            self.script.count_refusal();
            let errno = Errno::ECONNREFUSED as u32;
            self.in_pod(step(2), CLIENT, PodEvent::ConnectFailed { flow, errno });
        } else {
            self.in_pod(step(2), CLIENT, PodEvent::Connected(flow));
            // The first stands for the replica's end, which another agent would report.
            self.in_pod(
                step(3),
                CLIENT,
                PodEvent::Closed(Flow { local: route.backend, remote: client }),
            );
            self.in_pod(step(4), CLIENT, PodEvent::Closed(flow));
        }
        let request = Request {
            client: self.names.1.clone(),
            id,
            due: self.reads(due),
            port: Some(port),
            shared: None,
            backend: None,
            outcome: if is_refused {
                Outcome::Refused
            } else {
                (self.script.get_outcome)(id, deleted.is_some())
            },
            answered_by: (!is_refused).then(|| format!("server-{replica}").into()),
            first_attempt: None,
        };
        let stamp = Stamp::between(request.due, request.due + REQUEST, Source::Client);
        self.reports.push(Report::Event(Event { stamp, body: Body::Request(request) }));
    }

    fn commit(&mut self, at: Instant, replicas: &'static [usize]) {
        self.last_commit = (at, replicas);
        let backends = replicas.iter().copied().map(backend).collect();
        self.in_node(at, NodeEvent::Commit { generation: 0, backends });
    }

    fn in_node(&mut self, at: Instant, what: NodeEvent) {
        self.tell(at, Body::Node { node: self.names.0.clone(), what });
    }

    fn in_pod(&mut self, at: Instant, netns: NetnsId, what: PodEvent) {
        self.tell(at, Body::Pod { netns, what });
    }

    fn tell(&mut self, at: Instant, body: Body) {
        let stamp = Stamp::at(self.reads(at), Source::Kernel);
        self.reports.push(Report::Event(Event { stamp, body }));
    }
}

fn backend(replica: usize) -> SocketAddr {
    SocketAddr::new(address(Role::Server, replica), SERVICE_PORT)
}
