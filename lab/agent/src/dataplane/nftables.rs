//! nf_tables' messages, reduced to where each rule and element can send a packet.
//!
//! Only the structure is read, not names or comments: kube-proxy changes those between versions
//! and leaves the comments out in large clusters. The numbers are from linux/netfilter/nf_tables.h.

use std::net::{IpAddr, SocketAddr};

use nix::{Result, errno::Errno};

use crate::netlink::{Attributes, Message, Reach, Socket, encode_text};

pub(super) const GROUP: u32 = 7;

const SUBSYSTEM: u16 = 10 << 8;
const GET_CHAIN: u16 = SUBSYSTEM | 4;
const NEW_RULE: u16 = SUBSYSTEM | 6;
const GET_RULE: u16 = SUBSYSTEM | 7;
const DELETE_RULE: u16 = SUBSYSTEM | 8;
const GET_SET: u16 = SUBSYSTEM | 10;
const DELETE_SET: u16 = SUBSYSTEM | 11;
const NEW_ELEMENTS: u16 = SUBSYSTEM | 12;
const GET_ELEMENTS: u16 = SUBSYSTEM | 13;
const DELETE_ELEMENTS: u16 = SUBSYSTEM | 14;
const NEW_GENERATION: u16 = SUBSYSTEM | 15;
const GET_GENERATION: u16 = SUBSYSTEM | 16;
const DESTROY_RULE: u16 = SUBSYSTEM | 28;
const DESTROY_SET: u16 = SUBSYSTEM | 29;
const DESTROY_ELEMENTS: u16 = SUBSYSTEM | 30;

// Rules, sets and element lists all begin with their table and their chain's or own name.
const TABLE: u16 = 1;
const NAME: u16 = 2;
const CHAIN_NAME: u16 = 3;
const SET_FLAGS: u16 = 3;
const GENERATION_ID: u16 = 1;
const RULE_HANDLE: u16 = 3;
const RULE_EXPRESSIONS: u16 = 4;
const ELEMENTS: u16 = 3;
const ELEMENT_KEY: [u16; 2] = [1, VALUE];
const ELEMENT_DATA: u16 = 2;
const EXPRESSION_NAME: u16 = 1;
const EXPRESSION_DATA: u16 = 2;
// Data is either a value or a verdict.
const VALUE: u16 = 1;
const VERDICT_CHAIN: [u16; 2] = [2, 2];

const SET_IS_ANONYMOUS: u32 = 1;
const SET_IS_MAP: u32 = 8;

/// A chain or a set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Holder {
    family: u8,
    table: String,
    pub(super) name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Chain(String),
    Set(String),
}

/// A rule or an element.
#[derive(Debug, Default)]
pub(super) struct Entry {
    /// Whether it matches on the Service's address.
    pub(super) is_for_service: bool,
    pub(super) leads_to: Vec<Holder>,
    pub(super) backend: Option<SocketAddr>,
}

/// An entry's id is a rule's handle or an element's key.
pub(super) enum Change {
    Put { holder: Holder, id: Vec<u8>, entry: Entry },
    Remove { holder: Holder, id: Vec<u8> },
    Clear(Holder),
}

pub(super) enum Notice {
    Change(Change),
    /// The changes before this make up that generation.
    Generation(u32),
}

impl Holder {
    fn of(message: Message<'_>, name: fn(String) -> Name) -> Option<Self> {
        Self::from_attribute(message, NAME, name)
    }

    fn from_attribute(message: Message<'_>, kind: u16, name: fn(String) -> Name) -> Option<Self> {
        let text = |kind| Some(message.attributes.at(&[kind])?.text()?.to_owned());
        Some(Self { family: message.family, table: text(TABLE)?, name: name(text(kind)?) })
    }

    fn sibling(&self, name: Name) -> Self {
        Self { name, ..self.clone() }
    }

    /// The chain that a verdict jumps or goes to.
    fn jump(&self, data: Attributes<'_>) -> Option<Self> {
        Some(self.sibling(Name::Chain(data.at(&VERDICT_CHAIN)?.text()?.into())))
    }
}

fn create_request(kind: u16, family: u8, attributes: &[u8]) -> Message<'_> {
    Message { kind, family, attributes: Attributes(attributes) }
}

pub(super) fn get_generation(socket: &mut Socket) -> Result<u32> {
    let mut generation = None;
    socket.ask(create_request(GET_GENERATION, 0, &[]), Reach::One, |message| {
        generation = parse_generation(message);
    })?;
    generation.ok_or(Errno::EBADMSG)
}

/// Leaves out anonymous maps: there is one for each Service, and the kernel finds a map by
/// walking all of them.
pub(super) fn list_chains_and_named_maps(socket: &mut Socket) -> Result<Vec<Holder>> {
    let mut holders = Vec::new();
    socket.ask(create_request(GET_CHAIN, 0, &[]), Reach::All, |chain| {
        holders.extend(Holder::from_attribute(chain, CHAIN_NAME, Name::Chain));
    })?;
    socket.ask(create_request(GET_SET, 0, &[]), Reach::All, |set| {
        let flags = set.attributes.at(&[SET_FLAGS]).and_then(Attributes::number).unwrap_or(0);
        if flags & (SET_IS_MAP | SET_IS_ANONYMOUS) == SET_IS_MAP {
            holders.extend(Holder::of(set, Name::Set));
        }
    })?;
    Ok(holders)
}

/// A `holder` that no longer exists has no entries.
pub(super) fn dump_entries(
    socket: &mut Socket,
    holder: &Holder,
    service: IpAddr,
    mut on_entry: impl FnMut(Change),
) -> Result<()> {
    let (kind, name) = match &holder.name {
        Name::Chain(name) => (GET_RULE, name),
        Name::Set(name) => (GET_ELEMENTS, name),
    };
    let names = [encode_text(TABLE, &holder.table), encode_text(NAME, name)].concat();
    let outcome = socket.ask(create_request(kind, holder.family, &names), Reach::All, |message| {
        parse_changes(message, service).into_iter().flatten().for_each(&mut on_entry);
    });
    outcome.or_else(|errno| if errno == Errno::ENOENT { Ok(()) } else { Err(errno) })
}

pub(super) fn drain_notices(socket: &mut Socket, service: IpAddr) -> Result<Vec<Notice>> {
    let mut notices = Vec::new();
    socket.drain(|message| notices.extend(parse(message, service)))?;
    Ok(notices)
}

pub(super) fn parse(message: Message<'_>, service: IpAddr) -> Vec<Notice> {
    if message.kind == NEW_GENERATION {
        return parse_generation(message).map(Notice::Generation).into_iter().collect();
    }
    parse_changes(message, service).into_iter().flatten().map(Notice::Change).collect()
}

fn parse_generation(message: Message<'_>) -> Option<u32> {
    message.attributes.at(&[GENERATION_ID])?.number()
}

fn parse_changes(message: Message<'_>, service: IpAddr) -> Option<Vec<Change>> {
    match message.kind {
        NEW_RULE | DELETE_RULE | DESTROY_RULE => rule_change(message, service).map(|it| vec![it]),
        NEW_ELEMENTS | DELETE_ELEMENTS | DESTROY_ELEMENTS => element_changes(message, service),
        DELETE_SET | DESTROY_SET => {
            Holder::of(message, Name::Set).map(|it| vec![Change::Clear(it)])
        }
        _ => None,
    }
}

fn rule_change(message: Message<'_>, service: IpAddr) -> Option<Change> {
    let holder = Holder::of(message, Name::Chain)?;
    let id = message.attributes.at(&[RULE_HANDLE])?.0.to_vec();
    if message.kind != NEW_RULE {
        return Some(Change::Remove { holder, id });
    }
    let mut rule =
        Rule { holder: &holder, service, entry: Entry::default(), registers: Vec::new() };
    for (_, expression) in message.attributes.at(&[RULE_EXPRESSIONS])?.iter() {
        rule.read(expression);
    }
    Some(Change::Put { entry: rule.entry, holder, id })
}

fn element_changes(message: Message<'_>, service: IpAddr) -> Option<Vec<Change>> {
    let set = Holder::of(message, Name::Set)?;
    let changes = message.attributes.at(&[ELEMENTS])?.iter().filter_map(|(_, element)| {
        let key = element.at(&ELEMENT_KEY)?;
        let (holder, id) = (set.clone(), key.0.to_vec());
        if message.kind != NEW_ELEMENTS {
            return Some(Change::Remove { holder, id });
        }
        let data = element.at(&[ELEMENT_DATA])?;
        let backend = data.at(&[VALUE]).and_then(|value| {
            let (address, port) = value.address(service)?;
            Some(SocketAddr::new(address, port.port()?))
        });
        let entry = Entry {
            is_for_service: key.address(service).is_some_and(|(address, _)| address == service),
            leads_to: set.jump(data).into_iter().collect(),
            backend,
        };
        Some(Change::Put { holder, id, entry })
    });
    Some(changes.collect())
}

/// A rule whose expressions are being read.
struct Rule<'a> {
    holder: &'a Holder,
    service: IpAddr,
    entry: Entry,
    /// The constants loaded so far, by register.
    registers: Vec<(u32, Attributes<'a>)>,
}

impl<'a> Rule<'a> {
    fn read(&mut self, expression: Attributes<'a>) -> Option<()> {
        let data = expression.at(&[EXPRESSION_DATA])?;
        let number = |kind| data.at(&[kind])?.number();
        match expression.at(&[EXPRESSION_NAME])?.text()? {
            // 2: the operator, where 0 is equality. 3: the constant.
            "cmp" if number(2)? == 0 => {
                let (address, rest) = data.at(&[3, VALUE])?.address(self.service)?;
                self.entry.is_for_service |= address == self.service && rest.0.is_empty();
            }
            // 1: the register. 2: a constant or a verdict.
            "immediate" => match data.at(&[2, VALUE]) {
                Some(value) => self.registers.push((number(1)?, value)),
                None => self.entry.leads_to.extend(self.holder.jump(data.at(&[2])?)),
            },
            // 1: the set. A named one is shared by Services, and its elements count by their key.
            "lookup" => {
                let set = data.at(&[1])?.text().filter(|name| name.starts_with("__"))?;
                self.entry.leads_to.push(self.holder.sibling(Name::Set(set.into())));
            }
            // 1: the type, where 1 is DNAT. 3 and 5: the registers with the address and the port.
            "nat" if number(1)? == 1 => {
                let loaded = |kind| {
                    let register = number(kind)?;
                    Some(self.registers.iter().rfind(|it| it.0 == register)?.1)
                };
                let (address, _) = loaded(3)?.address(self.service)?;
                self.entry.backend = Some(SocketAddr::new(address, loaded(5)?.port()?));
            }
            // iptables' DNAT. 1: its name. 3: an `nf_nat_range`: flags, two addresses, the port.
            "target" if data.at(&[1])?.text()? == "DNAT" => {
                let range = data.at(&[3])?.0;
                let (address, _) = Attributes(range.get(4..)?).address(self.service)?;
                self.entry.backend =
                    Some(SocketAddr::new(address, Attributes(range.get(36..)?).port()?));
            }
            _ => {}
        }
        Some(())
    }
}
