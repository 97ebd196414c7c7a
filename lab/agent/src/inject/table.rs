//! The nf_tables table that holds a fault's rules, in the calling thread's network namespace.
//!
//! The table belongs to the netlink socket that made it. No other process can change it, and the
//! kernel deletes it when that socket closes.

use lab_model::{
    Pid,
    fault::{BothWays, Traffic},
};
use netlink_packet_core::{NLM_F_APPEND, NLM_F_CREATE, NLM_F_EXCL};
use nix::{
    Result,
    errno::Errno,
    libc::{
        NFNL_SUBSYS_NFT_COMPAT, NFNL_SUBSYS_NFTABLES, NFPROTO_INET, NFPROTO_IPV4, NFT_MSG_DELTABLE,
        NFT_MSG_GETRULE, NFT_MSG_GETTABLE, NFT_MSG_NEWCHAIN, NFT_MSG_NEWRULE, NFT_MSG_NEWTABLE,
    },
};

use super::{
    expression::{encode_bpf_match_id, parse_counter},
    rules::{Chain, INBOUND, OUTBOUND},
};
use crate::netlink::{
    Attributes, Message, Reach, Socket, encode_nested, encode_number, encode_text,
};

pub(super) const NAME: &str = "lab_fault";

// From linux/netfilter/nf_tables.h. Tables, chains and rules all have the table's name first.
const TABLE_NAME: u16 = 1;
const TABLE_FLAGS: u16 = 2;
const TABLE_OWNER: u16 = 7;
const FLAG_OWNER: u32 = 2;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const HOOK_NUMBER: u16 = 1;
const HOOK_PRIORITY: u16 = 2;
const RULE_CHAIN: u16 = 2;
const RULE_EXPRESSIONS: u16 = 4;
const COMPAT_IS_TARGET: u16 = 3;

pub(super) struct Table {
    owner: Socket,
}

impl Table {
    /// Creates the table with all its `chains`, or nothing.
    pub(super) fn create(chains: &[Chain]) -> Result<Self> {
        let flags = encode_number(TABLE_FLAGS, FLAG_OWNER);
        let mut requests = vec![(NFT_MSG_NEWTABLE, NLM_F_EXCL, encode_attributes(&[flags]))];
        for chain in chains {
            let hook = chain.hook.map(|(number, priority)| {
                let number = encode_number(HOOK_NUMBER, number as u32);
                encode_nested(CHAIN_HOOK, &[number, encode_number(HOOK_PRIORITY, priority as u32)])
            });
            let attributes = [encode_text(CHAIN_NAME, chain.name), hook.unwrap_or_default()];
            requests.push((NFT_MSG_NEWCHAIN, 0, encode_attributes(&attributes)));
        }
        for chain in chains {
            requests.extend(chain.rules.iter().map(|rule| {
                let attributes =
                    [encode_text(RULE_CHAIN, chain.name), encode_nested(RULE_EXPRESSIONS, rule)];
                (NFT_MSG_NEWRULE, NLM_F_APPEND, encode_attributes(&attributes))
            }));
        }
        let batch = requests.iter().map(|(verb, flags, attributes)| {
            (create_message(*verb, attributes), NLM_F_CREATE | flags)
        });
        let mut owner = Socket::open()?;
        load_bpf_match(&mut owner)?;
        owner.commit_batch(&Vec::from_iter(batch))?;
        Ok(Self { owner })
    }

    pub(super) fn read_counters(&mut self) -> Result<BothWays> {
        let (mut counters, attributes) = (BothWays::default(), encode_attributes(&[]));
        self.owner.ask(create_message(NFT_MSG_GETRULE, &attributes), Reach::All, |rule| {
            let chain = rule.attributes.at(&[RULE_CHAIN]).and_then(Attributes::text);
            let counter = rule.attributes.at(&[RULE_EXPRESSIONS]).and_then(parse_counter);
            let add_counter = |sum: &mut Traffic| *sum = *sum + counter.unwrap_or_default();
            if chain == Some(INBOUND.gate_chain) {
                add_counter(&mut counters.inbound);
            } else if chain == Some(OUTBOUND.gate_chain) {
                add_counter(&mut counters.outbound);
            }
        })?;
        Ok(counters)
    }

    pub(super) fn delete(&mut self) -> Result<()> {
        self.owner.commit_batch(&[(create_message(NFT_MSG_DELTABLE, &encode_attributes(&[])), 0)])
    }
}

/// Returns `None` if there is no such table, and `Pid(0)` if its owner is unknown. The kernel
/// numbers a process's first netlink socket in a namespace by its pid, and later ones below zero.
pub(super) fn read_owner() -> Result<Option<Pid>> {
    let (mut port_id, attributes) = (None, encode_attributes(&[]));
    let request = create_message(NFT_MSG_GETTABLE, &attributes);
    let answered = Socket::open()?.ask(request, Reach::One, |table| {
        port_id = table.attributes.at(&[TABLE_OWNER]).and_then(Attributes::number);
    });
    match answered {
        Err(Errno::ENOENT) => Ok(None),
        other => other.map(|()| Some(Pid(port_id.filter(|&id| id as i32 > 0).unwrap_or(0)))),
    }
}

/// The kernel cannot load `xt_bpf` for a rule of the `inet` family, but does for an IPv4 query.
fn load_bpf_match(socket: &mut Socket) -> Result<()> {
    let attributes = [encode_bpf_match_id(), encode_number(COMPAT_IS_TARGET, 0)].concat();
    let (kind, family) = ((NFNL_SUBSYS_NFT_COMPAT << 8) as u16, NFPROTO_IPV4 as u8);
    socket.ask(Message { kind, family, attributes: Attributes(&attributes) }, Reach::One, |_| {})
}

fn encode_attributes(others: &[Vec<u8>]) -> Vec<u8> {
    [encode_text(TABLE_NAME, NAME), others.concat()].concat()
}

fn create_message(verb: i32, attributes: &[u8]) -> Message<'_> {
    let kind = (NFNL_SUBSYS_NFTABLES << 8 | verb) as u16;
    Message { kind, family: NFPROTO_INET as u8, attributes: Attributes(attributes) }
}
