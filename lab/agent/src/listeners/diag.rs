//! Listing listening TCP sockets. The numbers are from linux/inet_diag.h.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use nix::{Result, errno::Errno, libc::AF_INET, sys::socket::SockProtocol};

use super::Listener;
use crate::netlink::{Attributes, Message, Reach, Socket};

/// Unlike `SOCK_DIAG_BY_FAMILY`, this dumps both IP families at once.
const TCPDIAG_GETSOCK: u16 = 18;
const TCP_LISTEN: u32 = 10;
const INET_DIAG_SKV6ONLY: u16 = 11;
/// An `inet_diag_sockid`, which follows the first four bytes of a request and of a response.
const SOCKET_ID_BYTES: usize = 48;
const ADDRESS_OFFSET: usize = 4;
const COOKIE_OFFSET: usize = 40;
/// Past the `inet_diag_sockid` and five 32-bit fields.
const ATTRIBUTES_OFFSET: usize = SOCKET_ID_BYTES + 20;

/// Works in the calling thread's namespace. A kernel without `tcp_diag` lists none.
pub(super) fn list_listeners() -> Result<Vec<Listener>> {
    let states = (1_u32 << TCP_LISTEN).to_ne_bytes();
    let body = [&[0; SOCKET_ID_BYTES][..], &states, &[0; 4]].concat();
    let request = Message { kind: TCPDIAG_GETSOCK, family: 0, attributes: Attributes(&body) };
    let mut listeners = Vec::new();
    let outcome = Socket::open_protocol(SockProtocol::NetlinkSockDiag).and_then(|mut socket| {
        socket.ask(request, Reach::All, |message| listeners.extend(parse_listener(message)))
    });
    match outcome {
        Ok(()) | Err(Errno::ENOENT | Errno::EINVAL | Errno::EPROTONOSUPPORT) => Ok(listeners),
        Err(errno) => Err(errno),
    }
}

fn parse_listener(message: Message<'_>) -> Option<Listener> {
    let bytes_from = |offset| message.attributes.0.get(offset..);
    let address = match i32::from(message.family) {
        AF_INET => IpAddr::from(*bytes_from(ADDRESS_OFFSET)?.first_chunk::<4>()?),
        _ => Ipv6Addr::from(*bytes_from(ADDRESS_OFFSET)?.first_chunk::<16>()?).to_canonical(),
    };
    let read_word =
        |offset| Some(u64::from(u32::from_ne_bytes(*bytes_from(offset)?.first_chunk()?)));
    let ipv6_only = Attributes(bytes_from(ATTRIBUTES_OFFSET)?).at(&[INET_DIAG_SKV6ONLY]);
    Some(Listener {
        address: SocketAddr::new(address, message.attributes.port()?),
        is_ipv6_only: ipv6_only.is_some_and(|flag| flag.0 == [1]),
        pointer: 0,
        cookie: read_word(COOKIE_OFFSET)? | read_word(COOKIE_OFFSET + 4)? << 32,
    })
}
