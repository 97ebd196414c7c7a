//! Which backend the node selected for each connection to a Service.

use std::{collections::HashMap, net::IpAddr};

use lab_model::event::{Flow, PodEvent, Route};

/// A closed connection keeps its backend for this many ticks, for its last resets and drops.
const TICKS_AFTER_CLOSE: u8 = 2;

#[derive(Default)]
pub(super) struct Routes(HashMap<Flow, Selection>);

struct Selection {
    backend: IpAddr,
    /// `None` while the connection is open.
    remaining_ticks: Option<u8>,
}

impl Routes {
    pub(super) fn add(&mut self, Route { client, service, backend }: Route) {
        let selection = Selection { backend: backend.ip(), remaining_ticks: None };
        self.0.insert(Flow { local: client, remote: service }, selection);
    }

    pub(super) fn apply(&mut self, event: &PodEvent) {
        match event {
            // After a close the port has been reused. Before it, the SYN is a retransmission.
            PodEvent::SynSent(flow) if self.is_closed(flow) => _ = self.0.remove(flow),
            PodEvent::Closed(flow) | PodEvent::ConnectFailed { flow, .. } => {
                if let Some(selection) = self.0.get_mut(flow) {
                    selection.remaining_ticks = Some(TICKS_AFTER_CLOSE);
                }
            }
            _ => {}
        }
    }

    fn is_closed(&self, flow: &Flow) -> bool {
        self.0.get(flow).is_some_and(|selection| selection.remaining_ticks.is_some())
    }

    pub(super) fn get_backend(&self, event: &PodEvent) -> Option<IpAddr> {
        Some(self.0.get(&event.get_flow()?)?.backend)
    }

    /// To be called at each tick.
    pub(super) fn expire_closed(&mut self) {
        self.0.retain(|_, selection| {
            selection.remaining_ticks.iter_mut().for_each(|count| *count -= 1);
            selection.remaining_ticks != Some(0)
        });
    }
}
