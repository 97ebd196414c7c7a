//! Every fault ends by its deadline. That is seen from outside, ten times a second.

use std::{
    io::ErrorKind,
    net::{IpAddr, TcpStream, UdpSocket},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    lab::Lab,
    process::Process,
    trial::{Fault, HOLD},
    wait,
};

const PERIOD: Duration = Duration::from_millis(100);
const SERVER_PORT: u16 = 8080;
/// What a guard adds to the hold.
const GUARDS_GRACE: Duration = Duration::from_secs(2);
/// For the looks themselves, on a busy machine.
const SLACK: Duration = Duration::from_millis(700);

/// Looks until it is dropped.
pub(crate) struct Lookout {
    seen: Arc<Mutex<Seen>>,
    allowed: Duration,
}

#[derive(Default)]
struct Seen {
    /// When the last look began.
    looked: Option<Instant>,
    /// The first of the looks that have all found the fault in force.
    since: Option<Instant>,
    longest: Duration,
}

impl Lookout {
    pub(crate) fn on(lab: &Lab, fault: Fault) -> Self {
        let (lab, grace) =
            (lab.clone(), if fault == Fault::Link { Duration::ZERO } else { GUARDS_GRACE });
        Self::new(HOLD + grace + SLACK, move || is_in_force(&lab, fault))
    }

    fn new(allowed: Duration, is_in_force: impl Fn() -> bool + Send + 'static) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = Arc::downgrade(&seen);
        thread::spawn(move || {
            while let Some(seen) = shared.upgrade() {
                let (began, found) = (Instant::now(), is_in_force());
                let mut seen = seen.lock().expect("no holder panics");
                let since = found.then(|| seen.since.unwrap_or(began));
                let longest = seen.longest.max(since.map(|it| began - it).unwrap_or_default());
                *seen = Seen { looked: Some(began), since, longest };
                drop(seen);
                thread::sleep(PERIOD);
            }
        });
        Self { seen, allowed }
    }

    /// Waits for a look that finds no fault, and requires that none has outlasted its deadline.
    pub(crate) fn require_ended(self) -> Result<Duration> {
        let began = Some(Instant::now());
        let longest = wait::until(self.allowed * 10, "the fault was still in force", || {
            let seen = self.seen.lock().expect("no holder panics");
            let is_over = seen.looked > began && seen.since.is_none();
            Ok((is_over || seen.longest > self.allowed).then_some(seen.longest))
        })?;
        ensure!(longest <= self.allowed, "the fault was in force for {longest:.1?} or more");
        Ok(longest)
    }
}

pub(crate) fn is_in_force(lab: &Lab, fault: Fault) -> bool {
    let Some(cgroup) = lab.cgroup() else { return false };
    match fault {
        Fault::Link => is_cut(&cgroup.processes()),
        Fault::Freeze => cgroup.processes().into_iter().any(Process::is_stopped),
        // The top one is where the nodes are starved.
        Fault::CpuLimit => {
            let mut limited = cgroup.tree().into_iter().filter(|it| it.0 != cgroup.0);
            limited.any(|it| it.quota().is_some() && !it.processes().is_empty())
        }
        Fault::Deletion => false,
    }
}

/// Whether a replica that lives does not answer a SYN from its own node's client.
fn is_cut(processes: &[Process]) -> bool {
    let pods = |role| {
        let running = processes.iter().filter(move |it| it.runs(role));
        running.filter_map(|&it| Some((it, address(it)?)))
    };
    let node_of = |address: IpAddr| address.to_string().rsplit_once('.').map(|it| it.0.to_owned());
    let clients = Vec::from_iter(pods("lab client"));
    pods("lab server").any(|(server, to)| {
        clients.iter().filter(|(_, from)| node_of(*from) == node_of(to)).any(|(client, _)| {
            let connect = || TcpStream::connect_timeout(&(to, SERVER_PORT).into(), PERIOD).err();
            let error = client.in_network(connect).flatten();
            error.is_some_and(|it| it.kind() == ErrorKind::TimedOut)
                && [server, *client].iter().all(|it| it.link("ns/net").is_some())
        })
    })
}

/// A datagram socket learns its own address by connecting, which sends nothing.
fn address(pod: Process) -> Option<IpAddr> {
    pod.in_network(|| {
        let socket = UdpSocket::bind("0.0.0.0:0").ok()?;
        socket.connect("10.244.0.1:9").ok()?;
        Some(socket.local_addr().ok()?.ip())
    })?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_that_stays_is_a_violation() {
        assert!(Lookout::new(PERIOD * 30, || false).require_ended().is_ok());
        assert!(Lookout::new(PERIOD, || true).require_ended().is_err());
    }
}
