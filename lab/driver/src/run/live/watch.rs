//! Following a session's targets.

use std::ops::ControlFlow;

use lab_analysis::record::watch::Entry;
use lab_model::{Instant, Period, Span, fault::IpNet, protocol::Command};

use super::{Session, follow::Follower};
use crate::run::RunError;

const TICK: Span = Span::seconds(1);
/// No agent is read while entries are handed over, so that must not take long.
const BATCH: usize = 4096;

impl Session {
    /// Hands over entries, at the latest with each tick, until `length` is over, the user
    /// interrupts, or `take` breaks. With them come all addresses that the peers have had so far.
    pub async fn watch(
        &mut self,
        length: Option<Period>,
        mut take: impl FnMut(&[Entry], &[IpNet]) -> ControlFlow<()>,
    ) -> Result<(), RunError> {
        // Reads the kernel's counters, from which the watch counts their increase.
        self.agents.tell_all(&Command::Flush).await?;
        tracing::info!("watching {}", self.extent());
        let start = Instant::now();
        let end = length.map_or(Instant(u64::MAX), |it| start + it.span());
        let mut entries: Vec<_> = self.initial_events.drain(..).map(Entry::Event).collect();
        let mut follower = Follower::new(self);
        // Before as well as after, for a pod that is gone by the end of the first tick.
        follower.refresh(self, &mut entries).await?;
        let mut tick = start;
        loop {
            tick = end.min(tick.max(Instant::now() - TICK) + TICK);
            let peers = self.peers.clone();
            let mut is_wanted = true;
            let add = |event| {
                entries.push(Entry::Event(event));
                if entries.len() >= BATCH {
                    is_wanted = is_wanted && take(&entries, &peers).is_continue();
                    entries.clear();
                }
            };
            let goes_on = self.listen(tick, add).await?;
            if !is_wanted {
                return Ok(());
            }
            follower.refresh(self, &mut entries).await?;
            let at = Instant::now() - start;
            self.agents.tell_all(&Command::Flush).await?;
            self.catch_up(|event| entries.push(Entry::Event(event)))?;
            entries.extend(self.targets.take_changes().into_iter().map(Entry::Change));
            entries.push(Entry::Tick(at));
            let is_last = !goes_on || tick == end;
            entries.extend(is_last.then_some(Entry::End));
            if take(&entries, &self.peers).is_break() || is_last {
                return Ok(());
            }
            entries.clear();
        }
    }
}
