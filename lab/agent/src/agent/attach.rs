//! Attaching and detaching namespaces, and refusing the host's.

use std::path::Path;

use lab_model::{
    NetnsId, Pid, PodName, Source, Stamp,
    event::{Body, Event, PodEvent},
    protocol::Target,
};

use super::{Agent, deletion::Reference};
use crate::{
    error::{Error, Result},
    namespace::{self, Namespace},
    process,
};

impl Agent {
    /// Probes a process's network namespace, and tells which that is.
    pub fn attach(&mut self, pod: PodName, target: &Target) -> Result<NetnsId> {
        let pid = process::find(target)?;
        let is_container = matches!(target, Target::Container(_) | Target::Pod { .. });
        let thread = if is_container { process::thread_at_home(pid) } else { pid };
        let reference = match is_container {
            true => Reference::Holder(namespace::get_process_path(thread)),
            false => Reference::Process(pid),
        };
        let netns = self.attach_other(pod, pid, Namespace::of(thread)?, reference)?;
        self.homes.extend(is_container.then_some((pid, netns)));
        Ok(netns)
    }

    pub(super) fn attach_file(&mut self, name: PodName, file: Option<&Path>) -> Result<NetnsId> {
        const NO_PROCESS: Pid = Pid(0);
        if let Some(file) = file {
            return self.attach_other(
                name,
                NO_PROCESS,
                Namespace::open(file)?,
                Reference::from_file(file),
            );
        }
        let own = Namespace::open(namespace::OWN.as_ref())?;
        self.probes.watch_even_own(own.id)?;
        self.keep(name, NO_PROCESS, own)
    }

    fn attach_other(
        &mut self,
        pod: PodName,
        pid: Pid,
        namespace: Namespace,
        reference: Reference,
    ) -> Result<NetnsId> {
        if namespace.is_inits() {
            return Err(Error::OwnNamespace);
        }
        self.probes.watch(namespace.id)?;
        let (netns, inode) = (namespace.id, namespace.read_inode()?);
        self.keep(pod, pid, namespace)?;
        if let Some(deletions) = &mut self.deletions {
            deletions.add(netns, inode, reference);
        }
        Ok(netns)
    }

    fn keep(&mut self, pod: PodName, pid: Pid, namespace: Namespace) -> Result<NetnsId> {
        // Earlier listener events must be applied to the sockets that were open at their time.
        self.collect()?;
        self.listeners.read_existing(&namespace)?;
        self.probes.open_tap(&namespace)?;
        let netns = namespace.id;
        self.attached.insert(netns, namespace);
        self.names.insert(netns, pod.clone());
        self.tell_of_pod(netns, Stamp::now(Source::Agent), PodEvent::Named { pod, pid });
        self.events.extend(self.filter.iter_mut().flat_map(|filter| filter.attach(netns)));
        self.report_kernel_counters(&[netns])?;
        Ok(netns)
    }

    pub(super) fn detach_deleted(&mut self) -> Result<()> {
        let Some((deleted, stamp)) = self.deletions.as_mut().map(|detector| detector.poll()) else {
            return Ok(());
        };
        if deleted.is_empty() {
            return Ok(());
        }
        let outcome = self.detach(&deleted);
        for netns in deleted {
            self.tell_of_pod(netns, stamp, PodEvent::NamespaceDeleted);
        }
        outcome
    }

    /// Releases `targets` even if a step before that fails.
    pub(super) fn detach(&mut self, targets: &[NetnsId]) -> Result<()> {
        targets.iter().try_for_each(|&netns| super::namespace(&self.attached, netns).map(drop))?;
        let outcome = self.close_gates(targets).and(self.disarm(targets));
        let outcome = outcome.and(self.report_kernel_counters(targets)).and(self.collect());
        outcome.and(self.release(targets))
    }

    pub(super) fn release(&mut self, targets: &[NetnsId]) -> Result<()> {
        let mut outcome = Ok(());
        for &netns in targets {
            self.attached.remove(&netns);
            self.names.remove(&netns);
            self.deletions.iter_mut().for_each(|detector| detector.remove(netns));
            self.filter.iter_mut().for_each(|filter| filter.detach(netns));
            outcome = outcome.and(self.probes.close_tap(netns));
        }
        outcome
    }

    pub(super) fn bring_home(&mut self, event: &mut Event) {
        let Body::Pod { netns, what } = &mut event.body else { return };
        let home = match what {
            PodEvent::Signalled { pid, .. } => self.homes.get(pid).copied(),
            PodEvent::Exited { pid, .. } => self.homes.remove(pid),
            _ => None,
        };
        *netns = home.unwrap_or(*netns);
    }
}
