//! The flags by which `inject` and `watch` are aimed.

use lab_driver::run::live::{Peer, Place, Pods, Purpose, Session};
use lab_model::Pid;
use tokio::runtime::Builder;

use crate::{driver::interruptible, exit::Failure};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
#[command(next_help_heading = "Targets, any number of each")]
pub(crate) struct Targets {
    /// A namespace of `ip netns`, or the path of a namespace's file
    #[arg(long, value_name = "NAME")]
    netns: Vec<String>,
    /// The network namespace of a process
    #[arg(long)]
    pid: Vec<u32>,
    /// A container of the Docker engine that lab uses
    #[arg(long, value_name = "NAME")]
    container: Vec<String>,
    /// Pods of the cluster of `lab up`: `shop/web-0`, or a selector as in `shop/app=web`
    #[arg(long)]
    pod: Vec<Pods>,
    /// The network namespace that lab itself runs in, which the other flags refuse
    #[arg(long)]
    host: bool,
}

impl Targets {
    /// Does the work with agents attached to each.
    pub(crate) fn with<T>(
        self,
        purpose: Purpose,
        peers: &[Peer],
        work: impl AsyncFnOnce(&mut Session) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let places: Vec<_> = (self.pod.into_iter().map(Place::Pods))
            .chain(self.container.into_iter().map(Place::Container))
            .chain(self.netns.into_iter().map(Place::Netns))
            .chain(self.pid.into_iter().map(Pid).map(Place::Process))
            .chain(self.host.then_some(Place::Host))
            .collect();
        let kernel = lab_agent::this_kernel()?;
        // With one thread, a slow disk or reader holds the agents up, and no backlog grows here.
        interruptible(&mut Builder::new_current_thread(), async |interrupt| {
            Session::with(purpose, (&places, peers), &kernel, interrupt, work).await
        })
    }
}
