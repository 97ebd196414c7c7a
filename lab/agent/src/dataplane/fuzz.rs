//! Damaged datagrams, from the socket to the mirror.

use std::{
    net::SocketAddr,
    os::{fd::OwnedFd, unix::net::UnixDatagram},
};

use lab_mutation::seeded;
use proptest::proptest;

use super::{
    mirror::Mirror,
    nftables::{self, Notice},
};
use crate::netlink::Socket;

/// What a kernel announced when one Service got a backend by iptables-nft, and another by nft.
const NOTICES: &[u8] = include_bytes!("../../samples/nftables.netlink");

fn backends(datagram: &[u8]) -> Vec<SocketAddr> {
    let (kernel, ours) = UnixDatagram::pair().unwrap();
    kernel.send(datagram).unwrap();
    let mut socket = Socket::from(OwnedFd::from(ours));
    let mut mirror = Mirror::default();
    // An error is a fair answer to damage.
    let _ = socket.drain(|message| {
        for notice in nftables::parse(message, [10, 96, 0, 9].into()) {
            if let Notice::Change(change) = notice {
                mirror.apply(change);
            }
        }
    });
    mirror.backends()
}

#[test]
fn damaged_notices_neither_panic_nor_add_a_backend() {
    let whole = ["10.244.1.2:8080", "10.244.2.2:8080"].map(|it| it.parse().unwrap());
    assert_eq!(backends(NOTICES), whole);
    proptest!(seeded(5000), |(datagram in lab_mutation::bytes(vec![NOTICES.into()]))| {
        assert!(backends(&datagram).len() <= whole.len());
    });
}
