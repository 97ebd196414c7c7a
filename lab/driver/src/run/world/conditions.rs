//! What a run waits for.

use std::{collections::BTreeSet, net::IpAddr};

use lab_analysis::Condition;
use lab_model::{Instant, PodName, Span, event::Role};

use super::{Missing, Progress, World, ensure};

/// kubelet syncs a pod three more times once it is ready, each after its next one-second relist.
const SETTLING: Span = Span::seconds(4);

impl World {
    pub(in crate::run) fn is_leaving(&self, pod: &PodName) -> Result<(), Missing> {
        ensure(self.pods.get(pod).is_none_or(|it| it.deleting), || {
            format!("the watch had not shown the deletion of {pod}")
        })
    }

    pub(in crate::run) fn has_met(
        &self,
        conditions: &[Condition],
        since: Instant,
    ) -> Result<(), Missing> {
        conditions.iter().try_for_each(|condition| match condition {
            Condition::Settled(pod) => {
                let is_old =
                    self.ready_since.get(pod).is_some_and(|&it| Instant::now() > it + SETTLING);
                ensure(is_old, || format!("{pod} had not stayed ready"))
            }
            Condition::Exited(pod) => {
                ensure(self.exited.contains(pod), || format!("{pod} had not exited"))
            }
            Condition::Restarted(pod) => {
                ensure(self.pods.get(pod).is_some_and(|it| it.restarts > 0), || {
                    format!("{pod} had not restarted")
                })
            }
            Condition::Reached => {
                let clients = self.pods.values().filter(|it| it.role == Role::Client);
                let calling = BTreeSet::from_iter(clients.filter_map(|it| it.node.as_ref()));
                let mut offered = self.offered().filter(|(node, _)| calling.contains(node));
                offered.try_for_each(|(node, backends)| {
                    let is_reached =
                        |backend: &IpAddr| self.reached.contains(&(node.clone(), *backend));
                    ensure(backends.iter().all(is_reached), || {
                        format!("{node} had not sent to every replica")
                    })
                })
            }
            Condition::Enforced(pods) => pods.iter().try_for_each(|pod| self.enforces(pod)),
            Condition::Converged => self.scene().map(drop),
            Condition::Served => {
                self.each_client("had not been served", |it| it.last_success > since)
            }
        })
    }

    /// Whether every request that began up to `until` has been reported.
    pub(in crate::run) fn has_settled(&self, until: Instant) -> Result<(), Missing> {
        self.each_client("had not reported all its requests", |it| it.settled > until)
    }

    fn each_client(
        &self,
        otherwise: &str,
        test: impl Fn(&Progress) -> bool,
    ) -> Result<(), Missing> {
        let mut clients = self.pods.values().filter(|it| it.role == Role::Client);
        let behind = clients.find(|it| !self.clients.get(&it.pod).is_some_and(&test));
        behind.map_or(Ok(()), |it| Err(format!("{} {otherwise}", it.pod)))
    }
}
