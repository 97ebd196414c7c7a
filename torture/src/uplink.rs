//! A stand-in for the machine's uplink: the engine's default route leads into a namespace that
//! counts what arrives, and has no way out.

use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{
    lab::Lab,
    process::{Process, read},
    wait,
};

// From a range reserved for documentation.
const NEAR: &str = "198.51.100.1";
const FAR: &str = "198.51.100.2";
const LINK: &str = "uplink";

pub(crate) struct Uplink {
    /// Holds the namespace until its input closes.
    far_end: Child,
}

impl Uplink {
    pub(crate) fn new() -> Result<Self> {
        let mut holder = Command::new("unshare");
        let far_end = holder.args(["--net", "cat"]).stdin(Stdio::piped()).spawn()?;
        let uplink = Self { far_end };
        let ours = Process(std::process::id()).link("ns/net");
        let has_own = || Ok(uplink.far().link("ns/net").filter(|it| Some(it) != ours.as_ref()));
        wait::until(std::time::Duration::from_secs(10), "no namespace was made", has_own)?;
        Ok(uplink)
    }

    /// Gives the lab's engine this uplink, unless it has it.
    pub(crate) fn attach(&self, lab: &Lab) -> Result<()> {
        let engine = lab.engine().context("no engine runs")?;
        if engine.read("net/dev").contains(LINK) {
            return Ok(());
        }
        let (far, peer) = (self.far(), format!("from{}", engine.0));
        let near_steps = format!(
            "ip link add {LINK} type veth peer name {peer} netns {} && ip link set {LINK} up &&
             ip address add {NEAR}/30 dev {LINK} && ip route add default via {FAR}",
            far.0
        );
        read(engine.command("sh").args(["-c", &near_steps]))?;
        let far_steps = format!("ip address add {FAR}/30 dev {peer} && ip link set {peer} up");
        read(far.command("sh").args(["-c", &far_steps]))?;
        ensure!(lab.nodes()?.is_empty(), "a node ran before the uplink was there");
        Ok(())
    }

    /// How many IP packets have arrived.
    pub(crate) fn packets(&self) -> Result<u64> {
        let counters = self.far().read("net/snmp");
        let [names, values] =
            [0, 1].map(|n| counters.lines().nth(n).unwrap_or_default().split(' '));
        let count = names.zip(values).find(|(name, _)| *name == "InReceives");
        Ok(count.context("the uplink has no counter")?.1.parse()?)
    }

    /// Restarts a worker while no lab runs, since one that finds it stopped removes the cluster.
    pub(crate) fn restart_worker(lab: &Lab) -> Result<()> {
        let (node, _) = lab.nodes()?.pop().context("no node runs")?;
        lab.docker(&["restart", "--time", "0", &node])?;
        let until_init = "until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done";
        lab.docker(&["exec", &node, "timeout", "60", "sh", "-c", until_init]).map(drop)
    }

    /// The red half: a node sends a datagram here as it is, and then another past its seal.
    pub(crate) fn prove(&self, lab: &Lab) -> Result<()> {
        let (node, _) = lab.nodes()?.pop().context("no node runs")?;
        let gateway = "{{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}";
        let gateway = lab.docker(&["inspect", "--format", gateway, &node])?;
        let send = format!("echo >/dev/udp/{FAR}/9");
        let past = format!(
            "ip route add {FAR} via {} && {send}; sleep 0.2; ip route del {FAR}",
            gateway.trim()
        );
        for (script, expected) in [(send, 0), (past, 1)] {
            let before = self.packets()?;
            lab.docker(&["exec", &node, "bash", "-c", &script])?;
            let count = self.packets()? - before;
            ensure!(count == expected, "the uplink counted {count} packets for `{script}`");
        }
        Ok(())
    }

    fn far(&self) -> Process {
        Process(self.far_end.id())
    }
}

impl Drop for Uplink {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.far_end.wait();
    }
}
