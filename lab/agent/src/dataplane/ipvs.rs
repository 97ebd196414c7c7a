//! One Service's real servers in IPVS. The kernel announces no change to those, so they are read
//! again and again, and a change lies between the start of one reading and the end of the next.
//! One that is undone between two readings is not seen.

#[cfg(test)]
mod fuzz;

use std::{
    fs::File,
    io::{self, Read, Seek},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::mpsc::{self, Receiver, Sender, TryRecvError},
    thread,
    time::Duration,
};

use lab_model::{Instant, Source, Stamp, event::NodeEvent};
use nix::time::ClockId;

use crate::error::{Doing, Result};

const TABLE: &str = "/proc/thread-self/net/ip_vs";
const PAUSE: Duration = Duration::from_millis(2);
/// A long table is read less often, so that this takes a twentieth of a core at most.
const PAUSE_PER_READING: u32 = 19;

type Change = io::Result<(Stamp, Vec<SocketAddr>)>;

pub(crate) struct VirtualServer {
    changes: Receiver<Change>,
    backends: Vec<SocketAddr>,
    generation: u32,
    _reading: Sender<()>,
}

impl VirtualServer {
    /// Begins to read the table of the calling thread's namespace.
    pub(crate) fn follow(service: IpAddr) -> Result<Self> {
        let table = File::open(TABLE).doing("open the IPVS table")?;
        let ((sender, changes), (_reading, wanted)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            if let Err(error) = read_while_wanted(table, service, &sender, &wanted) {
                // If nobody listens, nobody needs to know.
                let _ = sender.send(Err(error));
            }
        });
        Ok(Self { changes, backends: Vec::new(), generation: 0, _reading })
    }

    /// The changes since the last call. The very first is the state that was found.
    pub(crate) fn read(&mut self) -> Result<Vec<(Stamp, NodeEvent)>> {
        let commits = self.changes.try_iter().map(|change| {
            let (stamp, backends) = change.doing("read the IPVS table")?;
            self.backends.clone_from(&backends);
            self.generation += 1;
            Ok((stamp, NodeEvent::Commit { generation: self.generation, backends }))
        });
        commits.collect()
    }

    pub(crate) fn backends(&self) -> Vec<SocketAddr> {
        self.backends.clone()
    }
}

fn read_while_wanted(
    mut table: File,
    service: IpAddr,
    changes: &Sender<Change>,
    wanted: &Receiver<()>,
) -> io::Result<()> {
    let (mut text, mut previous) = (String::new(), None::<(Instant, Vec<SocketAddr>)>);
    while wanted.try_recv() == Err(TryRecvError::Empty) {
        let (began, cpu_before) = (Instant::now(), cpu_time()?);
        text.clear();
        table.rewind()?;
        table.read_to_string(&mut text)?;
        let backends = real_servers(&text, service);
        let stamp = match &previous {
            None => Some(Stamp::now(Source::List)),
            Some((before, known)) => {
                (*known != backends).then(|| Stamp::since(*before, Source::Agent))
            }
        };
        if let Some(stamp) = stamp {
            changes.send(Ok((stamp, backends.clone()))).map_err(io::Error::other)?;
        }
        previous = Some((began, backends));
        thread::sleep(PAUSE.max((cpu_time()? - cpu_before) * PAUSE_PER_READING));
    }
    Ok(())
}

/// Unlike the time on the clock, this does not grow while the thread waits for a busy CPU.
fn cpu_time() -> io::Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

/// Those that get new connections: kube-proxy first takes a leaving one's weight to 0.
fn real_servers(table: &str, service: IpAddr) -> Vec<SocketAddr> {
    let (mut backends, mut is_ours) = (Vec::new(), false);
    for line in table.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["->", real, _, weight, ..] => {
                backends.extend(address(real).filter(|_| is_ours && weight != "0"))
            }
            [protocol, virtual_address, ..] => {
                is_ours = protocol == "TCP"
                    && address(virtual_address).is_some_and(|it| it.ip() == service);
            }
            _ => {}
        }
    }
    backends.sort();
    backends
}

/// `0A000202:1F90`, or `[fd00:…:0002]:1F90`.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(v6) => v6.strip_suffix(']')?.parse().ok()?,
        None => Ipv4Addr::from_bits(u32::from_str_radix(host, 16).ok()?).into(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}
