//! A netlink socket, and the attributes in its messages.

use std::{
    net::IpAddr,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use netlink_packet_core::{
    NLA_F_NESTED, NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkBuffer, NlasIterator,
};
use nix::{
    Result,
    errno::Errno,
    libc::{NFNL_MSG_BATCH_BEGIN, NFNL_MSG_BATCH_END, NLMSG_DONE, NLMSG_ERROR},
    sys::socket::{
        AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, recv, send,
        setsockopt, socket,
        sockopt::{RcvBufForce, SndBufForce},
    },
};

/// Holds the notices of one commit that changes 100,000 rules. It is a limit, not an allocation.
const BACKLOG_BYTES: usize = 256 << 20;
/// More than the kernel puts into one datagram.
const DATAGRAM_BYTES: usize = 128 << 10;

pub(crate) struct Socket {
    fd: OwnedFd,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    /// The subsystem in the upper byte, and its verb in the lower.
    pub(crate) kind: u16,
    pub(crate) family: u8,
    pub(crate) attributes: Attributes<'a>,
}

/// Whether a request is about one object, or lists all.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    One,
    All,
}

impl Socket {
    pub(crate) fn open() -> Result<Self> {
        Self::open_protocol(SockProtocol::NetlinkNetFilter)
    }

    pub(crate) fn open_protocol(protocol: SockProtocol) -> Result<Self> {
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol)
            .map(Self::from)
    }

    pub(crate) fn subscribe(group: u32) -> Result<Self> {
        let socket = Self::open()?;
        setsockopt(&socket, RcvBufForce, &BACKLOG_BYTES)?;
        bind(socket.fd.as_raw_fd(), &NetlinkAddr::new(0, 1 << (group - 1)))?;
        Ok(socket)
    }

    /// Hands over each notice that is waiting.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(Message<'_>)) -> Result<()> {
        match self.receive(MsgFlags::MSG_DONTWAIT, &mut each) {
            Err(Errno::EAGAIN) => Ok(()),
            other => other,
        }
    }

    /// Sends a request, and hands over each answer.
    pub(crate) fn ask(
        &mut self,
        request: Message<'_>,
        reach: Reach,
        mut each: impl FnMut(Message<'_>),
    ) -> Result<()> {
        let flags = if let Reach::All = reach { NLM_F_DUMP } else { NLM_F_ACK };
        send(self.fd.as_raw_fd(), &request.encode(flags, 0)?, MsgFlags::empty())?;
        self.receive(MsgFlags::empty(), &mut each)
    }

    /// Applies all `requests`, each with its flags, or none of them. After an error, further
    /// errors may be waiting on the socket.
    pub(crate) fn commit_batch(&mut self, requests: &[(Message<'_>, u16)]) -> Result<()> {
        let subsystem = requests.first().ok_or(Errno::EINVAL)?.0.kind >> 8;
        let encode_delimiter = |kind| {
            let attributes = Attributes::default();
            Message { kind: kind as u16, family: 0, attributes }.encode(0, subsystem)
        };
        let mut batch = encode_delimiter(NFNL_MSG_BATCH_BEGIN)?;
        for (index, (request, flags)) in requests.iter().enumerate() {
            let acknowledge = if index + 1 == requests.len() { NLM_F_ACK } else { 0 };
            batch.extend(request.encode(flags | acknowledge, 0)?);
        }
        batch.extend(encode_delimiter(NFNL_MSG_BATCH_END)?);
        setsockopt(&self.fd, SndBufForce, &batch.len().max(DATAGRAM_BYTES))?;
        send(self.fd.as_raw_fd(), &batch, MsgFlags::empty())?;
        self.receive(MsgFlags::empty(), &mut |_| {})
    }

    /// Reads until the kernel says that it is done, or a read fails.
    fn receive(&mut self, flags: MsgFlags, each: &mut dyn FnMut(Message<'_>)) -> Result<()> {
        loop {
            let length = recv(self.fd.as_raw_fd(), &mut self.buffer, flags)?;
            let mut rest = &self.buffer[..length];
            while let Ok(header) = NetlinkBuffer::new(rest) {
                let (head, attributes) =
                    header.payload().split_first_chunk().ok_or(Errno::EBADMSG)?;
                let kind = header.message_type();
                if matches!(kind.into(), NLMSG_DONE | NLMSG_ERROR) {
                    let code = i32::from_ne_bytes(*head);
                    return if code < 0 { Err(Errno::from_raw(-code)) } else { Ok(()) };
                }
                each(Message { kind, family: head[0], attributes: Attributes(attributes) });
                rest =
                    rest.get((header.length() as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

impl Message<'_> {
    fn encode(&self, flags: u16, resource_id: u16) -> Result<Vec<u8>> {
        let [id_high, id_low] = resource_id.to_be_bytes();
        let mut bytes =
            [&[0; 16][..], &[self.family, 0, id_high, id_low], self.attributes.0].concat();
        let length = bytes.len() as u32;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());
        let mut header = NetlinkBuffer::new(&mut bytes).map_err(|_| Errno::EINVAL)?;
        header.set_message_type(self.kind);
        header.set_flags(NLM_F_REQUEST | flags);
        Ok(bytes)
    }
}

impl From<OwnedFd> for Socket {
    fn from(fd: OwnedFd) -> Self {
        Self { fd, buffer: vec![0; DATAGRAM_BYTES] }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// A run of attributes, or one attribute's value: which it is follows from where it stands.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes<'a>(pub(crate) &'a [u8]);

impl<'a> Attributes<'a> {
    pub(crate) fn iter(self) -> impl Iterator<Item = (u16, Self)> + 'a {
        let attributes = NlasIterator::new(self.0).into_iter().flatten();
        attributes.map(|attribute| (attribute.kind_bare(), Self(attribute.value())))
    }

    /// The value at a path of nested kinds.
    pub(crate) fn at(self, path: &[u16]) -> Option<Self> {
        path.iter().try_fold(self, |run, &wanted| Some(run.iter().find(|it| it.0 == wanted)?.1))
    }

    pub(crate) fn text(self) -> Option<&'a str> {
        str::from_utf8(self.0.strip_suffix(b"\0")?).ok()
    }

    pub(crate) fn number(self) -> Option<u32> {
        Some(u32::from_be_bytes(*self.0.first_chunk()?))
    }

    pub(crate) fn port(self) -> Option<u16> {
        Some(u16::from_be_bytes(*self.0.first_chunk()?))
    }

    /// The address that the value begins with, in the family of `like`, and what follows it.
    pub(crate) fn address(self, like: IpAddr) -> Option<(IpAddr, Self)> {
        match like {
            IpAddr::V4(_) => {
                self.0.split_first_chunk::<4>().map(|(it, rest)| ((*it).into(), Self(rest)))
            }
            IpAddr::V6(_) => {
                self.0.split_first_chunk::<16>().map(|(it, rest)| ((*it).into(), Self(rest)))
            }
        }
    }
}

/// One attribute, ready to send.
pub(crate) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = value.len() as u16 + 4;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(crate) fn encode_nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | NLA_F_NESTED, &attributes.concat())
}

pub(crate) fn encode_number(kind: u16, value: u32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

pub(crate) fn encode_text(kind: u16, text: &str) -> Vec<u8> {
    attribute(kind, &[text.as_bytes(), b"\0"].concat())
}
