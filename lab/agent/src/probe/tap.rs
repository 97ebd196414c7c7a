//! The packet sockets that run the `tap` program on every device of an attached namespace.

use std::{
    collections::BTreeMap,
    os::fd::OwnedFd,
    thread::{self, JoinHandle},
};

use aya::programs::SocketFilter;
use lab_common::Watch;
use lab_model::NetnsId;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

use super::{Plain, Probes, load};
use crate::{
    error::{Doing, Result},
    namespace::Namespace,
};

pub(super) const PROGRAM: &str = "tap";

#[derive(Default)]
pub(super) struct Taps {
    sockets: BTreeMap<NetnsId, OwnedFd>,
    closing: Vec<JoinHandle<()>>,
}

impl Taps {
    /// Closing a packet socket waits for an RCU grace period, so each gets a thread.
    fn close_in_background(&mut self, socket: OwnedFd) {
        self.closing.retain(|thread| !thread.is_finished());
        // If no thread can start, the closure and its socket are dropped here.
        self.closing.extend(thread::Builder::new().spawn(move || drop(socket)));
    }
}

impl Drop for Taps {
    fn drop(&mut self) {
        while let Some((_, socket)) = self.sockets.pop_first() {
            self.close_in_background(socket);
        }
        self.closing.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Probes {
    /// Observes the devices of `namespace`, which stays alive until [`Self::close_tap`].
    pub(crate) fn open_tap(&mut self, namespace: &Namespace) -> Result<()> {
        if self.taps.sockets.contains_key(&namespace.id) {
            return Ok(());
        }
        let socket = namespace.enter(|| {
            let (flags, protocol) = (SockFlag::SOCK_CLOEXEC, SockProtocol::EthAll);
            socket(AddressFamily::Packet, SockType::Raw, flags, protocol)
                .doing("open a packet socket")
        })?;
        let program: &mut SocketFilter = load::program(&mut self.ebpf, PROGRAM)?;
        program.attach(&socket).map_err(load::refused(PROGRAM))?;
        self.taps.sockets.insert(namespace.id, socket);
        self.set_watch(namespace.id, Watch::default())
    }

    /// Hands the namespace's devices back to the tracepoints. It must have no fault.
    pub(crate) fn close_tap(&mut self, netns: NetnsId) -> Result<()> {
        let Some(socket) = self.taps.sockets.remove(&netns) else { return Ok(()) };
        let handed_back = self.set_watch(netns, Watch::default());
        self.taps.close_in_background(socket);
        handed_back
    }

    pub(super) fn set_watch(&mut self, netns: NetnsId, watch: Watch) -> Result<()> {
        let has_tap = self.taps.sockets.contains_key(&netns).into();
        Ok(self.watched.insert(netns.0, Plain(Watch { has_tap, ..watch }), 0)?)
    }
}
