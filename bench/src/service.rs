//! A Service whose backend is switched in kube-proxy's way, and packets that show when.

use std::{
    fmt::Write,
    fs::File,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use lab_model::{Instant, Source, Stamp};

use crate::{
    Bench,
    network::{Network, OTHER_SERVER, PORT, SERVER, at, connect},
    poll::during,
    process::program,
};

pub(crate) const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 96, 0, 10));

pub(crate) struct Service {
    pub(crate) network: Network,
    /// Of the two backends only this one listens, so a connect's outcome tells which it got.
    listener: TcpListener,
    /// For each backend, the input for `iptables-restore` that switches to it.
    switches: [PathBuf; 2],
}

impl Service {
    /// Beside `others`, each with two endpoints. As in kube-proxy's partial sync, a switch rewrites
    /// the chain that lists them all. It rewrites `padding` more rules too.
    pub(crate) fn new(bench: &Bench, others: usize, padding: usize) -> Result<Self> {
        let (mut once, mut each_time) = (String::new(), String::new());
        let address = |first: u8, n: usize| format!("10.{first}.{}.{}", n / 250, n % 250 + 1);
        for n in 0..others {
            writeln!(once, ":SVC-{n} - [0:0]\n:SEP-{n}-0 - [0:0]\n:SEP-{n}-1 - [0:0]")?;
            writeln!(once, "-A SVC-{n} -m statistic --mode random --probability 0.5 -j SEP-{n}-0")?;
            writeln!(once, "-A SVC-{n} -j SEP-{n}-1")?;
            for half in [0, 1] {
                writeln!(
                    once,
                    "-A SEP-{n}-{half} -p tcp -j DNAT --to-destination 10.8.0.{half}:80"
                )?;
            }
            writeln!(each_time, "-A SERVICES -d {} -p tcp --dport 80 -j SVC-{n}", address(97, n))?;
        }
        for n in 0..padding {
            writeln!(each_time, "-A PADDING -s {} -j RETURN", address(9, n))?;
        }
        let [first, second] = [SERVER, OTHER_SERVER].map(|backend| {
            let rules = format!(
                "*nat\n:SERVICES - [0:0]\n:PADDING - [0:0]\n:SVC - [0:0]\n\
                 -A SERVICES -d {ADDRESS} -p tcp -j SVC\n\
                 -A SVC -p tcp -j DNAT --to-destination {}\n{each_time}COMMIT\n",
                at(backend)
            );
            bench.file(backend, rules)
        });
        let network = Network::new();
        let once = format!("*nat\n:SERVICES - [0:0]\n-A PREROUTING -j SERVICES\n{once}COMMIT\n");
        network.router.feed(&["iptables-nft-restore"], &once);
        // Otherwise the entry of a closed connection steers the next one from its port.
        network.router.shell("echo 0 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_close");
        let listener = network.server.enter(|| TcpListener::bind(at(SERVER)))?;
        let service = Self { network, listener, switches: [first?, second?] };
        service.restore(0).map(|()| service)
    }

    /// Switches the backend under connects that follow each other at that distance. Gives when it
    /// began, and the bounds of the change: the last connect with the old backend, and the next.
    pub(crate) fn switch(&self, pause: Duration) -> Result<(Instant, Stamp)> {
        let (tell, told) = mpsc::channel();
        let probe = |done: &AtomicBool| {
            self.network.client.join();
            let (mut last_old, was_served) = (Instant::now(), self.is_served()?.0);
            tell.send(was_served)?;
            loop {
                let (is_last, began) = (done.load(Ordering::Relaxed), Instant::now());
                match self.is_served()? {
                    (is_served, _) if is_served == was_served => last_old = began,
                    (_, ended) => return Ok(Stamp::between(last_old, ended, Source::Client)),
                }
                ensure!(!is_last, "the old backend still answers");
                thread::sleep(pause);
            }
        };
        let (change, began) = during(probe, || {
            let (was_served, began) = (told.recv_timeout(Duration::from_secs(30))?, Instant::now());
            self.restore(was_served.into()).map(|()| began)
        })?;
        Ok((began, change))
    }

    /// Whether a connect succeeds, and when that was known.
    fn is_served(&self) -> Result<(bool, Instant)> {
        let (outcome, ended) = (connect(SocketAddr::new(ADDRESS, PORT)), Instant::now());
        if outcome.is_ok() {
            self.listener.accept()?;
        }
        Ok((outcome.is_ok(), ended))
    }

    fn restore(&self, backend: usize) -> Result<()> {
        let mut restore = program("iptables-nft-restore --noflush");
        restore.stdin(File::open(&self.switches[backend])?);
        ensure!(
            self.network.router.enter(|| restore.status())?.success(),
            "iptables-restore failed"
        );
        Ok(())
    }
}
