//! Many servers, and one caller that connects to each in turn. The benchmark uses this too.

use std::{net::TcpListener, thread};

use lab_model::{Instant, fault::Gate};

use super::network::{Host, at, connect};

/// One connect, whose SYN met its fate between `began` and `ended`.
pub(crate) struct Call {
    pub(crate) server: usize,
    pub(crate) began: Instant,
    pub(crate) ended: Instant,
    pub(crate) refused: bool,
}

impl Call {
    pub(crate) fn is_inside(&self, gate: Gate) -> bool {
        gate.start <= self.began && self.ended < gate.end
    }

    pub(crate) fn is_on_wrong_side(&self, gate: Gate) -> bool {
        if self.refused {
            self.ended < gate.start || gate.end <= self.began
        } else {
            self.is_inside(gate)
        }
    }
}

/// Servers, each with a link of its own to the hub, in 10.1.0.0/16.
pub(crate) struct Star {
    pub(crate) hub: Host,
    pub(crate) servers: Vec<(Host, TcpListener)>,
}

impl Star {
    pub(crate) fn new(count: usize) -> Self {
        let (hub, servers) = (Host::new(), Vec::from_iter((0..count).map(|_| Host::new())));
        let links = servers.iter().enumerate().map(|(n, server)| {
        format!(
            "link add to{n} up type veth peer name eth0 netns {}\naddr add 10.1.{n}.1/24 dev to{n}\n",
            server.thread.0
        )
    });
        // Neighbours of all namespaces share one small table, which IPv6 would help to fill.
        hub.shell("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6");
        hub.feed(&["ip", "-batch", "-"], &String::from_iter(links));
        let listen = |(n, server): (usize, Host)| {
            server.feed(
                &["ip", "-batch", "-"],
                &format!("addr add 10.1.{n}.2/24 dev eth0\nlink set eth0 up\n"),
            );
            let listener = server.enter(|| TcpListener::bind(at("0.0.0.0")).unwrap());
            listener.set_nonblocking(true).unwrap();
            (server, listener)
        };

        Self { servers: servers.into_iter().enumerate().map(listen).collect(), hub }
    }

    /// The flags that aim `lab` at every server.
    pub(crate) fn targets(&self) -> String {
        self.servers.iter().map(|(it, _)| format!(" --pid {}", it.thread.0)).collect()
    }

    /// Calls without a pause from before the work until after it.
    pub(crate) fn calling<T: Send>(&self, work: impl FnOnce() -> T + Send) -> (Vec<Call>, T) {
        let addresses = Vec::from_iter((0..self.servers.len()).map(|n| at(&format!("10.1.{n}.2"))));
        let mut calls = Vec::new();
        let mut call_each = || {
            for (server, (_, listener)) in self.servers.iter().enumerate() {
                let began = Instant::now();
                let refused = connect(addresses[server]).is_err();
                calls.push(Call { server, began, ended: Instant::now(), refused });
                while listener.accept().is_ok() {}
            }
        };
        let outcome = self.hub.enter(|| {
            call_each();
            thread::scope(|scope| {
                let work = scope.spawn(work);
                while !work.is_finished() {
                    call_each();
                }
                call_each();
                work.join().unwrap()
            })
        });
        (calls, outcome)
    }
}
