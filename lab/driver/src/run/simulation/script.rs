//! What happens in the simulated cluster: a replica is deleted, and later replaced.

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use hyper::{Method, Request, Response};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::version::Info};
use kube::Client;
use lab_image::workload::SERVICE_PORT;
use lab_model::{
    Instant, NodeName, Source, Span, Stamp,
    event::{ApiEvent, Body, Event, Outcome, Role},
};
use serde_json::json;
use tokio::{sync::mpsc::UnboundedSender, time::sleep};

use crate::run::Feed;

pub(super) const SERVICE: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 96, 0, 9)), SERVICE_PORT);
/// Replicas by number. Each runs on the node of its number.
pub(super) const LEAVER: usize = 0;
pub(super) const STAYER: usize = 1;
pub(super) const SUCCESSOR: usize = 2;
/// From the deletion until the successor is ready.
pub(super) const REPLACEMENT: Span = Span::seconds(3);
const RECHECK: Span = Span::millis(20);

pub(super) struct Script {
    pub(super) nodes: usize,
    pub(super) every: Span,
    pub(super) deleted: OnceLock<Instant>,
    /// Whether the deletion is answered only once the runner's inbox has overflowed.
    pub(super) stalls: bool,
    /// How often each node commits for another Service.
    pub(super) other_commit_interval: Option<Span>,
    /// The outcome of a request that is not refused, by its id and whether the deletion has come.
    pub(super) get_outcome: fn(u64, bool) -> Outcome,
    /// Whether the runner checks the baseline, as it does for users' manifests.
    pub(super) checks_baseline: bool,
    refusals: AtomicUsize,
}

pub(super) fn node_name(node: usize) -> NodeName {
    format!("node-{node}").into()
}

pub(super) fn address(role: Role, node: usize) -> IpAddr {
    let [high, low] = (node as u16).to_be_bytes();
    [10, high, low, 2 + role as u8].into()
}

fn pod(role: Role, node: usize, deleting: bool) -> ApiEvent {
    let name = format!("{role}-{node}");
    let state = json!({
        "pod": name, "role": role, "node": node_name(node), "ip": address(role, node),
        "ready": true, "deleting": deleting, "container": name,
    });
    ApiEvent::Pod(serde_json::from_value(state).unwrap())
}

fn endpoints(replicas: &[usize]) -> ApiEvent {
    ApiEvent::Endpoints(replicas.iter().map(|it| address(Role::Server, *it)).collect())
}

pub(super) fn announce(
    watch: &UnboundedSender<Event>,
    changes: impl IntoIterator<Item = ApiEvent>,
) {
    for change in changes {
        watch.send(Event { stamp: Stamp::now(Source::Watch), body: Body::Api(change) }).unwrap();
    }
}

impl Script {
    pub(super) fn new(nodes: usize, every: Span) -> Self {
        Self {
            nodes,
            every,
            deleted: OnceLock::new(),
            stalls: false,
            other_commit_interval: None,
            get_outcome: |_, _| Outcome::Ok,
            checks_baseline: false,
            refusals: AtomicUsize::new(0),
        }
    }

    pub(super) fn count_refusal(&self) {
        self.refusals.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn refusals(&self) -> usize {
        self.refusals.load(Ordering::Relaxed)
    }

    /// It tells its version and deletes the leaver. `feed` gets what a watch would see.
    pub(super) fn api_server(self: Arc<Self>, feed: Feed) -> Client {
        let watch = feed.for_watches().clone();
        announce(&watch, [LEAVER, STAYER].map(|it| pod(Role::Server, it, false)));
        announce(&watch, (0..self.nodes).map(|node| pod(Role::Client, node, false)));
        announce(&watch, [endpoints(&[LEAVER, STAYER])]);
        let answer = move |request: Request<_>| {
            let is_deletion = request.method() == Method::DELETE;
            let body = if is_deletion {
                assert!(request.uri().path().ends_with(&format!("/server-{LEAVER}")));
                self.deleted.set(Instant::now()).unwrap();
                tokio::spawn(replace(watch.clone()));
                serde_json::to_vec(&Pod::default())
            } else {
                serde_json::to_vec(&Info::default())
            };
            let (stalls, feed) = (self.stalls && is_deletion, feed.clone());
            async move {
                while stalls && !feed.has_overflowed() {
                    sleep(RECHECK.to_wait()).await;
                }
                Ok::<_, Infallible>(Response::new(kube::client::Body::from(body.unwrap())))
            }
        };
        Client::new(tower::service_fn(answer), "default")
    }
}

async fn replace(watch: UnboundedSender<Event>) {
    announce(&watch, [pod(Role::Server, LEAVER, true), endpoints(&[STAYER])]);
    sleep(REPLACEMENT.to_wait()).await;
    let gone = ApiEvent::PodGone(format!("server-{LEAVER}").into());
    announce(&watch, [gone, pod(Role::Server, SUCCESSOR, false), endpoints(&[STAYER, SUCCESSOR])]);
}
