//! nf_tables expressions, encoded for netlink. The numbers are from linux/netfilter/nf_tables.h.

use std::{
    net::IpAddr,
    os::fd::{AsRawFd, BorrowedFd},
};

use lab_model::fault::{IpNet, Traffic};
use nix::libc::{NF_DROP, NFPROTO_IPV4, NFPROTO_IPV6, NFT_GOTO};

use crate::netlink::{Attributes, attribute, encode_nested, encode_number, encode_text};

const LIST_ELEMENT: u16 = 1;
const NAME: u16 = 1;
const DATA: u16 = 2;
const DATA_VALUE: u16 = 1;
const DATA_VERDICT: u16 = 2;
const COUNTER_BYTES: u16 = 1;
const COUNTER_PACKETS: u16 = 2;
const VERDICT_REGISTER: u32 = 0;
const REGISTER: u32 = 1;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const EQUAL: u32 = 0;
const NOT_EQUAL: u32 = 1;
const META_FAMILY: u32 = 15;
const META_PROTOCOL: u32 = 16;
const REJECT_WITH_RESET: u32 = 1;
const LOOPBACK_INDEX: u32 = 1;
const TCP: u8 = 6;
const TCP_FLAGS_OFFSET: u32 = 13;
const TCP_SYN: u8 = 0x02;
const TCP_ACK: u8 = 0x10;
/// `XT_BPF_MODE_FD_ELF`, which takes the program by descriptor and so needs no pin.
const XT_BPF_MODE_FD: u16 = 2;
/// The size of `struct xt_bpf_info_v1`.
const XT_BPF_INFO_BYTES: usize = 528;

/// One or more encoded expressions.
pub(super) type Expressions = Vec<u8>;

/// The `meta` key of a device's index.
#[derive(Clone, Copy)]
pub(super) enum Device {
    Input = 4,
    Output = 5,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Source = 0,
    Destination = 1,
}

pub(super) fn match_address(end: End, range: IpNet) -> Expressions {
    let to_octets = |address| match address {
        IpAddr::V4(v4) => v4.octets().to_vec(),
        IpAddr::V6(v6) => v6.octets().to_vec(),
    };
    let (family, source_offset) =
        if range.addr().is_ipv4() { (NFPROTO_IPV4, 12) } else { (NFPROTO_IPV6, 8) };
    let (network, mask) = (to_octets(range.network()), to_octets(range.netmask()));
    let offset = source_offset + end as u32 * mask.len() as u32;
    [
        load_meta(META_FAMILY),
        compare_register(EQUAL, &[family as u8]),
        load_payload(NETWORK_HEADER, offset, mask.len()),
        mask_register(&mask),
        compare_register(EQUAL, &network),
    ]
    .concat()
}

pub(super) fn match_non_loopback(device: Device) -> Expressions {
    [load_meta(device as u32), compare_register(NOT_EQUAL, &LOOPBACK_INDEX.to_ne_bytes())].concat()
}

pub(super) fn match_tcp() -> Expressions {
    [load_meta(META_PROTOCOL), compare_register(EQUAL, &[TCP])].concat()
}

/// Must follow [`match_tcp`].
pub(super) fn match_port(end: End, port: u16) -> Expressions {
    let load = load_payload(TRANSPORT_HEADER, end as u32 * 2, 2);
    [load, compare_register(EQUAL, &port.to_be_bytes())].concat()
}

/// Must follow [`match_tcp`].
pub(super) fn match_initial_syn() -> Expressions {
    let load = load_payload(TRANSPORT_HEADER, TCP_FLAGS_OFFSET, 1);
    [load, mask_register(&[TCP_SYN | TCP_ACK]), compare_register(EQUAL, &[TCP_SYN])].concat()
}

/// Matches if the socket filter `program` returns a value other than 0. This is iptables' `bpf`
/// match, which nf_tables runs through `nft_compat`.
pub(super) fn match_program(program: BorrowedFd<'_>) -> Expressions {
    let mut info = [0; XT_BPF_INFO_BYTES];
    info[..2].copy_from_slice(&XT_BPF_MODE_FD.to_ne_bytes());
    info[4..8].copy_from_slice(&program.as_raw_fd().to_ne_bytes());
    encode_expression("match", &[encode_bpf_match_id(), attribute(3, &info)])
}

/// The name and revision of the match, as both its expression and a query for it have them.
pub(super) fn encode_bpf_match_id() -> Vec<u8> {
    [encode_text(1, "bpf"), encode_number(2, 1)].concat()
}

pub(super) fn count_packets() -> Expressions {
    encode_expression("counter", &[])
}

pub(super) fn reject_with_reset() -> Expressions {
    encode_expression("reject", &[encode_number(1, REJECT_WITH_RESET)])
}

pub(super) fn drop_packet() -> Expressions {
    set_verdict(&[encode_number(1, NF_DROP as u32)])
}

pub(super) fn go_to_chain(chain: &str) -> Expressions {
    set_verdict(&[encode_number(1, NFT_GOTO as u32), encode_text(2, chain)])
}

/// The value of the counter among a rule's `expressions`, if there is one.
pub(super) fn parse_counter(expressions: Attributes<'_>) -> Option<Traffic> {
    let is_counter = |expression: &Attributes<'_>| {
        expression.at(&[NAME]).and_then(Attributes::text) == Some("counter")
    };
    let counter = expressions.iter().map(|(_, expression)| expression).find(is_counter)?;
    let read_count = |kind| Some(u64::from_be_bytes(*counter.at(&[DATA, kind])?.0.first_chunk()?));
    Some(Traffic { packets: read_count(COUNTER_PACKETS)?, bytes: read_count(COUNTER_BYTES)? })
}

fn load_meta(key: u32) -> Expressions {
    encode_expression("meta", &[encode_number(1, REGISTER), encode_number(2, key)])
}

fn load_payload(header: u32, offset: u32, length: usize) -> Expressions {
    let values = (1..).zip([REGISTER, header, offset, length as u32]);
    let attributes = Vec::from_iter(values.map(|(kind, value)| encode_number(kind, value)));
    encode_expression("payload", &attributes)
}

fn mask_register(mask: &[u8]) -> Expressions {
    let (source, destination) = (encode_number(1, REGISTER), encode_number(2, REGISTER));
    let (length, xor) = (encode_number(3, mask.len() as u32), vec![0; mask.len()]);
    let attributes = [source, destination, length, encode_value(4, mask), encode_value(5, &xor)];
    encode_expression("bitwise", &attributes)
}

fn compare_register(operator: u32, value: &[u8]) -> Expressions {
    let (source, operator) = (encode_number(1, REGISTER), encode_number(2, operator));
    encode_expression("cmp", &[source, operator, encode_value(3, value)])
}

fn set_verdict(verdict: &[Vec<u8>]) -> Expressions {
    let data = encode_nested(2, &[encode_nested(DATA_VERDICT, verdict)]);
    encode_expression("immediate", &[encode_number(1, VERDICT_REGISTER), data])
}

fn encode_value(kind: u16, value: &[u8]) -> Vec<u8> {
    encode_nested(kind, &[attribute(DATA_VALUE, value)])
}

fn encode_expression(name: &str, attributes: &[Vec<u8>]) -> Expressions {
    encode_nested(LIST_ELEMENT, &[encode_text(NAME, name), encode_nested(DATA, attributes)])
}
