//! `ends`: when the clients' kept connections close.

use lab_model::{Order, Stamp};

use super::{Checked, Checker, Missing};
use crate::{Member, band::Band, expect::Moment, judge::median};

/// A client that was being served when the band began.
struct Caller<'a> {
    client: &'a Member,
    /// The local ports of the connections that served it last.
    ports: Vec<Option<u16>>,
    /// Its first close since, with that connection's port.
    close: Option<(Stamp, u16)>,
}

impl<'a> Checker<'_, 'a> {
    pub(super) fn ends(&mut self, from: Moment, band: Band) -> Checked {
        let (from, callers) = self.callers(from)?;
        let times = callers.iter().filter_map(|Caller { client, ports, close }| {
            let what = format!("the close of the connection from {}", client.node);
            if let Some((_, port)) = close.filter(|(_, port)| !ports.contains(&Some(*port))) {
                self.contradict(format!("{what} was on port {port}, which had not served it last"));
            }
            self.timed(&what, from, close.map(|(stamp, _)| stamp), band)
        });
        self.check.value = median(times);
        Ok(())
    }

    pub(super) fn never_ends(&mut self, from: Moment) -> Checked {
        let (from, callers) = self.callers(from)?;
        let heal = self.moment(Moment::Heal, None)?;
        self.count(callers.iter().filter(|it| it.close.is_some()).count());
        for Caller { client, ports, close } in callers {
            let node = &client.node;
            if let Some((close, _)) = close {
                let after = close.latest - from.earliest;
                self.contradict(format!("the connection from {node} closed after {after}"));
            }
            let mut calls = self.timeline.calls_from(node).filter(|call| call.client == client);
            match calls.find(|call| call.stamp.earliest >= heal.earliest) {
                None => _ = self.lacks(&format!("a request from {node} after the heal")),
                Some(call) if call.succeeded() && ports.contains(&call.request.port) => {}
                Some(_) => self.contradict(format!(
                    "the first request from {node} after the heal was not served on the same connection"
                )),
            }
        }
        Ok(())
    }

    fn callers(&mut self, from: Moment) -> Result<(Stamp, Vec<Caller<'a>>), Missing> {
        let timeline = self.timeline;
        let from = self.moment(from, timeline.plan.target.as_ref())?;
        let mut callers = Vec::new();
        for client in &timeline.scene.clients {
            let all = timeline.earlier_calls.iter().chain(timeline.calls_from(&client.node));
            let served = all.filter(|call| {
                call.client == client && call.succeeded() && call.stamp.earliest < from.earliest
            });
            // In mixed traffic, a connection that serves one request closes by design.
            let served = served.filter(|call| !self.has_mixed_traffic || call.shared.is_some());
            let ports: Vec<_> =
                served.rev().take(self.connections.max(1)).map(|it| it.request.port).collect();
            let close = (timeline.pods.get(&client.pod).iter().flat_map(|life| life.closes()))
                .filter(|(_, flow)| flow.remote == timeline.scene.service)
                .filter(|(_, flow)| {
                    !self.has_mixed_traffic || ports.contains(&Some(flow.local.port()))
                })
                .find(|(stamp, _)| stamp.order(&from) != Order::Before)
                .map(|(stamp, flow)| (stamp, flow.local.port()));
            if !ports.is_empty() {
                callers.push(Caller { client, ports, close });
            } else if self.rules.has_evidence() {
                self.lacks(&format!("a success from {} before the band began", client.node));
            }
        }
        if callers.is_empty() {
            return Err(self.lacks("a success before the band began"));
        }
        Ok((from, callers))
    }
}
