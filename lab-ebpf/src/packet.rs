//! The IP, TCP and UDP headers of a packet.

use lab_common::{Address, Endpoint, Field, Kind, RawEvent};

use crate::kernel::Object;

pub const TCP: u8 = 6;
const UDP: u8 = 17;
const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const DESTINATION_OPTIONS: u8 = 60;
/// RFC 8200 allows each of those once, and destination options twice.
const MAX_EXTENSION_HEADERS: usize = 5;
const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;
const ETHERTYPE_IPV4: u16 = 0x0800;
const ETHERTYPE_IPV6: u16 = 0x86dd;
const XDS_PORT: u32 = 15012;
/// HTTP/2's pings and window updates are smaller. A message has at least a type URL and a nonce.
const XDS_MIN_BYTES: u32 = 80;

#[derive(Default)]
pub struct Packet {
    pub source: Endpoint,
    pub destination: Endpoint,
    /// Other protocols have no such number, so there it is taken from the buffer's address.
    seq: u32,
    ack: u32,
    flags: u8,
    /// The length of a TCP segment's data.
    payload: u32,
    pub is_tcp: bool,
    pub is_ipv4: bool,
    /// The first fragment of a datagram. Later fragments are not parsed.
    is_fragment: bool,
}

impl Packet {
    /// For hooks at which the buffer's data begins with the IP header.
    #[inline(always)]
    pub fn at_data(skb: Object) -> Option<Self> {
        Self::parse(skb, skb.follow(Field::SkbData)?)
    }

    /// For hooks at which the buffer knows where its IP header is.
    #[inline(always)]
    pub fn at_network_header(skb: Object) -> Option<Self> {
        let offset: u16 = skb.read(Field::SkbNetworkHeader)?;
        Self::parse(skb, skb.follow(Field::SkbHead)?.plus(offset.into()))
    }

    #[inline(always)]
    fn parse(skb: Object, ip: Object) -> Option<Self> {
        let mut packet = Self::default();
        let (protocol, length, total): (u8, u32, u32) =
            match u16::from_be(skb.read(Field::SkbProtocol)?) {
                ETHERTYPE_IPV4 => packet.parse_ipv4(ip)?,
                ETHERTYPE_IPV6 => packet.parse_ipv6(ip)?,
                _ => return None,
            };
        if protocol == TCP {
            let header: [u32; 4] = ip.plus(length.into()).load()?;
            packet.is_tcp = true;
            packet.set_ports(header[0]);
            packet.seq = u32::from_be(header[1]);
            packet.ack = u32::from_be(header[2]);
            packet.flags = header[3].to_ne_bytes()[1];
            let headers = length + u32::from(header[3].to_ne_bytes()[0] >> 4) * 4;
            packet.payload = total.saturating_sub(headers);
        } else {
            packet.seq = (skb.follow(Field::SkbHead)?.0 >> 6) as u32;
            if protocol == UDP {
                packet.set_ports(ip.plus(length.into()).load().unwrap_or(0));
            }
        }
        Some(packet)
    }

    /// Returns the transport protocol, the offset of its header, and the packet's length.
    #[inline(always)]
    fn parse_ipv4(&mut self, ip: Object) -> Option<(u8, u32, u32)> {
        let header: [u32; 5] = ip.load()?;
        let fragment_field = u32::from_be(header[1]);
        if fragment_field & 0x1fff != 0 {
            return None;
        }
        self.is_ipv4 = true;
        self.is_fragment = fragment_field & 0x2000 != 0;
        self.source.address = Address::v4(header[3]);
        self.destination.address = Address::v4(header[4]);
        let length = u32::from(header[0].to_ne_bytes()[0] & 0xf) * 4;
        Some((header[2].to_ne_bytes()[1], length, u32::from_be(header[0]) & 0xffff))
    }

    /// Returns the same as [`Self::parse_ipv4`].
    #[inline(always)]
    fn parse_ipv6(&mut self, ip: Object) -> Option<(u8, u32, u32)> {
        self.source.address = ip.plus(8).load()?;
        self.destination.address = ip.plus(24).load()?;
        let (mut protocol, mut length): (u8, u32) = (ip.plus(6).load()?, 40);
        for _ in 0..MAX_EXTENSION_HEADERS {
            if !matches!(protocol, HOP_BY_HOP | ROUTING | FRAGMENT | DESTINATION_OPTIONS) {
                break;
            }
            let header = u32::from_be(ip.plus(length.into()).load()?);
            if protocol == FRAGMENT {
                if header & 0xfff8 != 0 {
                    return None;
                }
                self.is_fragment = true;
            }
            // A fragment header has 0 in the length byte.
            length += ((header >> 16 & 0xff) + 1) * 8;
            protocol = (header >> 24) as u8;
        }
        Some((protocol, length, 40 + u32::from(u16::from_be(ip.plus(4).load()?))))
    }

    #[inline(always)]
    fn set_ports(&mut self, first_word: u32) {
        let ports = u32::from_be(first_word);
        self.source.port = ports >> 16;
        self.destination.port = ports & 0xffff;
    }

    #[inline(always)]
    pub fn is_opening(&self) -> bool {
        self.flags & (SYN | ACK) == SYN
    }

    #[inline(always)]
    pub fn is_reset(&self) -> bool {
        self.flags & RST != 0
    }

    /// Whether each such packet at a device is one packet in the input hook. In between, the
    /// kernel drops multicast for groups that were not joined, and reassembles fragments.
    #[inline(always)]
    pub fn is_whole_unicast(&self) -> bool {
        let destination = self.destination.address.0;
        let is_multicast = if self.is_ipv4 {
            u32::from_be(destination[3]) >> 28 == 0xe
        } else {
            u32::from_be(destination[0]) >> 24 == 0xff
        };
        !is_multicast && !self.is_fragment
    }

    /// Valid in the input hook, where the control block of `skb` is still the IP layer's.
    #[inline(always)]
    pub fn is_reassembled(&self, skb: Object) -> bool {
        let control_block = skb.member(Field::SkbControlBlock);
        let fragment_size: Option<u16> = if self.is_ipv4 {
            control_block.read(Field::ControlBlockFragmentSize4)
        } else {
            control_block.read(Field::ControlBlockFragmentSize6)
        };
        fragment_size.is_some_and(|size| size != 0)
    }

    #[inline(always)]
    pub fn get_sequence_numbers(&self) -> [u32; 2] {
        [self.seq, self.ack]
    }

    /// The sequence numbers of the reset that answers this segment (RFC 9293, section 3.10.7.1).
    #[inline(always)]
    pub fn get_reset_sequence_numbers(&self) -> [u32; 2] {
        if self.flags & ACK != 0 {
            return [self.ack, 0];
        }
        let length = self.payload + (self.flags & (SYN | FIN)).count_ones();
        [0, self.seq.wrapping_add(length)]
    }

    /// Whether it carries an xDS message from or to `istiod`, one of its two ends.
    #[inline(always)]
    pub fn is_xds(&self, istiod: &Endpoint) -> bool {
        istiod.port == XDS_PORT && self.payload >= XDS_MIN_BYTES
    }

    /// Tells apart the few packets that are between two hooks at one time. It leaves out the
    /// ports, which a mesh's redirect changes on the way.
    #[inline(always)]
    pub fn fingerprint(&self) -> u32 {
        let hosts = self.source.address.0[3] ^ self.destination.address.0[3].rotate_left(8);
        self.seq ^ self.ack.rotate_left(13) ^ hosts ^ u32::from(self.flags)
    }

    #[inline(always)]
    pub fn incoming(&self, kind: Kind, at: u64, netns: u64) -> RawEvent {
        RawEvent { local: self.destination, remote: self.source, ..self.outgoing(kind, at, netns) }
    }

    #[inline(always)]
    pub fn outgoing(&self, kind: Kind, at: u64, netns: u64) -> RawEvent {
        RawEvent {
            values: [if self.is_tcp { self.seq.into() } else { 0 }, self.ack.into()],
            detail: self.flags.into(),
            local: self.source,
            remote: self.destination,
            ..RawEvent::new(kind, at, netns)
        }
    }
}
