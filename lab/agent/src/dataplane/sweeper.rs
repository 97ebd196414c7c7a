//! Deleting the conntrack entries that would steer a reused port to a former backend.
//!
//! Listing the table costs more than all else that an agent does. So it is listed once, and from
//! then on the probes tell which entries there can be.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
};

use lab_model::event::{Flow, Route};
use nix::Result;

use super::conntrack::Table;

#[derive(Default)]
pub(crate) struct Sweeper {
    /// Each port that has called the Service, with its backend if that is known.
    calls: HashMap<Flow, Option<SocketAddr>>,
    /// How many packets the probes had not reported at the last sweep.
    gaps: Option<u64>,
}

impl Sweeper {
    /// A SYN may get an entry and never be seen to leave the node, as when no neighbour answers.
    pub(crate) fn note_syn(&mut self, flow: Flow) {
        self.calls.insert(flow, None);
    }

    pub(crate) fn note_route(&mut self, route: &Route) {
        self.calls.insert(flow_of(route), Some(route.backend));
    }

    /// Gives the number of entries deleted.
    pub(crate) fn sweep(
        &mut self,
        service: IpAddr,
        backends: &[SocketAddr],
        gaps: u64,
    ) -> Result<u64> {
        let mut table = Table::open(service)?;
        let knows_all = self.gaps.take() == Some(gaps);
        let is_current = |backend: &_| backends.contains(backend);
        let doubtful =
            self.calls.extract_if(|_, backend| !backend.as_ref().is_some_and(is_current));
        let doubtful = Vec::from_iter(doubtful.map(|(flow, _)| flow));
        let entries = if knows_all {
            doubtful.into_iter().filter_map(|it| table.find(it).transpose()).collect()
        } else {
            table.list()
        };
        let mut deleted = 0;
        for route in entries? {
            if is_current(&route.backend) {
                self.note_route(&route);
            } else {
                deleted += u64::from(table.delete(flow_of(&route))?);
            }
        }
        self.gaps = Some(gaps);
        Ok(deleted)
    }
}

fn flow_of(route: &Route) -> Flow {
    Flow { local: route.client, remote: route.service }
}
