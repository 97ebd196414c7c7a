//! The conntrack entries of the connections to one Service.

use std::net::{IpAddr, SocketAddr};

use lab_model::event::{Flow, Route};
use nix::{Result, errno::Errno, libc};

use crate::netlink::{Attributes, Message, Reach, Socket, attribute, encode_nested};

// From linux/netfilter/nfnetlink_conntrack.h.
const GET: u16 = 1 << 8 | 1;
const DELETE: u16 = 1 << 8 | 2;
const ORIGINAL: u16 = 1;
const REPLY: u16 = 2;
const ADDRESSES: u16 = 1;
const PORTS: u16 = 2;
const PROTOCOL: u16 = 1;
/// The source's and the destination's.
const PORT_KINDS: [u16; 2] = [2, 3];

pub(super) struct Table {
    socket: Socket,
    service: IpAddr,
}

impl Table {
    pub(super) fn open(service: IpAddr) -> Result<Self> {
        Ok(Self { socket: Socket::open()?, service })
    }

    /// The kernel goes through the entries of every namespace for this.
    pub(super) fn list(&mut self) -> Result<Vec<Route>> {
        self.ask(GET, Reach::All, &[])
    }

    pub(super) fn find(&mut self, flow: Flow) -> Result<Option<Route>> {
        Ok(self.ask_of(flow, GET)?.and_then(|mut found| found.pop()))
    }

    /// Whether it was there.
    pub(super) fn delete(&mut self, flow: Flow) -> Result<bool> {
        Ok(self.ask_of(flow, DELETE)?.is_some())
    }

    fn ask_of(&mut self, flow: Flow, verb: u16) -> Result<Option<Vec<Route>>> {
        match self.ask(verb, Reach::One, &original_tuple(flow)) {
            Err(Errno::ENOENT) => Ok(None),
            other => other.map(Some),
        }
    }

    fn ask(&mut self, verb: u16, reach: Reach, attributes: &[u8]) -> Result<Vec<Route>> {
        let (service, mut found) = (self.service, Vec::new());
        let family = if service.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 } as u8;
        let request = Message { kind: verb, family, attributes: Attributes(attributes) };
        self.socket.ask(request, reach, |entry| found.extend(route(entry.attributes, service)))?;
        Ok(found)
    }
}

/// The source's and the destination's.
fn address_kinds(like: IpAddr) -> [u16; 2] {
    if like.is_ipv4() { [1, 2] } else { [3, 4] }
}

fn route(entry: Attributes<'_>, wanted: IpAddr) -> Option<Route> {
    let end = |tuple, side: usize| {
        let address =
            entry.at(&[tuple, ADDRESSES, address_kinds(wanted)[side]])?.address(wanted)?;
        Some(SocketAddr::new(address.0, entry.at(&[tuple, PORTS, PORT_KINDS[side]])?.port()?))
    };
    let service = end(ORIGINAL, 1).filter(|it| it.ip() == wanted)?;
    Some(Route { client: end(ORIGINAL, 0)?, service, backend: end(REPLY, 0)? })
}

fn original_tuple(Flow { local, remote }: Flow) -> Vec<u8> {
    let (mut addresses, mut ports) = (Vec::new(), attribute(PROTOCOL, &[libc::IPPROTO_TCP as u8]));
    for (side, end) in [local, remote].into_iter().enumerate() {
        let kind = address_kinds(end.ip())[side];
        addresses.extend(match end.ip() {
            IpAddr::V4(ip) => attribute(kind, &ip.octets()),
            IpAddr::V6(ip) => attribute(kind, &ip.octets()),
        });
        ports.extend(attribute(PORT_KINDS[side], &end.port().to_be_bytes()));
    }
    encode_nested(
        ORIGINAL,
        &[encode_nested(ADDRESSES, &[addresses]), encode_nested(PORTS, &[ports])],
    )
}
