//! kube-proxy's rate limit: after a sync, it holds changes back for `minSyncPeriod`.

use std::{collections::BTreeMap, net::SocketAddr};

use lab_model::{ClusterSettings, Instant, NodeName, Span};

use super::{Missing, ensure};

/// `minSyncPeriod` counts from the end of a sync, which is a little after its commit.
const END_OF_SYNC: Span = Span::millis(100);

#[derive(Default)]
pub(in crate::run) struct RateLimit {
    /// Zero under `cluster.churn`, whose purpose is a kube-proxy that is never idle.
    pub(in crate::run) pause: Span,
    /// What each node's rules lead to, even where a mesh does not use them.
    backends: BTreeMap<NodeName, Vec<SocketAddr>>,
    /// The last change to the Service's EndpointSlices, or to its backends on any node.
    last_service_change: Instant,
    last_commit: Instant,
}

impl RateLimit {
    pub(super) fn new(cluster: &ClusterSettings) -> Self {
        let pause = cluster.min_sync_period.span() + END_OF_SYNC;
        Self { pause: if cluster.churn == 0.0 { pause } else { Span(0) }, ..Self::default() }
    }

    pub(super) fn note_service_change(&mut self, at: Instant) {
        self.last_service_change = self.last_service_change.max(at);
    }

    pub(super) fn note_commit(&mut self, at: Instant, node: &NodeName, backends: &[SocketAddr]) {
        self.last_commit = self.last_commit.max(at);
        if self.backends.insert(node.clone(), backends.into()).as_deref() != Some(backends) {
            self.note_service_change(at);
        }
    }

    /// Whether no earlier change to the Service can hold the next one back.
    pub(in crate::run) fn require_service_idle(&self) -> Result<(), Missing> {
        ensure(self.has_expired(self.last_service_change), || {
            "the Service's endpoints or rules were still changing".into()
        })
    }

    /// Whether no other commit can either. On a busy cluster that is never so.
    pub(in crate::run) fn require_nodes_idle(&self) -> Result<(), Missing> {
        ensure(self.has_expired(self.last_commit), || "the nodes' rules were still changing".into())
    }

    fn has_expired(&self, sync: Instant) -> bool {
        self.pause == Span(0) || Instant::now() > sync + self.pause
    }
}
