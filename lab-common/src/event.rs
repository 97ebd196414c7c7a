//! What the programs put into the ring.

use core::net::{IpAddr, Ipv6Addr, SocketAddr};

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

/// An IP address in network byte order. IPv4 is mapped into IPv6.
#[derive(Clone, Copy, Debug, Default, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Address(pub [u32; 4]);

impl Address {
    /// Maps an IPv4 address that is in network byte order.
    #[inline(always)]
    pub const fn v4(address: u32) -> Self {
        Self([0, 0, 0xffff_u32.to_be(), address])
    }

    /// Whether it is a mapped IPv4 address.
    #[inline(always)]
    pub fn is_v4(&self) -> bool {
        *self == Self::v4(self.0[3])
    }
}

impl PartialEq for Address {
    // Comparing the arrays would call memcmp, which BPF does not have.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (self.0, other.0);
        (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) == 0
    }
}

impl From<IpAddr> for Address {
    fn from(address: IpAddr) -> Self {
        let mapped = match address {
            IpAddr::V4(v4) => v4.to_ipv6_mapped(),
            IpAddr::V6(v6) => v6,
        };
        Self(bytemuck::cast(mapped.octets()))
    }
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Endpoint {
    /// Its address.
    pub address: Address,
    /// Its port, in host byte order. As wide as the rest, so that there is no padding.
    pub port: u32,
}

impl From<Endpoint> for SocketAddr {
    fn from(end: Endpoint) -> Self {
        let octets: [u8; 16] = bytemuck::cast(end.address.0);
        Self::new(Ipv6Addr::from(octets).to_canonical(), end.port as u16)
    }
}

/// What a [`RawEvent`] tells, and with that the meaning of its `detail` and `values`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum Kind {
    /// A socket began to listen. `detail` is whether it is IPv6-only, and `values` are its kernel
    /// address and its cookie.
    Listening,
    /// A listener closed. Its fields are those of [`Kind::Listening`].
    ListenerClosed,
    /// A SYN left a pod.
    SynSent,
    /// A connect succeeded.
    Connected,
    /// A connect failed. `detail` is the error number.
    ConnectFailed,
    /// A connection stopped being established.
    Closed,
    /// Segments were sent again. `detail` is their number.
    Retransmitted,
    /// A listener sent a SYN-ACK again.
    SynAckRetransmitted,
    /// TCP's reset left. For segments, `detail` is the flags and `values` are seq and ack.
    ResetSent,
    /// REJECT's reset left.
    ResetForged,
    /// A reset came in.
    ResetReceived,
    /// The gate matched an incoming packet.
    HitInbound,
    /// The gate matched an outgoing packet.
    HitOutbound,
    /// A message came from istiod.
    XdsReceived,
    /// A message left for istiod.
    XdsSent,
    /// A signal was generated. `detail` is the process, and the first value the signal.
    Signalled,
    /// A process exited. `detail` is the process, and the first value its wait status.
    Exited,
    /// A node sent a SYN from `local` for `remote` on to `backend`.
    Routed,
    /// A commit ended. `detail` is its generation; `values` bound the cursor's last flip.
    Committed,
    /// A listener's connection was established.
    Accepted,
    /// A packet was dropped. `detail` is the kernel's number for the reason.
    Dropped,
}

/// One event.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct RawEvent {
    /// When, by `CLOCK_MONOTONIC`.
    pub at: u64,
    /// The cookie of the network namespace.
    pub netns: u64,
    /// See [`Kind`].
    pub values: [u64; 2],
    /// What happened.
    pub kind: Kind,
    /// See [`Kind`].
    pub detail: u32,
    /// The end inside the namespace.
    pub local: Endpoint,
    /// The other end.
    pub remote: Endpoint,
    /// For [`Kind::Routed`], where DNAT sent the connection.
    pub backend: Endpoint,
    /// Fills what would be padding.
    pub unused: u32,
}

impl RawEvent {
    /// An event with no details yet.
    #[inline(always)]
    pub fn new(kind: Kind, at: u64, netns: u64) -> Self {
        let nowhere = Endpoint::default();
        Self {
            at,
            netns,
            values: [0; 2],
            kind,
            detail: 0,
            local: nowhere,
            remote: nowhere,
            backend: nowhere,
            unused: 0,
        }
    }
}
