//! Three ways to write each reset's time, addresses, ports and numbers to a file.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    Bench,
    network::Host,
    process::{Running, cpu_so_far, program, run},
};

const SCRIPT: &str = r#"tracepoint:net:net_dev_queue {
  $skb = (struct sk_buff *)args->skbaddr;
  if ($skb->dev->nd_net.net->ns.inum != NAMESPACE) { return; }
  $ip = (struct iphdr *)($skb->head + $skb->network_header);
  $tcp = (struct tcphdr *)((uint8 *)$ip + 20);
  printf("%llu %s %u %s %u %u %u\n", nsecs, ntop($ip->saddr), bswap($tcp->source),
         ntop($ip->daddr), bswap($tcp->dest), bswap($tcp->seq), bswap($tcp->ack_seq));
}"#;
/// In a mount namespace of its own, since the host need not have tracefs.
const BPFTRACE: &str =
    r#"mount -t tracefs nodev /sys/kernel/tracing && exec bpftrace -B full -e "$0""#;

/// bpftrace says that it attaches before it has.
const ATTACHING: Duration = Duration::from_millis(500);
/// tcpdump sees a block that is not full only after a second.
const DRAINING: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy, Debug)]
pub(super) enum Observer {
    Lab,
    Tcpdump,
    Bpftrace,
}

pub(super) struct Watching<'a> {
    pub(super) running: Running,
    bench: &'a Bench,
    observer: Observer,
    file: PathBuf,
    start_up: Duration,
}

/// What an observer made of a flood.
pub(super) struct Kept {
    /// Without its start and its exit.
    pub(super) cpu: Duration,
    /// As read back from its file.
    pub(super) recorded: u64,
    /// As `lab` reports it.
    pub(super) lost: u64,
}

impl Observer {
    pub(super) const ALL: [Self; 3] = [Self::Lab, Self::Tcpdump, Self::Bpftrace];

    /// Each peer's buffer is at least as large as lab's.
    pub(super) fn start<'a>(self, bench: &'a Bench, client: &Host) -> Result<Watching<'a>> {
        let file = bench.scratch().join("events");
        let (running, ready) = match self {
            Self::Lab => {
                let mut lab = bench.lab(&format!("watch --pid {} --record", client.thread.0));
                (Running::start(lab.arg(&file))?, "watching")
            }
            Self::Tcpdump => {
                let mut tcpdump = program("tcpdump -n -i eth0 -s 96 -B 65536 -Z root tcp -w");
                (client.enter(|| Running::start(tcpdump.arg(&file)))?, "listening")
            }
            Self::Bpftrace => {
                let namespace = fs::metadata(format!("/proc/{}/ns/net", client.thread.0))?.ino();
                let mut bpftrace = program("unshare --mount sh -c");
                bpftrace.arg(BPFTRACE).arg(SCRIPT.replace("NAMESPACE", &namespace.to_string()));
                (Running::start(bpftrace.env("BPFTRACE_PERF_RB_PAGES", "2048"))?, "Attaching")
            }
        };
        running.until(ready)?;
        thread::sleep(ATTACHING);
        Ok(Watching { start_up: cpu_so_far(running.pid)?, running, bench, observer: self, file })
    }
}

impl Watching<'_> {
    pub(super) fn stop(self) -> Result<Kept> {
        thread::sleep(DRAINING);
        let cpu = cpu_so_far(self.running.pid)? - self.start_up;
        self.running.signal(Signal::SIGINT)?;
        // Exit 3 is how lab says that it lost events.
        let ended = self.running.end(&[0, 3])?;
        let (recorded, lost) = match self.observer {
            Observer::Lab => {
                let mut replay = self.bench.lab("watch --json --replay");
                let lines = Running::start(replay.arg(&self.file))?.end(&[0, 3])?.stdout;
                let total: Value = serde_json::from_str(lines.lines().last().unwrap_or_default())?;
                let resets = total["rows"][0]["counts"]["reset_sent"].as_u64();
                resets.zip(total["lost"].as_u64()).context("the record has no resets")?
            }
            Observer::Tcpdump => {
                let counted = run(program("tcpdump --count -Z root -r").arg(&self.file))?.stdout;
                (counted.split(' ').next().unwrap_or_default().parse()?, 0)
            }
            Observer::Bpftrace => (ended.stdout.matches(" 10.0.1.1 8080 ").count() as u64, 0),
        };
        // bpftrace has written none.
        let _ = fs::remove_file(&self.file);
        Ok(Kept { cpu, recorded, lost })
    }
}
