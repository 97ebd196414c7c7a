//! Reporting the kernel's own counters of attached namespaces.

use lab_model::{NetnsId, Source, Stamp, event::PodEvent};

use super::Agent;
use crate::{error::Result, kernel_counters::read_kernel_counters, namespace::in_each};

impl Agent {
    /// Reports nothing in a cell, whose judge does not use these counters.
    pub(super) fn report_kernel_counters(&mut self, targets: &[NetnsId]) -> Result<()> {
        if !self.probes.scope.is_detailed() {
            return Ok(());
        }
        let namespaces = targets.iter().map(|netns| (&self.attached[netns], *netns));
        let readings = in_each(&Vec::from_iter(namespaces), |&netns| {
            Ok((netns, read_kernel_counters()?, Stamp::now(Source::Agent)))
        });
        for reading in readings {
            let (netns, counters, stamp) = reading?;
            self.tell_of_pod(netns, stamp, PodEvent::KernelCounters(counters));
        }
        Ok(())
    }
}
